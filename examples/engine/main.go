// Engine starts and stops an inference engine of two pipeline stages, each tensor-parallel on four GPUs.
//
// The engine is an actor that finds its own group and bundle, and starts its ranks with rank 0 on its own node. The
// ranks meet at their rendezvous address, and then stay in one endless call each, talking over their own sockets.
// The first start is made to fail in one rank's constructor, which the other ranks would wait for for ever.
//
//	go run ./examples/engine
package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/troupe-runtime/troupe/examples/internal/matrix"
	"github.com/troupe-runtime/troupe/examples/internal/show"
	"github.com/troupe-runtime/troupe/pkg/actor"
	pg "github.com/troupe-runtime/troupe/pkg/placementgroup"
)

const (
	pp, tp = 2, 4
	width  = 64
)

func main() {
	actor.Main(run, actor.LocalCluster(actor.LocalNode{GPUs: tp}, actor.LocalNode{GPUs: tp}))
}

func run(ctx context.Context) error {
	group, err := pg.Create(ctx, pg.Spec{Strategy: pg.Spread, Bundles: pg.Repeat(pp, pg.Bundle{GPUs: tp})})
	if err != nil {
		return err
	}
	if err := show.Group(ctx, group); err != nil {
		return err
	}
	// Rank 0 follows the engine, even to the last bundle.
	engine, err := engines.Spawn(ctx, struct{}{}, actor.In(group), actor.Bundle(pp-1))
	if err != nil {
		return err
	}
	home := group.Placements()[pp-1]

	_, err = actor.Call(ctx, engine, (*Engine).Start, Config{Corrupt: []int{5}}).Get(ctx)
	if !errors.Is(err, actor.ErrFailed) {
		return errors.Join(errors.New("a start with a corrupt shard should have been refused"), err)
	}
	fmt.Printf("first start: %v\n\n", err)

	// This takes the same name and the same GPUs, so all of the first ranks must have gone.
	infos, err := actor.Call(ctx, engine, (*Engine).Start, Config{}).Get(ctx)
	if err != nil {
		return err
	}
	for _, rank := range infos {
		fmt.Printf("%s: pp %d, tp %d, on %s, GPU %d\n",
			rank.Name, rank.Coordinates["pp"], rank.Coordinates["tp"], rank.Node, rank.GPUs[0].Index)
	}
	fmt.Printf("they met at %s\n\n", infos[0].Rendezvous)
	if infos[0].Node != home.Node {
		return fmt.Errorf("rank 0 is on %s, and the engine on %s", infos[0].Node, home.Node)
	}

	x := matrix.Random(width, 8, pp)
	answer, err := actor.Call(ctx, engine, (*Engine).Generate, x).Get(ctx)
	if err != nil {
		return err
	}
	if distance := matrix.Distance(answer, layer(1).Times(layer(0).Times(x))); distance != 0 {
		return fmt.Errorf("the answer is off by %g", distance)
	}

	ended, err := actor.Call0(ctx, engine, (*Engine).Shutdown).Get(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("ok: the answer equals that of one process, and shutdown ended %d event loops\n", ended)
	return nil
}

// layer stands for one stage's part of a checkpoint.
func layer(stage int) matrix.Matrix { return matrix.Random(width, width, stage) }
