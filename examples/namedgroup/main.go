// Namedgroup hands a placement group to a child process by nothing but its name.
//
// Engines start their schedulers as subprocesses, to which no handle can be passed. A subprocess finds its parent's
// cluster, job and namespace by itself, so a name in an environment variable is enough.
//
//	go run ./examples/namedgroup
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/troupe-runtime/troupe/examples/internal/matrix"
	"github.com/troupe-runtime/troupe/examples/internal/show"
	"github.com/troupe-runtime/troupe/pkg/actor"
	pg "github.com/troupe-runtime/troupe/pkg/placementgroup"
)

const groupVariable = "EXAMPLE_GROUP"

var shards = actor.Register(NewShard)

func main() {
	actor.Main(run, actor.LocalCluster(actor.LocalNode{GPUs: 2}, actor.LocalNode{GPUs: 2}))
}

func run(ctx context.Context) error {
	if name, isChild := os.LookupEnv(groupVariable); isChild {
		return child(ctx, name)
	}
	return parent(ctx)
}

func parent(ctx context.Context) error {
	group, err := pg.Create(ctx, pg.Spec{Name: "inference", Bundles: []pg.Bundle{{GPUs: 2}, {GPUs: 1}, {GPUs: 1}}})
	if err != nil {
		return err
	}
	if err := show.Group(ctx, group); err != nil {
		return err
	}

	if output, err := runChild(ctx, "inferno"); err == nil || !strings.Contains(output, group.Name()) {
		return errors.New("a wrong name should fail, and list the names that there are")
	}
	if _, err := runChild(ctx, group.Name()); err != nil {
		return fmt.Errorf("the child failed: %w", err)
	}
	fmt.Println("ok: the child found the group by its name, and its product equals that of one process")
	return nil
}

// runChild runs this program again with a group's name, and prints and returns its output.
func runChild(ctx context.Context, name string) (string, error) {
	program, err := os.Executable()
	if err != nil {
		return "", err
	}
	command := exec.CommandContext(ctx, program)
	command.Env = append(os.Environ(), groupVariable+"="+name)
	output, err := command.CombinedOutput()
	fmt.Printf("a child with %s=%s says:\n%s\n", groupVariable, name, output)
	return string(output), err
}

// child fills each of a group's bundles with an actor, and gives it rows of a product in proportion to its GPUs.
func child(ctx context.Context, name string) error {
	group, err := pg.Lookup(ctx, name)
	if err != nil {
		return err
	}
	var weights matrix.Matrix
	var parts actor.Futures[matrix.Matrix]
	x := matrix.Random(64, 8, group.Len())
	for i, bundle := range group.Bundles() {
		rows := matrix.Random(32*int(bundle.GPUs), 64, i)
		shard, err := shards.Spawn(ctx, rows, actor.In(group), actor.Bundle(i), actor.GPUs(bundle.GPUs))
		if err != nil {
			return err
		}
		where, err := actor.Call0(ctx, shard, (*Shard).Where).Get(ctx)
		if err != nil {
			return err
		}
		fmt.Printf("%d rows are in bundle %d, on %s\n", len(rows), where.Bundle, where.Node)
		weights, parts = append(weights, rows...), append(parts, actor.Call(ctx, shard, (*Shard).Forward, x))
	}
	product, err := parts.Get(ctx)
	if err != nil {
		return err
	}
	if distance := matrix.Distance(slices.Concat(product...), weights.Times(x)); distance != 0 {
		return fmt.Errorf("the product is off by %g", distance)
	}
	return nil
}

// A Shard holds some rows of the weights.
type Shard struct{ weights matrix.Matrix }

// NewShard takes its rows.
func NewShard(_ context.Context, weights matrix.Matrix) (*Shard, error) { return &Shard{weights}, nil }

// Where returns where the shard runs.
func (*Shard) Where(ctx context.Context) (actor.Identity, error) { return actor.Self(ctx), nil }

// Forward returns its rows of the product.
func (s *Shard) Forward(_ context.Context, x matrix.Matrix) (matrix.Matrix, error) {
	return s.weights.Times(x), nil
}
