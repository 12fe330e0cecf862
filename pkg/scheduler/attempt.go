package scheduler

import (
	"cmp"
	"slices"
	"strings"
)

// An attempt is a placement under construction.
type attempt struct {
	*solver
	domain []*entry
	home   bool // index 0 is on the creator's node
	bins   []*bin
	byNode map[*node]*bin
	rest   []int    // by shape, the items still to place
	todo   []*shape // those with some rest, hardest first
}

// start returns an attempt with all that has no choice in place, or nil if that does not fit.
func (sv *solver) start(domain []*entry, creator *node) *attempt {
	a := &attempt{solver: sv, domain: domain, home: creator != nil, byNode: map[*node]*bin{}, rest: make([]int, len(sv.shapes))}
	for _, sh := range sv.shapes {
		a.rest[sh.id] = sh.items()
	}
	fix := func(sh *shape, n *node, items int) bool {
		if n == nil {
			return false
		}
		b := a.open(n)
		b.lead = true
		if a.capacity(b, sh, items) < items {
			return false
		}
		a.put(b, sh, items)
		return true
	}
	for _, h := range slices.Backward(sv.placed) { // so that a group grows from where its last bundle is
		b := a.open(h.from.node)
		b.items, b.lead = b.items+1, sv.packs()
	}
	if creator != nil && !fix(sv.first, creator, 1) {
		return nil
	}
	for _, sh := range sv.shapes[:sv.pinned] {
		if !fix(sh, sv.s.nodes[sh.pin], sh.items()) {
			return nil
		}
	}
	if sv.strategy == StrictPack && len(a.bins) > 1 {
		return nil
	}
	a.todo = slices.Clone(sv.shapes)
	a.prune()
	return a
}

func (a *attempt) open(n *node) *bin {
	b := a.byNode[n]
	if b == nil {
		b = new(a.emptyBin(n))
		a.byNode[n], a.bins = b, append(a.bins, b)
	}
	return b
}

func (a *attempt) put(b *bin, sh *shape, items int) {
	if items != 0 {
		b.add(sh, items)
		a.rest[sh.id] -= items
	}
}

// prune drops finished shapes from todo.
func (a *attempt) prune() {
	a.todo = slices.DeleteFunc(a.todo, func(sh *shape) bool { return a.rest[sh.id] == 0 })
}

func (a *attempt) itemsLeft() int {
	n := 0
	for _, sh := range a.todo {
		n += a.rest[sh.id]
	}
	return n
}

// bound is a number of nodes that no placement can improve on.
func (a *attempt) bound() int {
	if !a.packs() {
		return len(a.bins) + a.itemsLeft()
	}
	x := &a.s.all
	if a.view.horizon <= unheld {
		x = &a.s.free
	}
	return max(len(a.bins), a.fewestNodes(x.peak()))
}

func (a *attempt) beats(other *attempt) bool {
	if len(a.bins) != len(other.bins) {
		return len(a.bins) < len(other.bins) == a.packs()
	}
	return a.home && !other.home
}

// ordered returns the bins that gained something, in rank order: the creator's, the group's own
// and pinned nodes, then those that hold more, then by name.
func (a *attempt) ordered() []*bin {
	bins := slices.DeleteFunc(a.bins, func(b *bin) bool { return len(b.loads) == 0 })
	slices.SortStableFunc(bins, func(x, y *bin) int {
		if x.lead || y.lead {
			return compareBools(!x.lead, !y.lead)
		}
		return cmp.Or(cmp.Compare(y.items, x.items), strings.Compare(x.node.sortKey, y.node.sortKey))
	})
	if a.home {
		i := slices.Index(bins, a.byNode[a.s.nodes[a.prefer]])
		bins[0], bins[i] = bins[i], bins[0]
	}
	return bins
}

// A lot is the seats that one pool gets, in index order.
type lot struct {
	pool  *pool
	room  *room // as the view has it
	seats []seat
}

// lots deals each shape's indices over bins, in order.
func lots(p *problem, bins []*bin) []lot {
	dealt, total := make([]int, len(p.shapes)), 0
	for _, sh := range p.shapes {
		total += len(sh.indices)
	}
	seats, all := make([]seat, 0, total), make([]lot, len(bins))
	for i, b := range bins {
		start := len(seats)
		for _, l := range b.loads {
			sh := l.shape
			for _, index := range sh.indices[dealt[sh.id]:][:l.count*sh.block] {
				seats = append(seats, seat{index: index, demand: &sh.demand})
			}
			dealt[sh.id] += l.count * sh.block
		}
		all[i] = lot{&b.node.pool, b.room, seats[start:]}
		slices.SortFunc(all[i].seats, func(a, b seat) int { return a.index - b.index })
	}
	return all
}
