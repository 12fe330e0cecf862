// Driver is rank 0 of a tensor-parallel matrix product on eight GPUs.
//
// An engine whose driver computes needs one of its GPUs on the driver's own node. Here that is a constraint: bundle 0
// is pinned to the caller's node, and the driver claims it. On a node with no GPU, creating the group fails at once.
//
//	go run ./examples/driver
//	go run ./examples/driver -actor-on node-2    # the driver is itself an actor
package main

import (
	"context"
	"flag"
	"fmt"
	"slices"

	"github.com/troupe-runtime/troupe/examples/internal/matrix"
	"github.com/troupe-runtime/troupe/examples/internal/show"
	"github.com/troupe-runtime/troupe/pkg/actor"
	pg "github.com/troupe-runtime/troupe/pkg/placementgroup"
)

const ranks = 8

var (
	shards  = actor.Register(NewShard)
	drivers = actor.Register(NewDriver)
)

func main() {
	actor.Main(run, actor.LocalCluster(actor.LocalNode{GPUs: 8}, actor.LocalNode{GPUs: 8}))
}

func run(ctx context.Context) error {
	node := flag.String("actor-on", "", "drive from an actor on this `node`, instead of from this process")
	flag.Parse()
	if *node == "" {
		return drive(ctx)
	}
	// It reserves no GPU, and has to see the one that it will claim.
	driver, err := drivers.Spawn(ctx, struct{}{}, actor.Name("driver"), actor.OnNode(*node), actor.Sees(actor.NodeGPUs))
	if err != nil {
		return err
	}
	_, err = actor.Call0(ctx, driver, (*Driver).Drive).Get(ctx)
	return err
}

func drive(ctx context.Context) error {
	bundles := pg.Repeat(ranks, pg.Bundle{GPUs: 1})
	bundles[0].Node = pg.CallerNode
	group, err := pg.Create(ctx, pg.Spec{Strategy: pg.Pack, Bundles: bundles})
	if err != nil {
		return err
	}
	if err := show.Group(ctx, group); err != nil {
		return err
	}

	claim, err := group.Claim(ctx, 0)
	if err != nil {
		return err
	}
	fmt.Printf("rank 0 is the driver, on %s, GPU %d (CUDA ordinal %d)\n", claim.Node, claim.GPUs[0].Index, claim.GPUs[0].Ordinal)

	others, err := shards.SpawnGang(ctx, ranks-1, struct{}{}, actor.In(group.Select(1, 2, 3, 4, 5, 6, 7)), actor.GPUs(1))
	if err != nil {
		return err
	}

	x := matrix.Random(256, 16, 1)
	theirs := actor.Broadcast(ctx, others, (*Shard).Forward, x)
	mine := weights().Shard(0, ranks).Times(x) // while the others work
	parts, err := theirs.Get(ctx)
	if err != nil {
		return err
	}
	product := slices.Concat(mine, slices.Concat(parts...))

	if distance := matrix.Distance(product, weights().Times(x)); distance != 0 {
		return fmt.Errorf("the product is off by %g", distance)
	}
	fmt.Printf("ok: the %d×%d product of %d ranks equals that of one process\n", len(product), len(product[0]), ranks)
	return nil
}

// weights stands for a checkpoint that every rank can read.
func weights() matrix.Matrix { return matrix.Random(512, 256, 0) }

// A Shard is one of ranks 1 to 7.
type Shard struct{ weights matrix.Matrix }

// NewShard loads a rank's rows of the weights.
func NewShard(ctx context.Context, _ struct{}) (*Shard, error) {
	return &Shard{weights().Shard(actor.Self(ctx).Rank+1, ranks)}, nil
}

// Forward returns this rank's rows of the product.
func (s *Shard) Forward(_ context.Context, x matrix.Matrix) (matrix.Matrix, error) {
	return s.weights.Times(x), nil
}

// A Driver is the same driver as an actor, as in a server that starts an engine for each replica.
type Driver struct{}

// NewDriver returns a driver.
func NewDriver(context.Context, struct{}) (*Driver, error) { return &Driver{}, nil }

// Drive computes the product. The caller's node is now this actor's.
func (*Driver) Drive(ctx context.Context) (struct{}, error) { return struct{}{}, drive(ctx) }
