package scheduler_test

import (
	"errors"
	"fmt"
	"log"
	"slices"

	"github.com/troupe-runtime/troupe/pkg/scheduler"
)

// Two groups want more GPUs than there are, so the second waits until the first is removed.
func Example() {
	s := scheduler.New(scheduler.Options{})
	if err := s.AddNode(scheduler.Node{Name: "gpu-1", Devices: []scheduler.Device{{Index: 0}, {Index: 1}}}); err != nil {
		log.Fatal(err)
	}
	oneGPU := []scheduler.Bundle{{Resources: scheduler.Resources{GPU: scheduler.One}}}
	if err := errors.Join(
		s.SubmitGroup(scheduler.Group{ID: "serve", Bundles: oneGPU}),
		s.SubmitGroup(scheduler.Group{ID: "train", Bundles: slices.Repeat(oneGPU, 2)}),
	); err != nil {
		log.Fatal(err)
	}
	s.Step(0)
	fmt.Println(s.State("serve"), s.State("train"))

	s.RemoveGroup("serve")
	changes, _ := s.Step(scheduler.Second)
	for _, change := range changes {
		fmt.Println(change.ID, "is", change.State)
		for _, slot := range change.Slots {
			fmt.Println(slot.Bundle, slot.Node, slot.Devices)
		}
	}
	// Output:
	// placed waiting
	// train is placed
	// 0 gpu-1 [0]
	// 1 gpu-1 [1]
}

// A request that would not fit even an idle cluster is refused, with the numbers.
func ExampleInfeasibleError() {
	s := scheduler.New(scheduler.Options{})
	if err := s.AddNode(scheduler.Node{Name: "login", CPU: 4 * scheduler.One}); err != nil {
		log.Fatal(err)
	}
	err := s.SubmitGroup(scheduler.Group{ID: "loader", Bundles: []scheduler.Bundle{{Resources: scheduler.Resources{CPU: 6 * scheduler.One}}}})
	if infeasible, ok := errors.AsType[*scheduler.InfeasibleError](err); ok {
		fmt.Println(infeasible.Reason.Resource, infeasible.Reason.Need, infeasible.Reason.Have)
	}
	// Output: cpu 6 4
}
