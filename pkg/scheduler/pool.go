package scheduler

import "slices"

// A pool is something to take resources from: a node, or a placed bundle.
type pool struct {
	node        *node
	bundle      *holding // nil for a node
	total, free room
	held        []*holding

	claim   *claim  // what a reservation keeps here
	waiters parking // classes that cannot fit until something here is freed
	stale   bool    // listed in Scheduler.stale
	freed   bool    // listed in Scheduler.freed
}

type node struct {
	pool
	spec            Node
	sortKey         string
	draining, gone  bool
	inFree, inTotal entry
}

// A holding is one bundle's share of a node, or one rank's share of a node or a bundle.
type holding struct {
	owner   *request
	index   int
	from    *pool
	at      int // in from.held
	demand  *demand
	devices []int  // positions in from
	serial  uint64 // later placements have higher ones

	inner   *pool // of a bundle, made on first use
	retired bool  // a bundle that has left its group, and lasts until its ranks are released

	yielded  bool // a rank that has given up its CPU
	borrower bool // a rank that took CPU without asking whether it was free
}

// pool returns the pool that ranks in this bundle take from.
func (h *holding) pool() *pool {
	if h.inner == nil {
		p := &pool{node: h.from.node, bundle: h}
		p.total = room{cpu: h.demand.cpu, memory: h.demand.memory, custom: h.demand.custom}
		for _, at := range h.devices {
			g := h.from.total.gpus[at]
			g.free = h.demand.cost(&g)
			p.total.gpus = append(p.total.gpus, g)
		}
		p.free = *p.total.clone()
		h.inner = p
	}
	return h.inner
}

// ranks returns what is placed inside this bundle.
func (h *holding) ranks() []*holding {
	if h.inner == nil {
		return nil
	}
	return h.inner.held
}

func (h *holding) slot() Slot {
	if h == nil {
		return Slot{Bundle: NoBundle}
	}
	slot := Slot{Node: h.from.node.spec.Name, Bundle: NoBundle}
	switch {
	case h.owner.group != nil:
		slot.Bundle = h.index
	case h.from.bundle != nil:
		slot.Bundle = h.from.bundle.index
	}
	if len(h.devices) > 0 {
		slot.Devices = make([]int, len(h.devices))
		for i, at := range h.devices {
			slot.Devices[i] = h.from.total.gpus[at].index
		}
	}
	return slot
}

// position finds a device by its index on the host.
func (p *pool) position(index int) (int, bool) {
	return slices.BinarySearchFunc(p.total.gpus, index, func(g gpu, index int) int { return g.index - index })
}

// take charges h to its pool and gives it to its owner.
func (s *Scheduler) take(h *holding) {
	p := h.from
	s.serial++
	h.serial, h.at = s.serial, len(p.held)
	p.held = append(p.held, h)
	p.free.add(h.demand, h.devices, -1)
	h.owner.held[h.index] = h
	h.owner.live++
	s.changed(p)
}

// giveBack returns h to its pool, and with it a retired bundle that h was the last rank in.
func (s *Scheduler) giveBack(h *holding) {
	p := h.from
	last := len(p.held) - 1
	p.held[h.at], p.held[last].at = p.held[last], h.at
	p.held[last] = nil
	p.held = p.held[:last]
	p.free.add(h.demand, h.devices, +1)
	if h.yielded {
		p.free.cpu -= h.demand.cpu
	}
	s.opened(p)
	if b := p.bundle; b != nil && b.retired && last == 0 {
		s.giveBack(b)
	}
}

// changed notes that the index must list a pool's node anew.
func (s *Scheduler) changed(p *pool) {
	s.version++
	if p.bundle == nil && !p.stale {
		p.stale = true
		s.stale = append(s.stale, p.node)
	}
}

// opened notes that a pool has more to offer, so that the next Step looks at who waits for it.
func (s *Scheduler) opened(p *pool) {
	s.changed(p)
	if !p.freed {
		p.freed = true
		s.freed = append(s.freed, p)
	}
}

// reindex brings the index of free room up to date. Doing it late costs one update a node, however
// many bundles came and went.
func (s *Scheduler) reindex() {
	for _, n := range s.stale {
		n.stale = false
		s.free.remove(&n.inFree)
		if !n.draining && !n.gone {
			s.free.add(&n.inFree, &n.free, len(n.held) == 0)
		}
		for _, sp := range s.splits {
			if d := sp.of[n]; d != nil {
				d.tiers[tierFree].fresh = false
			}
		}
	}
	clear(s.stale)
	s.stale = s.stale[:0]
}

// A horizon says which of a pool's resources count as there for the taking.
type horizon int

const (
	unreserved horizon = iota // what is free and not kept for another request
	unheld                    // what is free
	usable                    // what will be free once others let go, short of draining nodes and bad devices
	installed                 // everything
)

// A view is the cluster as one request sees it at some horizon.
type view struct {
	horizon horizon
	of      *request
	elders  uint64 // at the usable horizon, holdings up to this serial are expected to stay
}

// room returns what p offers in this view. The caller must not change it.
func (v view) room(p *pool) *room {
	switch {
	case v.horizon == unreserved && p.claim != nil:
		return p.free.minus(p.claim.room)
	case v.horizon <= unheld:
		return &p.free
	case v.horizon == installed && v.of.live == 0:
		return &p.total
	}
	r := p.total.clone()
	for _, h := range p.held {
		if h.owner == v.of && !h.retired || h.serial <= v.elders {
			r.add(h.demand, h.devices, -1)
		}
	}
	if v.horizon == usable {
		for i := range r.gpus {
			r.gpus[i].off = p.free.gpus[i].off
		}
	}
	return r
}
