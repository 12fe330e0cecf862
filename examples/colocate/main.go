// Colocate trains and serves a model on the same eight GPUs, as reinforcement learning does.
//
// Two engines are each given a list of four bundles, and start a worker in each. Eight trainers share those devices,
// bundle by bundle. After every step a trainer hands its new weights to the worker on its own GPU.
//
//	go run ./examples/colocate
package main

import (
	"context"
	"fmt"

	"github.com/troupe-runtime/troupe/examples/internal/matrix"
	"github.com/troupe-runtime/troupe/examples/internal/show"
	"github.com/troupe-runtime/troupe/pkg/actor"
	pg "github.com/troupe-runtime/troupe/pkg/placementgroup"
)

const (
	tp                     = 4 // shards of the model
	outputs, inputs, batch = 16, 8, 128
	steps                  = 12
)

func main() { actor.Main(run, actor.LocalCluster(actor.LocalNode{GPUs: 8})) }

func run(ctx context.Context) error {
	group, err := pg.Create(ctx, pg.Spec{Bundles: pg.Repeat(8, pg.Bundle{GPUs: 1})})
	if err != nil {
		return err
	}
	if err := show.Group(ctx, group); err != nil {
		return err
	}

	var replicas []*actor.Handle[Engine]
	var byBundle []*actor.Handle[Worker]
	for _, bundles := range [][]int{{0, 1, 2, 3}, {4, 5, 6, 7}} {
		engine, err := engines.Spawn(ctx, struct{}{}, actor.In(group.Select(bundles...)))
		if err != nil {
			return err
		}
		started, err := actor.Call0(ctx, engine, (*Engine).Workers).Get(ctx)
		if err != nil {
			return err
		}
		replicas, byBundle = append(replicas, engine), append(byBundle, started...)
	}

	// Ranks are dealt over bundles in order, so trainer i is on the GPU of worker i.
	gang, err := trainers.SpawnGang(ctx, 8, struct{}{}, actor.In(group), actor.GPUs(0.9), actor.Dim("dp", 2), actor.Dim("tp", tp))
	if err != nil {
		return err
	}
	devices, err := actor.Scatter(ctx, gang, (*Trainer).Pair, byBundle).Get(ctx)
	if err != nil {
		return err
	}
	for i, device := range devices {
		fmt.Printf("trainer %d shares %s with worker %d of engine %d\n", i, device, i%tp, i/tp)
	}
	fmt.Println()
	return train(ctx, gang, replicas)
}

// train teaches the model to imitate another. Trainers learn only from the engines' answers, so the error falls only
// if each new shard reaches the right worker.
func train(ctx context.Context, gang *actor.Gang[Trainer], replicas []*actor.Handle[Engine]) error {
	teacher := matrix.Random(outputs, inputs, 0)
	var miss float64
	for step := 1; step <= steps; step++ {
		x, engine := matrix.Random(inputs, batch, step), step%len(replicas)
		answer, err := actor.Call(ctx, replicas[engine], (*Engine).Generate, x).Get(ctx)
		if err != nil {
			return err
		}
		want := teacher.Times(x)
		miss = matrix.Distance(answer, want)
		fmt.Printf("step %2d: engine %d is off by %.6f\n", step, engine, miss)

		if _, err := actor.Broadcast(ctx, gang, (*Trainer).Step, Rollout{x, want.Plus(-1, answer)}).Get(ctx); err != nil {
			return err
		}
	}
	if !(miss < 1e-3) {
		return fmt.Errorf("the engines did not learn: they are still off by %g", miss)
	}
	fmt.Println("ok: the engines learned the model from weights that were handed over on each GPU")
	return nil
}
