package scheduler

import (
	"cmp"
	"slices"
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
	if x := sv.index(); v.horizon != usable && (!x.peak().covers(&sv.each) || sv.shortSum(&x.sum) >= 0) {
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

// fewestNodes is a lower bound on the nodes that p takes, if none has more than peak.
func (p *problem) fewestNodes(peak *gauge) int {
	nodes := 1
	for i := range additive {
		if peak[i] > 0 {
			nodes = max(nodes, int((p.sum[i]+peak[i]-1)/peak[i]))
		}
	}
	return nodes
}

// shortSum returns a dimension in which nodes that have sum between them have too little, or -1.
func (p *problem) shortSum(sum *gauge) int {
	for i := range additive {
		if sum[i] < p.sum[i] {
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
	limit, look := a.bound(), len(a.todo)*cmp.Or(len(domain), len(sv.s.nodes))
	fits := a.greedy()
	switch {
	case exact && !fits:
		return nil
	case exact, fits && look > mixSteps:
		return a
	case !fits && sv.strategy == StrictSpread:
		return sv.start(domain, creator).match()
	case !fits && look > sv.steps:
		sv.gaveUp = true
		return nil
	case !fits:
		a = nil
	}
	if sv.packs() && (a == nil || !anyFit && len(a.bins) > limit) {
		a = sv.bestMix(domain, creator, a, limit)
	}
	if a == nil {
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

// bestMix halves its way to the fewest nodes that mix fits, from least up. It returns best, which may be
// nil, unless it finds better.
func (sv *solver) bestMix(domain []*entry, creator *node, best *attempt, least int) *attempt {
	if best == nil {
		best = sv.start(domain, creator).mix(anyNodes.most)
	}
	// One node fewer comes first, because that usually fails and settles it.
	for nodes := anyNodes.most; best != nil && least < len(best.bins); nodes = (least + len(best.bins)) / 2 {
		nodes = min(nodes, len(best.bins)-1)
		if better := sv.start(domain, creator).mix(nodes); better != nil {
			best = better
		} else {
			least = nodes + 1
		}
	}
	return best
}
