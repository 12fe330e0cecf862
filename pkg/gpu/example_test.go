package gpu_test

import (
	"fmt"
	"log"

	"github.com/troupe-runtime/troupe/pkg/gpu"
)

// A worker that holds GPU 3, on a node that was given GPUs 2 and 3.
func ExampleHost_View() {
	host, err := gpu.Open(gpu.Options{Simulate: 2, List: gpu.NewList("2,3")})
	if err != nil {
		log.Fatal(err)
	}
	defer host.Close()

	for _, visibility := range []gpu.Visibility{gpu.Own, gpu.Node} {
		view, err := host.View(gpu.Request{Visibility: visibility, Own: []int{3}})
		if err != nil {
			fmt.Println(err)
			return
		}
		fmt.Printf("CUDA_VISIBLE_DEVICES=%s cuda:%d\n", view.List, view.Ordinals[0])
	}
	// Output:
	// CUDA_VISIBLE_DEVICES=3 cuda:0
	// CUDA_VISIBLE_DEVICES=2,3 cuda:1
}

func ExampleList_Ordinal() {
	fmt.Println(gpu.NewList("2,3").Ordinal(gpu.Device{Index: 3}))
	_, err := gpu.NewList("0,1").Ordinal(gpu.Device{Index: 5})
	fmt.Println(err)
	// Output:
	// 1 <nil>
	// GPU 5 is not in CUDA_VISIBLE_DEVICES="0,1"
}
