package scheduler

import (
	"errors"
	"fmt"
	"slices"
)

// Check recounts everything, and reports the first broken promise: something overbooked, a group half
// placed, a pin or strategy not kept. It is for tests and simulations.
func (s *Scheduler) Check() error {
	for _, n := range s.sortedNodes() {
		if err := s.checkPool(&n.pool); err != nil {
			return fmt.Errorf("node %q: %w", n.spec.Name, err)
		}
	}
	for _, id := range sortedKeys(s.requests) {
		r := s.requests[id]
		if err := errors.Join(s.checkRequest(r), r.checkLayout()); err != nil {
			return fmt.Errorf("%s: %w", r.subject(), err)
		}
	}
	return nil
}

func (s *Scheduler) checkPool(p *pool) error {
	left := p.total.clone()
	var borrowed int64
	for _, h := range p.held {
		if err := s.checkHolding(h); err != nil {
			return fmt.Errorf("%d of %s: %w", h.index, h.owner.subject(), err)
		}
		left.add(h.demand, h.devices, -1)
		if h.yielded {
			left.cpu += h.demand.cpu
		} else if h.borrower {
			borrowed += h.demand.cpu
		}
	}
	if !slices.EqualFunc(left.amounts(), p.free.amounts(), func(a, b *int64) bool { return *a == *b }) {
		return fmt.Errorf("it counts %v as free, and its holders leave %v", p.free.resources(), left.resources())
	}
	left.cpu += borrowed
	if slices.ContainsFunc(left.amounts(), func(n *int64) bool { return *n < 0 }) {
		return errors.New("it is overbooked")
	}
	return nil
}

func (s *Scheduler) checkHolding(h *holding) error {
	switch {
	case len(h.devices) != h.demand.devices() || len(slices.Compact(slices.Clone(h.devices))) != len(h.devices):
		return fmt.Errorf("it asks for %d devices, and has %v", h.demand.devices(), h.slot().Devices)
	case h.retired && len(h.ranks()) == 0:
		return errors.New("it has left its group and is empty, but was not freed")
	case !h.retired && (s.requests[h.owner.id] != h.owner || h.owner.held[h.index] != h):
		return errors.New("it has no owner")
	case h.inner != nil:
		return s.checkPool(h.inner)
	}
	return nil
}

func (s *Scheduler) checkRequest(r *request) error {
	live := 0
	for i, h := range r.held {
		if h == nil {
			continue
		}
		live++
		n := h.from.node
		if n.gone || h.at >= len(h.from.held) || h.from.held[h.at] != h {
			return fmt.Errorf("%d is not on node %q", i, n.spec.Name)
		}
		if !r.kind(i).admits(n) {
			return fmt.Errorf("%d is on node %q, against its pin or labels", i, n.spec.Name)
		}
		if r.inGroup() && len(r.gang.Bundles) > 0 && !slices.Contains(r.gang.Bundles, h.from.bundle.index) {
			return fmt.Errorf("rank %d is outside its bundles", i)
		}
	}
	_, queued := r.arena.waiting[r]
	switch placed := r.state == Placed; {
	case live != r.live:
		return fmt.Errorf("it counts %d slots, and has %d", r.live, live)
	case placed == queued:
		return fmt.Errorf("it is %v, and queued is %v", r.state, queued)
	case queued && r.inRunnable == 0 && (r.class == nil || r.class.parked == nil && r.class.members.first().inRunnable == 0):
		return errors.New("it waits, and nothing would wake it")
	case placed && r.group != nil && live < len(r.held), !placed && live > 0 && (r.group == nil || !r.group.broken):
		return fmt.Errorf("it is %v with %d of %d in place", r.state, live, len(r.held))
	}
	return nil
}

func (r *request) kind(index int) *kind {
	if r.group != nil {
		return r.group.kinds[index]
	}
	return r.gang.kind
}

// checkLayout checks the strict strategies, within, and blocks.
func (r *request) checkLayout() error {
	strategy, within, block := Pack, "", 1
	if r.group != nil {
		strategy, within = r.group.Strategy, r.group.Within
	} else if block = r.gang.Block; !r.inGroup() {
		strategy = r.gang.Strategy
	}
	var first *node
	nodeOf, itemOn := map[int]*node{}, map[*node]int{}
	for i, h := range r.held {
		if h == nil {
			continue
		}
		n, item := h.from.node, i/block
		if first == nil {
			first = n
		}
		value, labelled := n.spec.Labels[within]
		other, shared := itemOn[n]
		switch {
		case nodeOf[item] != nil && nodeOf[item] != n:
			return fmt.Errorf("rank %d is not on the node of its block", i)
		case strategy == StrictPack && n != first, strategy == StrictSpread && shared && other != item:
			return fmt.Errorf("%d breaks %v", i, strategy)
		case within != "" && (!labelled || value != first.spec.Labels[within]):
			return fmt.Errorf("bundle %d is not within one %s", i, within)
		}
		nodeOf[item], itemOn[n] = n, item
	}
	return nil
}
