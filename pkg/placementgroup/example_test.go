package placementgroup_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	pg "github.com/troupe-runtime/troupe/pkg/placementgroup"
)

// The examples run on two nodes of four simulated GPUs.
func Example() {
	ctx := context.Background()
	bundles := pg.Repeat(6, pg.Bundle{GPUs: 1})
	bundles[0].Node = pg.CallerNode
	group, err := pg.Create(ctx, pg.Spec{Name: "llm", Strategy: pg.Pack, Bundles: bundles})
	if err != nil {
		log.Fatal(err)
	}

	for i, place := range group.Placements() {
		fmt.Println(i, place.Node, place.IP, place.GPUs)
	}

	if err := group.Remove(ctx); err != nil {
		log.Fatal(err)
	}
	// Output:
	// 0 node-1 127.0.0.1 [0]
	// 1 node-1 127.0.0.1 [1]
	// 2 node-1 127.0.0.1 [2]
	// 3 node-1 127.0.0.1 [3]
	// 4 node-2 127.0.0.2 [0]
	// 5 node-2 127.0.0.2 [1]
}

func ExampleGroup_Claim() {
	ctx := context.Background()
	group, err := pg.Create(ctx, pg.Spec{Bundles: []pg.Bundle{{GPUs: 1, Node: pg.CallerNode}}})
	if err != nil {
		log.Fatal(err)
	}

	claim, err := group.Claim(ctx, 0)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("compute on cuda:%d\n", claim.GPUs[0].Ordinal)

	if err := group.Remove(ctx); err != nil {
		log.Fatal(err)
	}
	// Output: compute on cuda:0
}

func ExampleInfeasibleError() {
	ctx := context.Background()
	_, err := pg.Create(ctx, pg.Spec{Bundles: []pg.Bundle{{GPUs: 8}}})
	if infeasible, ok := errors.AsType[*pg.InfeasibleError](err); ok {
		fmt.Println(infeasible.Resource, infeasible.Needed, infeasible.Available)
	}
	// Output: gpu 8 4
}
