package scheduler

import (
	"cmp"
	"slices"
)

// A seat is one bundle or rank on its way into a pool.
type seat struct {
	index   int
	demand  *demand
	devices []int // positions, once chosen
}

// seatDevices chooses devices for seats, which are in index order, and takes them from gpus.
func seatDevices(gpus []gpu, seats []seat) bool {
	var whole, count int
	for _, s := range seats {
		whole += s.demand.whole
		count += s.demand.devices()
	}
	if count == 0 {
		return true
	}
	positions := make([]int, count)
	for i := range seats {
		n := seats[i].demand.devices()
		seats[i].devices, positions = positions[:n:n], positions[n:]
	}
	if count == whole {
		return seatInOrder(gpus, seats, whole)
	}
	before := slices.Clone(gpus)
	if seatInOrder(gpus, seats, whole) {
		return true
	}
	copy(gpus, before)
	return seatExactly(gpus, seats, whole)
}

// seatInOrder makes the choice that people expect, which can miss a tight fit of mixed shares.
func seatInOrder(gpus []gpu, seats []seat, whole int) bool {
	for start := 0; start < len(seats); {
		d, end := seats[start].demand, start+1
		switch {
		case d.whole > 0 && whole > 0:
			idle := idlePositions(gpus)
			if len(idle) < whole {
				return false
			}
			seatWhole(gpus, seats, closeKnit(gpus, idle, whole))
			whole = 0
		case d.shares():
			for end < len(seats) && seats[end].demand.cut == d.cut {
				end++
			}
			chosen := make([]int, end-start)
			for i := range chosen {
				if chosen[i] = bestShared(gpus, d.cut); chosen[i] < 0 {
					return false
				}
				gpus[chosen[i]].free -= d.cut.cost(&gpus[chosen[i]])
			}
			slices.Sort(chosen)
			for i, at := range chosen {
				seats[start+i].devices[0] = at
			}
		}
		start = end
	}
	return true
}

// seatWhole shares out chosen, which is ascending, among the seats that ask for whole devices.
func seatWhole(gpus []gpu, seats []seat, chosen []int) {
	for _, at := range chosen {
		gpus[at].free = 0
	}
	for _, s := range seats {
		if s.demand.whole > 1 {
			copy(s.devices, closeKnit(gpus, chosen, s.demand.whole))
			chosen = without(chosen, s.devices)
		} else if s.demand.whole == 1 {
			s.devices[0], chosen = chosen[0], chosen[1:]
		}
	}
}

func without(positions, gone []int) []int {
	return slices.DeleteFunc(slices.Clone(positions), func(at int) bool { return slices.Contains(gone, at) })
}

func idlePositions(gpus []gpu) []int {
	idle := make([]int, 0, len(gpus))
	for i := range gpus {
		if gpus[i].idle() {
			idle = append(idle, i)
		}
	}
	return idle
}

// bestShared returns the device that c leaves least of, one already in use if any, or -1.
func bestShared(gpus []gpu, c cut) int {
	best := -1
	var bestLeft int64
	for i := range gpus {
		g := &gpus[i]
		if g.left() < c.cost(g) {
			continue
		}
		left := (g.left() - c.cost(g)) / g.scale()
		if best < 0 || cmp.Or(compareBools(g.idle(), gpus[best].idle()), cmp.Compare(left, bestLeft)) < 0 {
			best, bestLeft = i, left
		}
	}
	return best
}

// closeKnit picks n of the positions: within one NVLink island if it can, else within one NUMA node,
// else from the fewest islands. Of the parts that would do it takes the smallest, to keep large ones whole.
func closeKnit(gpus []gpu, positions []int, n int) []int {
	first := &gpus[positions[0]]
	if len(positions) == n || !slices.ContainsFunc(positions, func(at int) bool {
		return gpus[at].island != first.island || gpus[at].numa != first.numa
	}) {
		return positions[:n]
	}
	islands := partition(positions, func(at int) int {
		if gpus[at].island == 0 {
			return -1 - at // an island of one
		}
		return gpus[at].island
	})
	numa := partition(positions, func(at int) int { return gpus[at].numa })
	levels := [][][]int{islands, numa}
	if len(islands) == 1 || len(islands) == len(positions) {
		levels = levels[1:] // the links do not tell these devices apart
	}
	for _, parts := range levels {
		if i := slices.IndexFunc(parts, func(part []int) bool { return len(part) >= n }); i >= 0 && len(parts) > 1 {
			return closeKnit(gpus, parts[i], n)
		}
	}
	parts := levels[0]
	if len(parts) == 1 {
		return positions[:n]
	}
	largest := slices.MaxFunc(parts, func(a, b []int) int { return len(a) - len(b) })
	chosen := slices.Concat(largest, closeKnit(gpus, without(positions, largest), n-len(largest)))
	slices.Sort(chosen)
	return chosen
}

// partition groups positions by key, smallest part first and then lowest position first.
func partition(positions []int, key func(int) int) [][]int {
	var parts [][]int
	part := map[int]int{}
	for _, at := range positions {
		i, ok := part[key(at)]
		if !ok {
			i, part[key(at)], parts = len(parts), len(parts), append(parts, nil)
		}
		parts[i] = append(parts[i], at)
	}
	slices.SortStableFunc(parts, func(a, b []int) int { return len(a) - len(b) })
	return parts
}

// seatExactly follows the search that proved the seats to fit.
func seatExactly(gpus []gpu, seats []seat, whole int) bool {
	var cuts cutList
	for _, s := range seats {
		if s.demand.shares() {
			cuts.add(s.demand.cut, 1)
		}
	}
	c := newCutter(gpus, whole, cuts, searchSteps)
	if c == nil || !c.fit(0, 0, cuts[0].count) {
		return false
	}
	seatWhole(gpus, seats, c.whole)
	for i, n := range cuts {
		slices.Sort(c.chosen[i])
		for _, s := range seats {
			if s.demand.cut == n.cut {
				at := c.chosen[i][0]
				s.devices[0], c.chosen[i] = at, c.chosen[i][1:]
				gpus[at].free -= n.cost(&gpus[at])
			}
		}
	}
	return true
}
