package scheduler

import (
	"cmp"
	"slices"
	"strings"
)

// A domain is the nodes that share one value of a label.
type domain struct {
	value, sortKey string
	nodes          []*node

	sum, peak gauge // of the nodes in the view of the latest solver
}

// domains splits the nodes by a label. The answer is kept until a node joins or leaves.
func (s *Scheduler) domains(label string) []*domain {
	if all, ok := s.split[label]; ok {
		return all
	}
	var all []*domain
	byValue := map[string]*domain{}
	for _, n := range s.sortedNodes() {
		if value, ok := n.spec.Labels[label]; ok {
			if byValue[value] == nil {
				byValue[value] = &domain{value: value, sortKey: naturalKey(value)}
				all = append(all, byValue[value])
			}
			byValue[value].nodes = append(byValue[value].nodes, n)
		}
	}
	if all != nil { // so that labels which no node has cannot grow the map
		if s.split == nil {
			s.split = map[string][]*domain{}
		}
		s.split[label] = all
	}
	return all
}

// anchors returns the nodes that the group is already on or is pinned to.
func (sv *solver) anchors() []*node {
	var nodes []*node
	for _, h := range sv.placed {
		nodes = append(nodes, h.from.node)
	}
	for _, sh := range sv.shapes[:sv.pinned] {
		if n := sv.s.nodes[sh.pin]; n != nil {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

func (sv *solver) entry(n *node) *entry {
	if sv.view.horizon == installed {
		return &n.inTotal
	}
	return &n.inFree
}

// openDomains returns the domains that the group might fit in: that with least left first, or for a
// reservation that with most.
func (sv *solver) openDomains() (open []*domain) {
	anchors := sv.anchors()
	for _, d := range sv.s.domains(sv.within) {
		if slices.ContainsFunc(anchors, func(n *node) bool {
			value, ok := n.spec.Labels[sv.within]
			return !ok || value != d.value
		}) {
			continue
		}
		d.sum, d.peak = gauge{}, gauge{}
		for _, n := range d.nodes {
			if e := sv.entry(n); e.listed {
				d.peak.raise(&e.own)
				for i := range additive {
					d.sum[i] += e.own[i]
				}
			}
		}
		if sv.view.horizon == usable || d.peak.covers(&sv.each) && sv.shortSum(&d.sum) < 0 {
			open = append(open, d)
		}
	}
	slices.SortFunc(open, func(a, b *domain) int {
		c := cmp.Or(cmp.Compare(a.sum[sumShare], b.sum[sumShare]), cmp.Compare(a.sum[sumCPU], b.sum[sumCPU]))
		if sv.view.horizon == usable {
			c = -c
		}
		return cmp.Or(c, strings.Compare(a.sortKey, b.sortKey))
	})
	return open
}

// entries lists a domain's nodes in the order that walk visits the cluster's.
func (sv *solver) entries(d *domain) []*entry {
	entries := make([]*entry, 0, len(d.nodes))
	for _, n := range d.nodes {
		if e := sv.entry(n); e.listed {
			entries = append(entries, e)
		}
	}
	slices.SortFunc(entries, (*entry).compare)
	if sv.view.horizon == usable {
		slices.Reverse(entries)
	}
	return entries
}

// bestDomain solves in each domain that could improve on the best so far.
func (sv *solver) bestDomain(anyFit bool) (best *attempt) {
	creator := sv.s.nodes[sv.prefer]
	for _, d := range sv.openDomains() {
		if best != nil && sv.view.horizon != usable && !slices.Contains(d.nodes, creator) && !sv.mightBeat(d, len(best.bins)) {
			continue
		}
		if a := sv.best(sv.entries(d), anyFit); a != nil && (best == nil || a.beats(best)) {
			if best = a; anyFit {
				break
			}
		}
	}
	return best
}

// mightBeat reports whether counting leaves d a chance to do better than this number of nodes.
func (sv *solver) mightBeat(d *domain, nodes int) bool {
	if sv.packs() {
		return sv.fewestNodes(&d.peak) < nodes
	}
	return min(len(d.nodes), len(sv.view.of.held)) > nodes
}
