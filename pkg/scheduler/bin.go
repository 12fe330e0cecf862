package scheduler

import (
	"slices"
	"sort"
)

// Search is bounded in steps, so that the same input always gives the same answer.
const (
	totalSteps   = 20_000_000 // for one request in all, most of it for walking large clusters
	searchSteps  = 200_000    // for an exact search for any fit
	improveSteps = 20_000     // for one for a better fit
	cutSteps     = 2_000      // for one over the devices of a node
	mixSteps     = 2_000_000  // for one look at every shape on every node, if a fit is already known
)

// A budget bounds the work on one request.
type budget struct {
	steps  int
	gaveUp bool // some search ended early, so failure proves nothing
}

func (b *budget) spend(steps int) bool {
	b.steps -= steps
	b.gaveUp = b.gaveUp || b.steps < 0
	return b.steps >= 0
}

// A bin is a room with what a search has put in it so far. It records how much, never on which
// devices, so that no early choice of device can shut out a later bundle.
type bin struct {
	node *node
	room *room
	used demand // summed, without cuts
	cuts cutList

	loads []load
	items int  // with the group's bundles that are already there
	lead  bool // a pin, the creator or a placed bundle puts this node first in rank order
}

// A load is a number of one shape's items.
type load struct {
	shape *shape
	count int
}

// gauge sums up the bin's room, from the index where that has it.
func (b *bin) gauge() *gauge {
	switch n := b.node; {
	case n != nil && b.room == &n.total:
		return &n.inTotal.own
	case n != nil && b.room == &n.free && n.inFree.listed && !n.stale:
		return &n.inFree.own
	}
	return new(b.room.gauge())
}

// left is at least what the bin still has, in the additive dimensions.
func (b *bin) left() (g [additive]int64) {
	copy(g[:], b.gauge()[:])
	g[sumCPU] -= b.used.cpu
	g[sumMemory] -= b.used.memory
	g[sumWhole] -= int64(b.used.whole)
	g[sumShare] -= b.amount(GPU)
	g[sumBytes] -= b.amount(GPUMemory)
	return g
}

// add puts count items in the bin, or takes them out if it is negative.
func (b *bin) add(sh *shape, count int) {
	n := int64(count * sh.block)
	b.used.cpu += n * sh.cpu
	b.used.memory += n * sh.memory
	b.used.whole += int(n) * sh.whole
	b.used.custom.add(sh.custom, n)
	if sh.shares() {
		b.cuts.add(sh.cut, int(n))
	}
	b.items += count
	last := len(b.loads) - 1
	if last < 0 || b.loads[last].shape != sh {
		b.loads = append(b.loads, load{sh, count})
	} else if b.loads[last].count += count; b.loads[last].count == 0 {
		b.loads = b.loads[:last]
	}
}

// capacity is how many more of d the bin holds, up to limit.
func (b *bin) capacity(d *demand, limit int, work *budget) int {
	n := limit
	bound := func(left, each int64) {
		if each > 0 && left < int64(n)*each {
			n = int(max(left, 0) / each)
		}
	}
	if d.spare > 0 && b.room.cpu-b.used.cpu < d.spare {
		return 0
	}
	bound(b.room.cpu-b.used.cpu-d.spare, d.cpu)
	bound(b.room.memory-b.used.memory, d.memory)
	for _, c := range d.custom {
		bound(b.room.custom.get(c.name)-b.used.custom.get(c.name), c.amount)
	}
	switch {
	case n == 0 || d.devices() == 0:
		return n
	case d.whole > 0:
		bound(int64(b.room.idleDevices()-b.used.whole), int64(d.whole))
		if len(b.cuts) == 0 {
			return n
		}
	default:
		n = min(n, countCuts(b.room.gpus, d.cut))
		if len(b.cuts) == 0 && b.used.whole == 0 {
			return n
		}
	}
	if n == 0 || b.devicesHold(d, n, work) {
		return n
	}
	return sort.Search(n-1, func(i int) bool { return !b.devicesHold(d, i+1, work) })
}

// devicesHold reports whether the devices hold count more of d, however the contents must be rearranged.
func (b *bin) devicesHold(d *demand, count int, work *budget) bool {
	cuts := b.cuts
	if d.shares() {
		cuts = slices.Clone(cuts)
		cuts.add(d.cut, count)
	}
	weight := 1 + len(b.room.gpus)*len(cuts)/8 // each step looks at every device, for every cut
	steps := min(cutSteps+8*len(b.room.gpus)+len(cuts), work.steps/weight)
	c := newCutter(b.room.gpus, b.used.whole+count*d.whole, cuts, steps)
	if c == nil || !work.spend(len(b.room.gpus)) {
		return false
	}
	if len(cuts) == 1 {
		return countCuts(c.gpus, cuts[0].cut) >= cuts[0].count
	}
	fits := c.fit(0, 0, cuts[0].count)
	work.spend((steps - c.steps) * weight)
	work.gaveUp = work.gaveUp || c.steps < 0
	return fits
}

// capacity is how many of d the room holds, up to limit.
func (r *room) capacity(d *demand, limit int) int {
	empty := bin{room: r}
	return empty.capacity(d, limit, nil) // an empty bin never has to search
}

// amount is how much of a resource the bin's contents take.
func (b *bin) amount(resource string) int64 {
	n := b.used.amount(resource)
	for _, c := range b.cuts {
		piece := demand{cut: c.cut}
		n += int64(c.count) * piece.amount(resource)
	}
	return n
}

// level shares n out over places that have some already and room for some more, so that they end
// as even as they can. The earlier places get what does not divide.
func level(have, room []int, n int) (shares []int, ok bool) {
	shares, extra := floodLevel(have, room, n)
	top := -1
	for i := range shares {
		if shares[i] < room[i] && (top < 0 || have[i]+shares[i] < top) {
			top = have[i] + shares[i]
		}
	}
	for i := range shares {
		if extra > 0 && shares[i] < room[i] && have[i]+shares[i] == top {
			shares[i]++
			extra--
		}
	}
	return shares, extra == 0
}

// floodLevel is level without the remainder, which it returns.
func floodLevel(have, room []int, n int) (shares []int, extra int) {
	shares = make([]int, len(room))
	flood := func(height int) (sum int) {
		for i := range shares {
			shares[i] = min(max(height-have[i], 0), room[i])
			sum += shares[i]
		}
		return sum
	}
	if len(room) == 0 {
		return nil, n
	}
	height := sort.Search(n+slices.Max(have), func(h int) bool { return flood(h+1) > n })
	return shares, n - flood(height)
}
