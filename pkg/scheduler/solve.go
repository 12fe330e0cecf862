package scheduler

import (
	"cmp"
	"slices"
	"strings"
)

// A solver lays one problem on the nodes of one view.
type solver struct {
	*problem
	budget
	s    *Scheduler
	view view
}

// solve returns a bin for each node that r's unplaced bundles or ranks would go on, in rank order.
// When there is no fit, proved says whether that is certain. With anyFit it looks no further than the first.
func (s *Scheduler) solve(r *request, v view, anyFit bool) (bins []*bin, proved bool) {
	s.reindex()
	v.of = r
	sv := &solver{problem: r.problem(), budget: budget{steps: totalSteps}, s: s, view: v}
	if x := sv.index(); v.horizon != usable && (!x.peak().covers(&sv.each) || shortSum(x, sv.problem) >= 0) {
		return nil, true
	}
	var best *attempt
	if sv.within == "" {
		best = sv.best(nil, anyFit)
	} else {
		best = sv.bestDomain(anyFit)
	}
	if best == nil {
		return nil, !sv.gaveUp
	}
	return best.ordered(), true
}

// shortSum returns a dimension in which all nodes together have too little, or -1.
func shortSum(x *index, p *problem) int {
	for i := range additive {
		if x.sum[i] < p.sum[i] {
			return i
		}
	}
	return -1
}

func (sv *solver) index() *index {
	if sv.view.horizon == installed {
		return &sv.s.all
	}
	return &sv.s.free
}

// walk visits the nodes of a domain, or of the cluster if it is nil, that may have what need asks for.
// They come tightest first, but for a reservation nearest to free first.
func (sv *solver) walk(domain []*entry, need *gauge, visit func(*entry) bool) {
	counted := func(e *entry) bool { return sv.spend(1) && visit(e) }
	switch {
	case domain != nil:
		for _, e := range domain {
			if (sv.view.horizon == usable || e.own.covers(need)) && !counted(e) {
				return
			}
		}
	case sv.view.horizon == usable:
		sv.index().root.walkBack(counted)
	default:
		sv.index().root.walk(need, counted)
	}
}

// admits reports whether an item of sh may go on n at all.
func (sv *solver) admits(sh *shape, n *node) bool {
	if n.draining && sv.view.horizon != installed {
		return false
	}
	return sh.admits(n)
}

// capacity is how many more items of sh may go in b, up to limit.
func (sv *solver) capacity(b *bin, sh *shape, limit int) int {
	if sv.strategy == StrictSpread {
		limit = min(limit, 1-b.items)
	}
	if limit <= 0 || !sv.admits(sh, b.node) {
		return 0
	}
	return b.capacity(&sh.demand, limit*sh.block, &sv.budget) / sh.block
}

func (sv *solver) emptyBin(n *node) bin { return bin{node: n, room: sv.view.room(&n.pool)} }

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

// domains splits the nodes by their value of the within label, and keeps those open to the group,
// the one with least left first. It returns false if the anchors rule out every one.
func (sv *solver) domains() ([][]*entry, bool) {
	anchors := sv.anchors()
	for _, n := range anchors {
		if value, ok := n.spec.Labels[sv.within]; !ok || value != anchors[0].spec.Labels[sv.within] {
			return nil, false
		}
	}
	type domain struct {
		value   string
		entries []*entry
		left    gauge
	}
	var all []*domain
	byValue := map[string]*domain{}
	sv.walk(nil, &gauge{}, func(e *entry) bool {
		value, ok := e.node.spec.Labels[sv.within]
		if !ok || len(anchors) > 0 && value != anchors[0].spec.Labels[sv.within] {
			return true
		}
		d := byValue[value]
		if d == nil {
			d = &domain{value: naturalKey(value)}
			byValue[value], all = d, append(all, d)
		}
		d.entries = append(d.entries, e)
		d.left.join(e.own)
		return true
	})
	slices.SortFunc(all, func(a, b *domain) int {
		c := cmp.Or(cmp.Compare(a.left[sumShare], b.left[sumShare]), cmp.Compare(a.left[sumCPU], b.left[sumCPU]))
		if sv.view.horizon == usable {
			c = -c
		}
		return cmp.Or(c, strings.Compare(a.value, b.value))
	})
	domains := make([][]*entry, len(all))
	for i, d := range all {
		domains[i] = d.entries
	}
	return domains, true
}

func (sv *solver) bestDomain(anyFit bool) *attempt {
	domains, _ := sv.domains()
	var best *attempt
	for _, domain := range domains {
		if a := sv.best(domain, anyFit); a != nil && (best == nil || a.beats(best)) {
			if best = a; anyFit {
				break
			}
		}
	}
	return best
}

// best solves within one domain, and puts index 0 on the creator's node if that costs no extra node.
func (sv *solver) best(domain []*entry, anyFit bool) *attempt {
	var home *attempt
	creator := sv.s.nodes[sv.prefer]
	if creator != nil && !anyFit && sv.packs() && sv.first != nil && sv.first.pin == "" &&
		(domain == nil || slices.ContainsFunc(domain, func(e *entry) bool { return e.node == creator })) {
		if home = sv.attempt(domain, creator, false); home != nil && len(home.bins) == 1 {
			return home
		}
	}
	away := sv.attempt(domain, nil, anyFit)
	if home != nil && (away == nil || home.beats(away)) {
		return home
	}
	return away
}

func (p *problem) packs() bool { return p.strategy == Pack || p.strategy == StrictPack }

// attempt finds the best fit that it can: greedily, which is exact for items of one shape, and then by search.
func (sv *solver) attempt(domain []*entry, creator *node, anyFit bool) *attempt {
	a := sv.start(domain, creator)
	if a == nil {
		return nil
	}
	exact := len(a.todo) <= 1 || sv.strategy == StrictPack
	limit := a.bound()
	fits := a.greedy()
	switch {
	case exact && !fits:
		return nil
	case exact:
		return a
	case !fits && sv.strategy == StrictSpread:
		return sv.start(domain, creator).match()
	case !fits:
		if a = sv.start(domain, creator).search(anyNodes, searchSteps); a == nil {
			return nil
		}
	}
	for !anyFit && len(a.bins) != limit {
		goal := nodeRange{len(a.bins) + 1, anyNodes.most}
		if sv.packs() {
			goal = nodeRange{0, len(a.bins) - 1}
		}
		better := sv.start(domain, creator).search(goal, improveSteps)
		if better == nil {
			break
		}
		a = better
	}
	return a
}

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
	for _, h := range sv.placed {
		a.open(h.from.node).items++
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
	nodes, peak := max(len(a.bins), 1), a.s.all.peak()
	if a.view.horizon <= unheld {
		peak = a.s.free.peak()
	}
	for i := range additive {
		if peak[i] > 0 {
			nodes = max(nodes, int((a.sum[i]+peak[i]-1)/peak[i]))
		}
	}
	return nodes
}

func (a *attempt) beats(other *attempt) bool {
	if len(a.bins) != len(other.bins) {
		return len(a.bins) < len(other.bins) == a.packs()
	}
	return a.home && !other.home
}

// ordered returns the bins that gained something, in rank order: the creator's and pinned nodes,
// then those that hold more, then by name.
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
