// Devices shows which GPUs and variables a worker gets, when two agents share a host and have two GPUs each.
//
// A GPU's index on the host is not the number that CUDA wants, once an agent has a device list. And the driver's
// NCCL settings should reach every worker, except those that name the driver's own network card.
//
//	go run ./examples/devices
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/troupe-runtime/troupe/examples/internal/show"
	"github.com/troupe-runtime/troupe/pkg/actor"
	"github.com/troupe-runtime/troupe/pkg/gpu"
	pg "github.com/troupe-runtime/troupe/pkg/placementgroup"
)

const nic = "NCCL_SOCKET_IFNAME"

var workers = actor.Register(NewWorker)

func main() {
	actor.Main(run, actor.LocalCluster(
		actor.LocalNode{GPUs: 2, DeviceList: "0,1", Env: map[string]string{nic: "ib0"}},
		actor.LocalNode{GPUs: 2, DeviceList: "2,3", Env: map[string]string{nic: "ib1"}},
	))
}

func run(ctx context.Context) error {
	group, err := pg.Create(ctx, pg.Spec{Bundles: pg.Repeat(4, pg.Bundle{GPUs: 1})})
	if err != nil {
		return err
	}
	if err := show.Group(ctx, group); err != nil {
		return err
	}

	// These are set only now, or a local cluster's agents would inherit them.
	err = errors.Join(os.Setenv("NCCL_DEBUG", "TRACE"), os.Setenv(nic, "drivers-own"), os.Setenv("EXAMPLE_SECRET", "hush"))
	if err != nil {
		return err
	}
	plain, err := survey(ctx, group)
	if err != nil {
		return err
	}
	forwarded, err := survey(ctx, group, actor.ForwardEnv("NCCL_*"))
	if err != nil {
		return err
	}

	for i, r := range forwarded {
		fmt.Printf("%s: GPU %d is ordinal %d in %s; NCCL_DEBUG=%s %s=%s\n", r.Node, r.GPU.Index, r.GPU.Ordinal, describe(r.List), r.Debug, nic, r.NIC)
		switch {
		case !r.ordinalIsRight():
			return errors.New("CUDA would take that ordinal for another GPU")
		case r.Debug != "TRACE" || r.Secret != "":
			return errors.New("the chosen variables, and no others, should have been forwarded")
		case r.NIC != plain[i].NIC:
			return fmt.Errorf("the node's own %s was %q", nic, plain[i].NIC)
		}
	}

	if err := otherLists(); err != nil {
		return err
	}
	fmt.Println("ok: every ordinal names the worker's own GPU, and every node kept its own network card")
	return nil
}

// survey starts a worker in each bundle that sees all of its node's GPUs, and returns what they find.
func survey(ctx context.Context, group *pg.Group, options ...actor.Option) ([]Report, error) {
	options = append(options, actor.In(group), actor.GPUs(1), actor.Sees(actor.NodeGPUs))
	gang, err := workers.SpawnGang(ctx, group.Len(), struct{}{}, options...)
	if err != nil {
		return nil, err
	}
	reports, err := actor.Broadcast0(ctx, gang, (*Worker).Report).Get(ctx)
	return reports, errors.Join(err, gang.Kill(ctx))
}

// otherLists asks package gpu, which agents use too, about lists that this cluster's agents may not have.
func otherLists() error {
	fmt.Println("\nunder other lists:")
	for _, c := range []struct {
		list        gpu.List
		index, want int
	}{
		{gpu.NewList("2,3"), 2, 0}, {gpu.NewList("2,3"), 3, 1},
		{gpu.NewList("0,1,2,3"), 2, 2}, {gpu.NewList("0,1,2,3"), 3, 3},
		{gpu.List{}, 2, 2}, {gpu.List{}, 3, 3},
	} {
		ordinal, err := c.list.Ordinal(gpu.Device{Index: c.index})
		if err != nil {
			return err
		}
		fmt.Printf("GPU %d is ordinal %d in %s\n", c.index, ordinal, describe(c.list.String()))
		if ordinal != c.want {
			return fmt.Errorf("that should be ordinal %d", c.want)
		}
	}
	_, err := gpu.NewList("0,1").Ordinal(gpu.Device{Index: 5})
	if err == nil {
		return errors.New("GPU 5 should have no ordinal in 0,1")
	}
	fmt.Printf("error: %v\n\n", err)
	return nil
}

func describe(list string) string {
	if list == "" {
		return "no list"
	}
	return "list " + list
}

// A Worker reports what its process was given.
type Worker struct{}

// NewWorker returns a worker.
func NewWorker(context.Context, struct{}) (*Worker, error) { return &Worker{}, nil }

// A Report is a worker's GPU and some of its environment.
type Report struct {
	Node                     string
	GPU                      pg.GPU
	List, NIC, Debug, Secret string
}

// Report looks at the process that it runs in.
func (*Worker) Report(ctx context.Context) (Report, error) {
	self := actor.Self(ctx)
	return Report{
		Node: self.Node, GPU: self.GPUs[0], List: os.Getenv("CUDA_VISIBLE_DEVICES"),
		NIC: os.Getenv(nic), Debug: os.Getenv("NCCL_DEBUG"), Secret: os.Getenv("EXAMPLE_SECRET"),
	}, nil
}

// ordinalIsRight reads the worker's list as CUDA does. A MIG instance is listed by its UUID.
func (r Report) ordinalIsRight() bool {
	if r.List == "" {
		return r.GPU.Ordinal == r.GPU.Index
	}
	entry := strings.Split(r.List, ",")[r.GPU.Ordinal]
	return entry == strconv.Itoa(r.GPU.Index) || entry == r.GPU.UUID
}
