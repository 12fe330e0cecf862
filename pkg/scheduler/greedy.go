package scheduler

import (
	"cmp"
	"slices"
)

// greedy places the rest without ever going back, and reports whether all of it fitted.
func (a *attempt) greedy() bool {
	if !a.packs() {
		return a.spread()
	}
	for _, b := range a.bins {
		a.fill(b)
	}
	if a.strategy == StrictPack {
		return len(a.todo) == 0 || len(a.bins) == 0 && a.finishOnOneNode()
	}
	if len(a.todo) > manyShapes {
		a.fillInTurn()
	}
	for len(a.todo) > 0 && !a.finishOnOneNode() {
		if !a.fillRoomiest(a.todo[0]) {
			return false
		}
	}
	return true
}

// fill puts in b all that it takes, hardest first.
func (a *attempt) fill(b *bin) {
	for _, sh := range a.todo {
		a.put(b, sh, a.capacity(b, sh, a.rest[sh.id]))
	}
	a.prune()
}

// manyShapes is more than are worth a choice of node each, which takes a walk over the cluster.
const manyShapes = 64

// fillInTurn fills the nodes that take most of the hardest shape, one by one, until few shapes are left.
func (a *attempt) fillInTurn() {
	var nodes []*node
	takes, limit := map[*node]int{}, a.itemsLeft()
	a.walk(a.domain, &gauge{}, func(e *entry) bool {
		if n := a.unusedCapacity(e.node, a.todo[0], limit); n > 0 {
			nodes, takes[e.node] = append(nodes, e.node), n
		}
		return true
	})
	slices.SortStableFunc(nodes, func(x, y *node) int { return cmp.Compare(takes[y], takes[x]) })

	// Most shapes do not fit what is left of a node. A compact list of their sizes tells so at a glance.
	type sized struct {
		size [additive]int64
		*shape
	}
	todo := make([]sized, len(a.todo))
	for i, sh := range a.todo {
		need := sh.need(1)
		todo[i] = sized{[additive]int64(need[:additive]), sh}
	}
	for _, n := range nodes {
		if len(todo) <= manyShapes || a.steps < 0 {
			break
		}
		b := new(a.emptyBin(n))
		left, done := b.left(), 0
		missed := left // bounds the shares worth trying, since a miss on the devices takes a search
		for i := range todo {
			if t := &todo[i]; covered(&t.size, &left) && t.admits(n) {
				a.put(b, t.shape, a.capacity(b, t.shape, a.rest[t.id]))
				if a.rest[t.id] > 0 && t.cut.fraction > 0 {
					missed[sumShare] = t.cut.fraction * 3 / 4
				} else if a.rest[t.id] > 0 && t.cut.bytes > 0 {
					missed[sumBytes] = t.cut.bytes * 3 / 4
				}
				left = b.left()
				left[sumShare], left[sumBytes] = min(left[sumShare], missed[sumShare]), min(left[sumBytes], missed[sumBytes])
				if a.rest[t.id] == 0 {
					copy(todo[done+1:], todo[done:i]) // What is placed is mostly at the front, so little moves.
					done++
				}
			}
		}
		if todo = todo[done:]; b.items > 0 {
			a.byNode[n], a.bins = b, append(a.bins, b)
		}
	}
	a.prune()
}

func covered(size, left *[additive]int64) bool {
	return size[sumWhole] <= left[sumWhole] && size[sumShare] <= left[sumShare] && size[sumCPU] <= left[sumCPU] &&
		size[sumMemory] <= left[sumMemory] && size[sumBytes] <= left[sumBytes]
}

// finishOnOneNode puts the rest on the tightest unused node that takes it all, if there is one.
func (a *attempt) finishOnOneNode() bool {
	var need gauge
	for _, sh := range a.todo {
		if need.join(sh.need(a.rest[sh.id])); !a.s.all.peak().covers(&need) {
			return false
		}
	}
	var found *node
	if need[sumWhole] == 0 && need[maxShare]+need[maxFree] > 0 && a.view.horizon <= unheld {
		// Shares go first to any node where they break into no idle device.
		shared := need
		shared[sharedShare], shared[sharedFree] = need[maxShare], need[maxFree]
		found = a.firstToTakeAll(&shared, true)
	}
	if found == nil {
		found = a.firstToTakeAll(&need, false)
	}
	if found == nil {
		return false
	}
	b := a.open(found)
	for _, sh := range a.todo {
		a.put(b, sh, a.rest[sh.id])
	}
	a.todo = nil
	return true
}

func (a *attempt) firstToTakeAll(need *gauge, spareIdle bool) (found *node) {
	a.walk(a.domain, need, func(e *entry) bool {
		if a.byNode[e.node] != nil {
			return true
		}
		b := a.emptyBin(e.node)
		if spareIdle {
			b.used.whole = b.room.idleDevices()
		}
		for i, sh := range a.todo {
			if a.capacity(&b, sh, a.rest[sh.id]) < a.rest[sh.id] {
				return true
			}
			if i < len(a.todo)-1 {
				b.add(sh, a.rest[sh.id])
			}
		}
		found = e.node
		return false
	})
	return found
}

// unusedCapacity is how many items of sh a node takes, or zero if the attempt already uses it.
func (a *attempt) unusedCapacity(n *node, sh *shape, limit int) int {
	if a.byNode[n] != nil {
		return 0
	}
	b := a.emptyBin(n)
	return a.capacity(&b, sh, limit)
}

// fillRoomiest fills the nodes that take most of sh, stopping when one more might take all the rest.
func (a *attempt) fillRoomiest(sh *shape) (progress bool) {
	most, limit, need := 0, a.itemsLeft(), sh.need(1)
	a.walk(a.domain, &need, func(e *entry) bool {
		if n := a.unusedCapacity(e.node, sh, limit); n > most {
			most, need = n, sh.need(n+1)
		}
		return most < limit
	})
	if most == 0 {
		return false
	}
	need = sh.need(most)
	a.walk(a.domain, &need, func(e *entry) bool {
		if a.unusedCapacity(e.node, sh, most) < most {
			return true
		}
		a.fill(a.open(e.node))
		progress = true
		return a.rest[sh.id] > most
	})
	return progress
}

// spread gives items a node each while there are nodes, and levels the rest over those nodes.
func (a *attempt) spread() bool {
	if a.view.of.gang != nil && a.strategy == Spread && a.itemsLeft() == 1 && a.view.horizon <= unheld {
		return a.leastBusy(a.todo[0])
	}
	for _, sh := range a.todo {
		if len(a.bins) == len(a.s.nodes) {
			break
		}
		need := sh.need(1)
		a.walk(a.domain, &need, func(e *entry) bool {
			if a.unusedCapacity(e.node, sh, 1) > 0 {
				a.put(a.open(e.node), sh, 1)
			}
			return a.rest[sh.id] > 0
		})
	}
	a.prune()
	return a.levelOver(a.bins)
}

// levelOver gives each of bins a like share of every shape.
func (a *attempt) levelOver(bins []*bin) bool {
	have, room := make([]int, len(bins)), make([]int, len(bins))
	for _, sh := range a.todo {
		if a.rest[sh.id] == 1 { // levelling one item needs no more than the emptiest bin that takes it
			var best *bin
			for _, b := range bins {
				if (best == nil || b.items < best.items) && a.capacity(b, sh, 1) > 0 {
					best = b
				}
			}
			if best == nil || !a.spend(len(bins)/16) {
				return false
			}
			a.put(best, sh, 1)
			continue
		}
		for i, b := range bins {
			have[i], room[i] = b.items, a.capacity(b, sh, a.rest[sh.id])
		}
		shares, ok := level(have, room, a.rest[sh.id])
		if !ok || !a.spend(len(bins)) {
			return false
		}
		for i, b := range bins {
			a.put(b, sh, shares[i])
		}
	}
	return true
}

// mix completes the attempt by levelling over the roomiest nodes, this many in all, or returns nil. It
// finds the fits that need some of each shape on every node, which filling with one shape at a time misses.
func (a *attempt) mix(nodes int) *attempt {
	if a == nil {
		return nil
	}
	x := &search{attempt: a, goal: nodeRange{0, nodes}}
	x.gather()
	slices.Reverse(x.candidates[len(a.bins):])
	bins := x.candidates[:min(max(nodes, len(a.bins)), len(x.candidates))]
	if !a.levelOver(bins) {
		return nil
	}
	a.bins = slices.DeleteFunc(bins, func(b *bin) bool { return b.items == 0 })
	return a
}

// leastBusy spreads lone actors, which have no other ranks to keep away from, among each other.
func (a *attempt) leastBusy(sh *shape) bool {
	var best *node
	need := sh.need(1)
	a.walk(a.domain, &need, func(e *entry) bool {
		if (best == nil || len(e.node.held) < len(best.held)) && a.unusedCapacity(e.node, sh, 1) > 0 {
			best = e.node
		}
		return best == nil || len(best.held) > 0
	})
	if best != nil {
		a.put(a.open(best), sh, 1)
	}
	return best != nil
}
