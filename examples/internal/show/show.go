// Package show prints where the examples run.
package show

import (
	"context"
	"fmt"
	"slices"

	pg "github.com/troupe-runtime/troupe/pkg/placementgroup"
)

// Group prints the node and GPUs of each bundle, and says which are simulated.
func Group(ctx context.Context, group *pg.Group) error {
	nodes, err := pg.Nodes(ctx)
	if err != nil {
		return err
	}
	for i, place := range group.Placements() {
		kind := "GPUs"
		if slices.ContainsFunc(nodes, func(n pg.Node) bool { return n.Name == place.Node && n.Devices[0].Simulated }) {
			kind = "simulated GPUs"
		}
		fmt.Printf("bundle %d: %s (%s), %s %v\n", i, place.Node, place.IP, kind, place.GPUs)
	}
	fmt.Println()
	return nil
}
