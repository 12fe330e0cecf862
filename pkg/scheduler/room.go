package scheduler

import (
	"math"
	"slices"
)

// A gpu counts its share in ten-thousandths of a byte of its memory, so that fractions and
// gpu_memory requests can share it with nothing lost to rounding.
type gpu struct {
	free   int64
	memory int64 // zero if unknown
	index  int
	island int // devices joined by NVLink have the same number; zero for none
	numa   int
	off    bool // unhealthy
}

func (g *gpu) scale() int64 { return max(g.memory, 1) }
func (g *gpu) size() int64  { return g.scale() * int64(One) }
func (g *gpu) idle() bool   { return !g.off && g.free == g.size() }

func (g *gpu) left() int64 {
	if g.off {
		return 0
	}
	return max(g.free, 0)
}

func (g *gpu) leftShare() int64 { return g.left() / g.scale() }

func (g *gpu) leftBytes() int64 { return min(g.left()/int64(One), g.memory) }

// A cut is a part of one device, given either as a fraction or in bytes.
type cut struct{ fraction, bytes int64 }

func (c cut) cost(g *gpu) int64 {
	switch {
	case c.bytes == 0:
		return c.fraction * g.scale()
	case g.memory == 0:
		return math.MaxInt64
	}
	return c.bytes * int64(One)
}

// A tally is an amount of each of a few custom resources.
type tally []named

type named struct {
	name   string
	amount int64
}

func newTally(custom map[string]Amount) tally {
	var t tally
	for _, name := range sortedKeys(custom) {
		if custom[name] != 0 {
			t = append(t, named{name, int64(custom[name])})
		}
	}
	return t
}

func (t tally) get(name string) int64 {
	for _, n := range t {
		if n.name == name {
			return n.amount
		}
	}
	return 0
}

func (t *tally) add(other tally, times int64) {
	for _, o := range other {
		i := slices.IndexFunc(*t, func(n named) bool { return n.name == o.name })
		if i < 0 {
			i, *t = len(*t), append(*t, named{name: o.name})
		}
		(*t)[i].amount += o.amount * times
	}
}

// A demand is Resources in the form that placement works with.
type demand struct {
	cpu, memory int64
	spare       int64 // CPU that must be free beyond what is held
	whole       int   // devices
	cut         cut
	custom      tally
}

func newDemand(r Resources) demand {
	d := demand{cpu: int64(r.CPU), memory: r.Memory, cut: cut{bytes: r.GPUMemory}, custom: newTally(r.Custom)}
	d.whole, d.cut.fraction = int(r.GPU/One), int64(r.GPU%One)
	return d
}

func (d *demand) shares() bool { return d.cut != cut{} }

// devices is how many devices d touches.
func (d *demand) devices() int {
	if d.shares() {
		return 1
	}
	return d.whole
}

// cost is what d takes of each device that it is on.
func (d *demand) cost(g *gpu) int64 {
	if d.whole > 0 {
		return g.size()
	}
	return d.cut.cost(g)
}

func (d *demand) amount(resource string) int64 {
	switch resource {
	case CPU:
		return d.cpu
	case Memory:
		return d.memory
	case GPU:
		return int64(d.whole)*int64(One) + d.cut.fraction
	case GPUMemory:
		return d.cut.bytes
	}
	return d.custom.get(resource)
}

// A room is what a node or a bundle has, or has left. Amounts can be negative, through debt or a reservation.
type room struct {
	cpu, memory int64
	custom      tally
	gpus        []gpu // by ascending index; code refers to a device by its position here
}

func (r *room) clone() *room {
	return &room{cpu: r.cpu, memory: r.memory, custom: slices.Clone(r.custom), gpus: slices.Clone(r.gpus)}
}

// add gives d back to the room, or takes it when sign is -1.
func (r *room) add(d *demand, devices []int, sign int64) {
	r.cpu += sign * d.cpu
	r.memory += sign * d.memory
	r.custom.add(d.custom, sign)
	for _, at := range devices {
		r.gpus[at].free += sign * d.cost(&r.gpus[at])
	}
}

// minus returns what is left of r without other, a room of the same node or bundle.
func (r *room) minus(other *room) *room {
	rest := r.clone()
	rest.cpu -= other.cpu
	rest.memory -= other.memory
	rest.custom.add(other.custom, -1)
	for i := range rest.gpus {
		rest.gpus[i].free -= other.gpus[i].free
	}
	return rest
}

// amounts points at every number in r, in an order shared by all rooms of one node or bundle.
func (r *room) amounts() []*int64 {
	all := []*int64{&r.cpu, &r.memory}
	for i := range r.custom {
		all = append(all, &r.custom[i].amount)
	}
	for i := range r.gpus {
		all = append(all, &r.gpus[i].free)
	}
	return all
}

func (r *room) idleDevices() int {
	n := 0
	for i := range r.gpus {
		if r.gpus[i].idle() {
			n++
		}
	}
	return n
}

func (r *room) amount(resource string) int64 {
	switch resource {
	case CPU:
		return max(r.cpu, 0)
	case Memory:
		return max(r.memory, 0)
	case GPU:
		return r.gauge()[sumShare]
	case GPUMemory:
		return r.gauge()[sumBytes]
	}
	return max(r.custom.get(resource), 0)
}

// A gauge sums up a room, or the least that a room must have. A room can serve a need only if it
// covers it in every dimension, which lets the index skip nodes and the queue leave waiters asleep.
type gauge [dimensions]int64

const (
	// These add up over bundles and over nodes.
	sumCPU = iota
	sumMemory
	sumWhole // idle devices
	sumShare
	sumBytes
	// These do not.
	openDevices // devices with anything left
	maxShare    // on one device
	maxFree     // bytes on one device
	sharedShare // on one device that is already in use
	sharedFree
	dimensions

	additive = openDevices
)

func (r *room) gauge() (g gauge) {
	g[sumCPU], g[sumMemory] = max(r.cpu, 0), max(r.memory, 0)
	for i := range r.gpus {
		d := &r.gpus[i]
		if d.left() == 0 {
			continue
		}
		share, bytes := int64(One), d.memory
		if d.idle() {
			g[sumWhole]++
		} else {
			share, bytes = d.leftShare(), d.leftBytes()
			g[sharedShare], g[sharedFree] = max(g[sharedShare], share), max(g[sharedFree], bytes)
		}
		g[openDevices]++
		g[sumShare] += share
		g[sumBytes] += bytes
		g[maxShare], g[maxFree] = max(g[maxShare], share), max(g[maxFree], bytes)
	}
	return g
}

// gauge is the least that a room must have to hold d count times.
func (d *demand) gauge(count int) (g gauge) {
	n := int64(count)
	if n == 0 {
		return g
	}
	g[sumCPU], g[sumMemory] = n*d.cpu+d.spare, n*d.memory
	g[sumWhole], g[sumShare], g[sumBytes] = n*int64(d.whole), n*d.amount(GPU), n*d.cut.bytes
	g[maxShare], g[maxFree] = d.cut.fraction, d.cut.bytes
	if d.cut.fraction > 0 {
		each := int64(One) / d.cut.fraction
		g[openDevices] = (n + each - 1) / each
	}
	return g
}

func (g *gauge) covers(need *gauge) bool {
	for i, n := range need {
		if g[i] < n {
			return false
		}
	}
	return true
}

// raise makes g cover other.
func (g *gauge) raise(other *gauge) {
	for i, n := range other {
		g[i] = max(g[i], n)
	}
}

// join makes g the need of both g and other in one room.
func (g *gauge) join(other gauge) {
	for i := range additive {
		other[i] += g[i]
	}
	g.raise(&other)
}
