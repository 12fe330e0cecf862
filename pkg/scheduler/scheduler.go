package scheduler

import (
	"cmp"
	"fmt"
	"slices"
)

// A Scheduler holds the nodes, what is placed on them and what waits.
type Scheduler struct {
	options  Options
	nodes    map[string]*node
	requests map[string]*request
	sorted   []*node
	splits   map[string]*split // by label
	survey   survey

	all   index   // every node, by what it has
	free  index   // nodes that are not draining, by what they have left
	stale []*node // whose place in free is out of date
	freed []*pool // that have more to offer than at the last Step

	queue

	arrivals uint64 // the highest Arrival so far
	serial   uint64 // counts requests and holdings
	version  uint64 // counts changes that could alter a reason
}

// New returns a Scheduler with no nodes.
func New(options Options) *Scheduler {
	for _, span := range []*Time{&options.Overtake, &options.Patience} {
		if *span <= 0 {
			*span = 2 * Second
		}
	}
	s := &Scheduler{options: options, nodes: map[string]*node{}, requests: map[string]*request{}}
	s.cluster = newArena()
	return s
}

// A request is a group or a gang.
type request struct {
	id, name string
	group    *group // one of these two
	gang     *gang

	held []*holding // by bundle or rank; nil where there is none
	live int        // how many of held are not nil

	state    State
	reported State // the last that Step told of
	unplaced *problem
	ticket
}

func (r *request) subject() string {
	switch {
	case r.group != nil:
		return fmt.Sprintf("group %q", r.name)
	case r.gang.Ranks == 1:
		return fmt.Sprintf("actor %q", r.name)
	}
	return fmt.Sprintf("gang %q", r.name)
}

func (r *request) inGroup() bool { return r.gang != nil && r.gang.home != nil }

// problem returns what r still needs from nodes.
func (r *request) problem() *problem {
	switch {
	case r.unplaced != nil:
	case r.group != nil:
		r.unplaced = groupProblem(r)
	default:
		r.unplaced = gangProblem(r.gang)
	}
	return r.unplaced
}

func (s *Scheduler) newRequest(id, name string, priority int, arrival uint64, size int) (*request, error) {
	if id == "" {
		return nil, fmt.Errorf("%.64q needs an ID", name)
	}
	if s.requests[id] != nil {
		return nil, fmt.Errorf("ID %q %w", id, ErrExists)
	}
	r := &request{id: id, name: cmp.Or(name, id), held: make([]*holding, size), state: Waiting}
	r.arena = s.cluster
	r.order = order{priority: priority, arrival: cmp.Or(arrival, s.arrivals+1)}
	return r, nil
}

// accept makes r known, and queues it unless all of it is in place.
func (s *Scheduler) accept(r *request, placed bool) {
	s.serial++
	r.order.serial = s.serial
	s.arrivals = max(s.arrivals, r.order.arrival)
	s.requests[r.id] = r
	if placed {
		r.state, r.reported, r.unplaced = Placed, Placed, nil
	} else {
		s.enqueue(r)
	}
}

// fit finds room for r in a view. When there is none, proved says whether that is certain.
func (s *Scheduler) fit(r *request, v view) (fit []lot, proved bool) {
	if r.inGroup() {
		return newDealer(r, v).lots(), true
	}
	bins, proved := s.solve(r, v, false)
	if bins == nil {
		return nil, proved
	}
	return lots(r.problem(), bins), true
}

// judge returns the state of r, given that it does not fit now.
func (s *Scheduler) judge(r *request) State {
	v := view{horizon: installed}
	if r.inGroup() {
		if !newDealer(r, v).possible() {
			return Infeasible
		}
	} else if bins, proved := s.solve(r, v, true); bins == nil && proved {
		return Infeasible
	}
	return Waiting
}

// vet refuses r if it is infeasible, unless it may wait for nodes.
func (s *Scheduler) vet(r *request, waitForNodes bool) error {
	r.state, r.judged = s.judge(r), r.arena.epoch
	if r.state == Infeasible && (!waitForNodes || r.inGroup()) {
		return &InfeasibleError{Subject: r.subject(), Reason: s.diagnose(r, installed)}
	}
	return nil
}

// place gives r its room now, if there is some that it may take. If not, proved says whether that is certain.
func (s *Scheduler) place(r *request) (placed, proved bool) {
	fit, proved := s.fit(r, r.present())
	var gpus []gpu
	for _, l := range fit {
		if gpus = append(gpus[:0], l.room.gpus...); !seatDevices(gpus, l.seats) {
			return false, false
		}
	}
	for _, l := range fit {
		holdings := make([]holding, len(l.seats))
		for i, seat := range l.seats {
			holdings[i] = holding{owner: r, index: seat.index, from: l.pool, demand: seat.demand, devices: seat.devices}
			s.take(&holdings[i])
		}
	}
	return fit != nil, proved
}

// restore gives r's bundle or rank exactly these devices of p, if p still has room.
func (s *Scheduler) restore(r *request, index int, d *demand, p *pool, devices []int) error {
	h := &holding{owner: r, index: index, from: p, demand: d}
	if len(devices) != d.devices() {
		return fmt.Errorf("it needs %d devices, and its slot has %d", d.devices(), len(devices))
	}
	for _, device := range slices.Sorted(slices.Values(devices)) {
		at, ok := p.position(device)
		if !ok || slices.Contains(h.devices, at) {
			return fmt.Errorf("GPU %d of node %q: %w", device, p.node.spec.Name, ErrNotFound)
		}
		if g := &p.free.gpus[at]; g.free < d.cost(g) {
			return fmt.Errorf("GPU %d of node %q is taken: %w", device, p.node.spec.Name, ErrNoRoom)
		}
		h.devices = append(h.devices, at)
	}
	// CPU is not checked, since debt is a legal state.
	if p.free.capacity(&demand{memory: d.memory, custom: d.custom}, 1) == 0 || d.cpu > p.total.cpu {
		return fmt.Errorf("node %q is too full: %w", p.node.spec.Name, ErrNoRoom)
	}
	h.borrower = d.cpu > p.free.cpu
	s.take(h)
	return nil
}

// undo gives back all that a failed restore took.
func (s *Scheduler) undo(r *request) {
	for _, h := range r.held {
		if h != nil {
			s.giveBack(h)
		}
	}
}

// State returns the state of a group or gang, or zero for an unknown ID.
func (s *Scheduler) State(id string) State {
	if r := s.requests[id]; r != nil {
		return r.state
	}
	return 0
}

// Slots returns where each bundle of a group or rank of a gang is, or nil if none has a place.
func (s *Scheduler) Slots(id string) []Slot {
	if r := s.requests[id]; r != nil && r.live > 0 {
		return r.slots()
	}
	return nil
}

func (r *request) slots() []Slot {
	slots := make([]Slot, len(r.held))
	for i, h := range r.held {
		slots[i] = h.slot()
	}
	return slots
}
