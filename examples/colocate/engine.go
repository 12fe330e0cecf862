package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/troupe-runtime/troupe/examples/internal/matrix"
	"github.com/troupe-runtime/troupe/pkg/actor"
)

var (
	engines = actor.Register(NewEngine)
	workers = actor.Register(NewWorker)
)

// An Engine serves one replica of the model. It has no GPU itself.
type Engine struct{ workers *actor.Gang[Worker] }

// NewEngine starts the workers. They inherit the engine's list of bundles, and get one each.
func NewEngine(ctx context.Context, _ struct{}) (*Engine, error) {
	gang, err := workers.SpawnGang(ctx, tp, struct{}{}, actor.GPUs(0.1))
	return &Engine{gang}, err
}

// Workers returns the workers, in the order of their bundles.
func (e *Engine) Workers(context.Context) ([]*actor.Handle[Worker], error) {
	return e.workers.Ranks(), nil
}

// Generate runs the model.
func (e *Engine) Generate(ctx context.Context, x matrix.Matrix) (matrix.Matrix, error) {
	parts, err := actor.Broadcast(ctx, e.workers, (*Worker).Forward, x).Get(ctx)
	return slices.Concat(parts...), err
}

// A Worker serves one shard of the model.
type Worker struct{ weights matrix.Matrix }

// NewWorker starts with a model that knows nothing.
func NewWorker(context.Context, struct{}) (*Worker, error) {
	return &Worker{matrix.Zero(outputs/tp, inputs)}, nil
}

// Forward returns this shard's rows of the answer.
func (w *Worker) Forward(_ context.Context, x matrix.Matrix) (matrix.Matrix, error) {
	return w.weights.Times(x), nil
}

// An Update stands for a CUDA IPC handle, which means something only on the device where it was made.
type Update struct {
	Device  string
	Weights matrix.Matrix
}

// Load takes new weights from a trainer on the same GPU.
func (w *Worker) Load(ctx context.Context, update Update) (struct{}, error) {
	if here := device(ctx); update.Device != here {
		return struct{}{}, fmt.Errorf("weights on %s cannot be opened on %s", update.Device, here)
	}
	w.weights = update.Weights
	return struct{}{}, nil
}

// device names the GPU of the actor that calls it.
func device(ctx context.Context) string {
	self := actor.Self(ctx)
	return fmt.Sprintf("GPU %d of %s", self.GPUs[0].Index, self.Node)
}
