package placementgroup

import (
	"fmt"
	"maps"
	"math"

	"github.com/troupe-runtime/troupe/pkg/scheduler"
	troupev1 "github.com/troupe-runtime/troupe/proto/troupe/v1"
)

// CallerNode can be given as a node's name, for the node of the process that makes the request. That is the one named
// by TROUPE_NODE, or else the only live one on this host. It is resolved once, and never guessed.
const CallerNode = "(the caller's node)"

// A Bundle is a set of resources that are reserved together on one node.
type Bundle struct {
	CPUs float64
	// GPUs is a whole number, or a fraction of one device. A fraction is accounting, not isolation.
	GPUs float64
	// GPUMemory asks for a share of one device in bytes, in place of GPUs.
	GPUMemory uint64
	// Memory is in bytes.
	Memory uint64
	// Resources are amounts of what agents declare by name.
	Resources map[string]float64

	// Node pins the bundle to the node of this name, or to [CallerNode]. A pin is never dropped.
	Node string
	// Labels are what its node must have. A value is "v", "!v", "in(a,b)" or "!in(a,b)".
	Labels map[string]string
}

// Repeat returns n copies of b, each of which can then be changed by itself.
func Repeat(n int, b Bundle) []Bundle {
	// A count that makes no group is left for Create to refuse, at no cost in memory.
	bundles := make([]Bundle, min(max(n, 0), scheduler.MaxBundles+1))
	for i := range bundles {
		bundles[i] = b
		bundles[i].Resources, bundles[i].Labels = maps.Clone(b.Resources), maps.Clone(b.Labels)
	}
	return bundles
}

// A Strategy says how bundles are laid over nodes.
type Strategy int

// The strategies. Under Pack, consecutive bundles fill one node before the next, so bundle order is rank order.
const (
	Pack         Strategy = iota // as few nodes as possible
	StrictPack                   // one node
	Spread                       // as many nodes as possible
	StrictSpread                 // a node for each bundle
)

// A Spec is what a group asks for. Only Bundles is required.
type Spec struct {
	// Name lets any process in the namespace look the group up.
	Name     string
	Strategy Strategy
	Bundles  []Bundle

	// Within is a label, such as "rack", of which all the group's nodes share one value.
	Within string
	// Priority orders waiting groups, higher first. It takes nothing from those that are placed.
	Priority int
	// Detached makes the group outlive the program that created it.
	Detached bool
	// WaitForNodes keeps a group that today's nodes could never hold, instead of failing with an [*InfeasibleError].
	WaitForNodes bool
	// FailOnLoss fails the whole group when it loses a node or a GPU.
	// By default the lost bundles are placed again under the same indices, and the others stay.
	FailOnLoss bool
}

func (s Spec) encode() (*troupev1.GroupSpec, error) {
	if s.Strategy < Pack || s.Strategy > StrictSpread {
		return nil, fmt.Errorf("there is no strategy %d: use Pack, StrictPack, Spread or StrictSpread", s.Strategy)
	}
	bundles, err := encodeBundles(s.Bundles)
	return &troupev1.GroupSpec{
		Name:         s.Name,
		Bundles:      bundles,
		Strategy:     troupev1.Strategy_STRATEGY_PACK + troupev1.Strategy(s.Strategy),
		Within:       s.Within,
		Priority:     int32(min(max(s.Priority, math.MinInt32), math.MaxInt32)),
		Detached:     s.Detached,
		WaitForNodes: s.WaitForNodes,
		FailOnLoss:   s.FailOnLoss,
	}, err
}

// encodeBundles sends a run of equal bundles as one.
func encodeBundles(bundles []Bundle) ([]*troupev1.Bundle, error) {
	if len(bundles) > scheduler.MaxBundles {
		return nil, fmt.Errorf("a group has at most %d bundles: split it", scheduler.MaxBundles)
	}
	var runs []*troupev1.Bundle
	for i, b := range bundles {
		if i > 0 && b.equal(bundles[i-1]) {
			runs[len(runs)-1].Count++
			continue
		}
		where := &troupev1.NodeConstraint{Labels: b.Labels}
		if b.Node == CallerNode {
			where.Pin = &troupev1.NodeConstraint_CallerNode{CallerNode: true}
		} else if b.Node != "" {
			where.Pin = &troupev1.NodeConstraint_Node{Node: b.Node}
		}
		resources := &troupev1.Resources{Cpu: b.CPUs, Gpu: b.GPUs, GpuMemory: b.GPUMemory, Memory: b.Memory, Custom: b.Resources}
		runs = append(runs, &troupev1.Bundle{Resources: resources, Where: where, Count: 1})
	}
	return runs, nil
}

func (b Bundle) equal(other Bundle) bool {
	return b.CPUs == other.CPUs && b.GPUs == other.GPUs && b.GPUMemory == other.GPUMemory && b.Memory == other.Memory &&
		b.Node == other.Node && maps.Equal(b.Resources, other.Resources) && maps.Equal(b.Labels, other.Labels)
}

func decodeBundles(runs []*troupev1.Bundle) []Bundle {
	var bundles []Bundle
	for _, run := range runs {
		r := run.GetResources()
		bundles = append(bundles, Repeat(int(max(run.Count, 1)), Bundle{
			CPUs: r.GetCpu(), GPUs: r.GetGpu(), GPUMemory: r.GetGpuMemory(), Memory: r.GetMemory(), Resources: r.GetCustom(),
			Node: run.GetWhere().GetNode(), Labels: run.GetWhere().GetLabels(),
		})...)
	}
	return bundles
}
