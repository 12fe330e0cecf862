package main

import (
	"context"

	"github.com/troupe-runtime/troupe/examples/internal/matrix"
	"github.com/troupe-runtime/troupe/pkg/actor"
)

// The inputs' variance is 1/3, so a step of this size would be exact on an endless batch.
const learningRate = 3.0

var trainers = actor.Register(NewTrainer)

// A Trainer trains one shard of the model.
type Trainer struct {
	weights matrix.Matrix
	worker  *actor.Handle[Worker]
}

// NewTrainer starts from the same weights as a worker.
func NewTrainer(context.Context, struct{}) (*Trainer, error) {
	return &Trainer{weights: matrix.Zero(outputs/tp, inputs)}, nil
}

// Pair makes sure that a worker takes this trainer's weights, and returns the GPU that they share.
func (t *Trainer) Pair(ctx context.Context, worker *actor.Handle[Worker]) (string, error) {
	t.worker = worker
	return device(ctx), t.publish(ctx)
}

// A Rollout is what an engine was asked, and what its answer lacked.
type Rollout struct{ Input, Residual matrix.Matrix }

// Step takes one step of gradient descent, and hands the new weights to the worker.
func (t *Trainer) Step(ctx context.Context, rollout Rollout) (struct{}, error) {
	residual := rollout.Residual.Shard(actor.Self(ctx).Coordinates["tp"], tp)
	t.weights = t.weights.Plus(learningRate/batch, residual.Times(rollout.Input.Transposed()))
	return struct{}{}, t.publish(ctx)
}

func (t *Trainer) publish(ctx context.Context) error {
	_, err := actor.Call(ctx, t.worker, (*Worker).Load, Update{device(ctx), t.weights}).Get(ctx)
	return err
}
