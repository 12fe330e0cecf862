package scheduler

import (
	"maps"
	"slices"
	"strings"
)

// Node returns the status of one node.
func (s *Scheduler) Node(name string) (NodeStatus, bool) {
	n := s.nodes[name]
	if n == nil {
		return NodeStatus{}, false
	}
	return n.status(), true
}

// Nodes returns the status of every node, in natural name order (n2 before n10).
func (s *Scheduler) Nodes() []NodeStatus {
	all := make([]NodeStatus, 0, len(s.nodes))
	for _, n := range s.sortedNodes() {
		all = append(all, n.status())
	}
	return all
}

// sortedNodes returns the nodes by name. The answer is kept until a node joins or leaves.
func (s *Scheduler) sortedNodes() []*node {
	if s.sorted == nil {
		s.sorted = slices.SortedFunc(maps.Values(s.nodes), func(a, b *node) int { return strings.Compare(a.sortKey, b.sortKey) })
	}
	return s.sorted
}

func (n *node) status() NodeStatus {
	status := NodeStatus{Node: n.spec, Draining: n.draining, Total: n.total.resources(), Free: n.free.resources()}
	status.GPUs = make([]DeviceStatus, len(n.spec.Devices))
	for at, d := range n.spec.Devices {
		g := &n.free.gpus[at]
		status.GPUs[at] = DeviceStatus{Device: d, Unhealthy: g.off, Free: Amount(g.free / g.scale())}
	}
	for _, h := range slices.SortedFunc(slices.Values(n.held), byOwner) {
		for _, at := range h.devices {
			status.GPUs[at].Holders = append(status.GPUs[at].Holders, h.holder(h.share(at)))
		}
		for _, rank := range slices.SortedFunc(slices.Values(h.ranks()), byOwner) {
			for _, at := range rank.devices {
				d := &status.GPUs[h.devices[at]]
				d.Tenants = append(d.Tenants, rank.holder(rank.share(at)))
			}
		}
	}
	return status
}

func (r *room) resources() Resources {
	res := Resources{CPU: Amount(r.cpu), GPU: Amount(r.amount(GPU)), Memory: r.memory}
	if len(r.custom) > 0 {
		res.Custom = make(map[string]Amount, len(r.custom))
		for _, c := range r.custom {
			res.Custom[c.name] = Amount(c.amount)
		}
	}
	return res
}

// share is the part that h has of one of its devices.
func (h *holding) share(at int) float64 {
	if g := &h.from.total.gpus[at]; h.demand.cut.bytes > 0 {
		return float64(h.demand.cut.bytes) / float64(g.memory)
	}
	return min(Amount(h.demand.amount(GPU)), One).Float()
}

func (h *holding) holder(amount float64) Holder {
	return Holder{ID: h.owner.id, Name: h.owner.name, Gang: h.owner.gang != nil, Index: h.index, Amount: amount}
}
