package scheduler

import (
	"cmp"
	"slices"
)

// A cutList counts equal cuts, largest first.
type cutList []cutCount

type cutCount struct {
	cut
	count int
}

func (l *cutList) add(c cut, n int) {
	i, found := slices.BinarySearchFunc(*l, c, func(have cutCount, c cut) int {
		return cmp.Or(cmp.Compare(c.fraction, have.fraction), cmp.Compare(c.bytes, have.bytes))
	})
	if !found {
		*l = slices.Insert(*l, i, cutCount{cut: c})
	}
	if (*l)[i].count += n; (*l)[i].count == 0 {
		*l = slices.Delete(*l, i, i+1)
	}
}

// A cutter searches for a way to lay cuts on the devices of one node or bundle.
type cutter struct {
	gpus      []gpu // those open to cuts, fullest first
	positions []int // of gpus in their room
	whole     []int // positions set aside for whole-device requests, ascending
	cuts      cutList
	chosen    [][]int // for each cut, the position of each piece
	steps     int     // left; negative once the search has given up
}

// newCutter returns nil if there are not enough idle devices for whole.
func newCutter(gpus []gpu, whole int, cuts cutList, steps int) *cutter {
	idle := idlePositions(gpus)
	if len(idle) < whole {
		return nil
	}
	// A larger idle device holds whatever a smaller one does, so giving away the smallest loses no fit.
	slices.SortStableFunc(idle, func(a, b int) int { return cmp.Compare(gpus[a].memory, gpus[b].memory) })
	c := &cutter{whole: idle[:whole], cuts: cuts, chosen: make([][]int, len(cuts)), steps: steps}
	slices.Sort(c.whole)
	for at := range gpus {
		if _, taken := slices.BinarySearch(c.whole, at); !taken && gpus[at].left() > 0 {
			c.positions = append(c.positions, at)
		}
	}
	slices.SortStableFunc(c.positions, func(a, b int) int {
		return cmp.Or(cmp.Compare(gpus[a].leftShare(), gpus[b].leftShare()), cmp.Compare(gpus[a].memory, gpus[b].memory))
	})
	for _, at := range c.positions {
		c.gpus = append(c.gpus, gpus[at])
	}
	return c
}

// countCuts is how many of c the devices hold, with nothing else added.
func countCuts(gpus []gpu, c cut) int {
	n := 0
	for i := range gpus {
		n += int(min(gpus[i].left()/c.cost(&gpus[i]), MaxBundles))
	}
	return n
}

// fit lays rest pieces of cut i on devices from on, and then all later cuts.
func (c *cutter) fit(i, from, rest int) bool {
	if rest == 0 {
		return i+1 == len(c.cuts) || c.fit(i+1, 0, c.cuts[i+1].count)
	}
	piece := c.cuts[i].cut
	if c.steps--; c.steps < 0 || countCuts(c.gpus[from:], piece) < rest || !c.enough(i, rest) {
		return false
	}
	for j := from; j < len(c.gpus) && c.steps >= 0; j++ {
		g := &c.gpus[j]
		twin := func(o gpu) bool { return o.free == g.free && o.memory == g.memory }
		if j > from && twin(c.gpus[j-1]) || slices.ContainsFunc(c.gpus[from:j], twin) {
			continue // its twin has been tried
		}
		cost := piece.cost(g)
		for n := int(min(g.free/cost, int64(rest))); n > 0 && c.steps >= 0; n-- {
			g.free -= int64(n) * cost
			if c.fit(i, j+1, rest-n) {
				c.chosen[i] = append(c.chosen[i], slices.Repeat([]int{c.positions[j]}, n)...)
				return true
			}
			g.free += int64(n) * cost
		}
	}
	return false
}

// enough reports whether the devices could hold rest pieces of cut i and all later cuts, were they
// liquid. A sliver too small for any of them does not count.
func (c *cutter) enough(i, rest int) bool {
	laid := int64(c.cuts[i].count - rest)
	share, bytes := laid*c.cuts[i].fraction, laid*c.cuts[i].bytes
	for j := range c.gpus {
		g := &c.gpus[j]
		if slices.ContainsFunc(c.cuts[i:], func(n cutCount) bool { return n.cost(g) <= g.free }) {
			share += g.leftShare()
			bytes += g.leftBytes()
		}
	}
	for _, n := range c.cuts[i:] {
		share -= n.fraction * int64(n.count)
		bytes -= n.bytes * int64(n.count)
	}
	return share >= 0 && bytes >= 0
}
