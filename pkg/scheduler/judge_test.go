package scheduler

import (
	"maps"
	"slices"
)

// The judge decides placement by trying every node and device for every bundle. It shares no code
// with the scheduler, and knows the cluster only from what it is told.
type judge struct{ nodes []*judgedNode }

type judgedNode struct {
	Node
	cpu, nic Amount
	memory   int64
	shares   map[int]int64 // by device index, in millionths of a device
	closed   bool
	choices  [3][][]int // the sets of 0, 1 and 2 devices
}

const judgedDevice = 1_000_000

func newJudge(nodes []Node) *judge {
	j := &judge{}
	for _, n := range nodes {
		jn := &judgedNode{Node: n, cpu: n.CPU, nic: n.Custom["nic"], memory: n.Memory, shares: map[int]int64{}}
		for _, d := range n.Devices {
			jn.shares[d.Index] = judgedDevice
		}
		j.nodes = append(j.nodes, jn)
	}
	return j
}

func (j *judge) node(name string) *judgedNode {
	return j.nodes[slices.IndexFunc(j.nodes, func(n *judgedNode) bool { return n.Name == name })]
}

// charge takes r from the node, or gives it back if sign is -1, and reports whether what r uses is within bounds.
func (n *judgedNode) charge(r Resources, devices []int, sign int64) bool {
	n.cpu -= Amount(sign) * r.CPU
	n.nic -= Amount(sign) * r.Custom["nic"]
	n.memory -= sign * r.Memory
	ok := n.cpu >= 0 && n.nic >= 0 && n.memory >= 0
	for _, index := range devices {
		share := int64(min(r.GPU, One)) * judgedDevice / int64(One)
		if memory := n.Devices[slices.IndexFunc(n.Devices, func(d Device) bool { return d.Index == index })].Memory; r.GPUMemory > 0 {
			share = judgedDevice + 1
			if memory > 0 {
				share = r.GPUMemory * judgedDevice / memory // exact for the sizes that the tests draw
			}
		}
		n.shares[index] -= sign * share
		ok = ok && n.shares[index] >= 0
	}
	return ok
}

func subsets(of []int, size int) [][]int {
	if size == 0 {
		return [][]int{nil}
	}
	var all [][]int
	for i, first := range of {
		for _, rest := range subsets(of[i+1:], size-1) {
			all = append(all, append([]int{first}, rest...))
		}
	}
	return all
}

// A verdict sums up all placements by the number of nodes that they use. Zero means that there is none.
type verdict struct{ fewest, most, fewestFromCreator int }

// weigh tries the bundles of g that have no node in fixed.
func (j *judge) weigh(g Group, fixed []Slot) (v verdict) {
	on := make([]*judgedNode, len(g.Bundles))
	var try func(i int)
	try = func(i int) {
		if i == len(on) {
			v.count(g, on)
			return
		}
		if i < len(fixed) && fixed[i].Node != "" {
			on[i] = j.node(fixed[i].Node)
			try(i + 1)
			return
		}
		b := g.Bundles[i]
		count := int((b.GPU + One - 1) / One)
		if b.GPUMemory > 0 {
			count = 1
		}
		for _, n := range j.nodes {
			if n.closed || b.Node != "" && b.Node != n.Name || !suits(b.Labels["rack"], n.Labels["rack"]) {
				continue
			}
			if n.choices[count] == nil {
				n.choices[count] = subsets(slices.Sorted(maps.Keys(n.shares)), count)
			}
			for _, devices := range n.choices[count] {
				if on[i] = n; n.charge(b.Resources, devices, 1) {
					try(i + 1)
				}
				n.charge(b.Resources, devices, -1)
			}
		}
	}
	try(0)
	return v
}

func suits(selector, rack string) bool {
	return selector == "" || selector == rack || selector[0] == '!' && selector[1:] != rack
}

func (v *verdict) count(g Group, on []*judgedNode) {
	used := 0
	for i, n := range on {
		if !slices.Contains(on[:i], n) {
			used++
		}
		if rack := n.Labels["rack"]; g.Within != "" && (rack == "" || rack != on[0].Labels["rack"]) {
			return
		}
	}
	if g.Strategy == StrictPack && used > 1 || g.Strategy == StrictSpread && used < len(on) {
		return
	}
	if v.fewest == 0 || used < v.fewest {
		v.fewest = used
	}
	if on[0].Name == g.Prefer && (v.fewestFromCreator == 0 || used < v.fewestFromCreator) {
		v.fewestFromCreator = used
	}
	v.most = max(v.most, used)
}
