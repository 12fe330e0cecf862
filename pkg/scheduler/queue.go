package scheduler

import (
	"cmp"
	"slices"
	"strconv"
)

// The queue makes waiting cost nothing. Requests that ask for the same thing form a class, of which only
// the first is ever tried. A class that does not fit is parked on one thing that must change before it can.
type queue struct {
	now     Time
	cluster *arena

	runnable   heap[*request, byRunOrder]
	underPeak  [dimensions]parking // until one node has this much
	underSum   [additive]parking   // until all nodes together have this much
	cooling    parking             // until this time
	timers     heap[*class, byTurnTime]
	reshaped   []*arena // whose classes must all be judged again
	contested  []*arena // where a reservation may be due
	unreported []*request
}

// An arena is a set of requests that compete for the same room: that of the nodes, or of one group's bundles.
type arena struct {
	waiting map[*request]struct{}
	classes map[string]*class
	epoch   uint64 // counts changes to what the arena could hold

	anywhere parking // until anything is freed
	hopeless parking // until the epoch changes

	ready       heap[*class, byTurnOrder] // classes that are owed a reservation
	reservation *reservation
	stuck       int // classes whose last reservation was in vain

	reshaped, contested bool // listed in the queue's field of that name
}

func newArena() *arena {
	return &arena{waiting: map[*request]struct{}{}, classes: map[string]*class{}, epoch: 1}
}

type order struct {
	priority        int
	arrival, serial uint64
}

func (a order) compare(b order) int {
	return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(a.arrival, b.arrival), cmp.Compare(a.serial, b.serial))
}

// A ticket is a request's standing in the queue.
type ticket struct {
	order  order
	arena  *arena
	class  *class // once it has failed to fit
	since  Time   // when it did
	seen   uint64 // the serial at that time
	judged uint64 // the arena's epoch when its state was worked out

	inRunnable, inClass int
}

type class struct {
	key     string
	arena   *arena
	members heap[*request, byClassOrder]
	state   State
	judged  uint64

	parked    *parking // nil while its first member is runnable
	threshold int64
	inParking int
	notBefore Time // freed room does not wake it sooner

	turn
	reasons [2]cachedReason // of the first member, and of the others
}

type parking = heap[*class, byThreshold]

type (
	byRunOrder   struct{}
	byClassOrder struct{}
	byThreshold  struct{}
)

func (byRunOrder) less(a, b *request) bool    { return a.order.compare(b.order) < 0 }
func (byRunOrder) position(r *request) *int   { return &r.inRunnable }
func (byClassOrder) less(a, b *request) bool  { return a.order.compare(b.order) < 0 }
func (byClassOrder) position(r *request) *int { return &r.inClass }
func (byThreshold) less(a, b *class) bool     { return a.threshold < b.threshold }
func (byThreshold) position(c *class) *int    { return &c.inParking }

// Step places what it can, by priority and then arrival. Call it after any other calls that change
// something, and again at wake, which is zero unless something is Waiting. It is cheap when there is
// nothing to do. A group's Change to Placed comes before those of the gangs in it.
func (s *Scheduler) Step(now Time) (changes []Change, wake Time) {
	s.now = now
	s.wakeUpTo(&s.cooling, int64(now))
	s.rouse()
	s.passTime()
	for again := true; again; again = len(s.freed) > 0 {
		for s.rouse(); s.runnable.Len() > 0; s.rouse() {
			r := s.runnable.first()
			s.runnable.remove(r)
			if s.try(r) {
				changes = append(changes, Change{ID: r.id, Gang: r.gang != nil, State: Placed, Slots: r.slots()})
			}
		}
		s.passTime()
		s.reserve()
	}
	slices.SortFunc(s.unreported, func(a, b *request) int { return a.order.compare(b.order) })
	for _, r := range s.unreported {
		if r.reported != r.state {
			r.reported = r.state
			changes = append(changes, Change{ID: r.id, Gang: r.gang != nil, State: r.state})
		}
	}
	s.unreported = nil
	return changes, s.nextWake()
}

func (s *Scheduler) enqueue(r *request) {
	r.arena.waiting[r] = struct{}{}
	s.runnable.add(r)
}

// dequeue takes r out of the queue, if it is there.
func (s *Scheduler) dequeue(r *request) {
	delete(r.arena.waiting, r)
	s.runnable.remove(r)
	c := r.class
	if c == nil {
		return
	}
	first := c.members.first() == r
	c.members.remove(r)
	r.class = nil
	if first {
		s.endTurn(c)
	}
	switch {
	case c.members.Len() == 0:
		s.unpark(c)
		delete(c.arena.classes, c.key)
	case first:
		s.beginTurn(c)
		s.wake(c)
	}
}

// searchPause keeps a request whose search ran out from costing a whole search each time that anything ends.
const searchPause = Second

// try places r, or leaves it parked.
func (s *Scheduler) try(r *request) bool {
	if r.class == nil && len(r.arena.classes) > 0 {
		if c := r.arena.classes[r.key()]; c != nil && c.parked != nil {
			s.join(r, c)
			return false
		}
	}
	if r.live < len(r.held) {
		if placed, proved := s.place(r); !placed {
			if s.wait(r); !proved {
				r.class.notBefore = s.now + searchPause
			}
			return false
		}
	}
	if c := r.class; c != nil {
		s.wake(c)
	}
	s.dequeue(r)
	r.state, r.reported, r.unplaced = Placed, Placed, nil
	if r.group != nil {
		r.group.broken = false
		s.reshape(r.group.inner)
	}
	return true
}

// key is equal for requests that fit or fail together.
func (r *request) key() string {
	key := appendNumbers(make([]byte, 0, 64), r.order.priority)
	switch {
	case r.inGroup():
		g := r.gang
		key = strconv.AppendBool(g.kind.appendKey(key), g.WholeBundle)
		return string(appendNumbers(appendNumbers(key, g.Ranks, g.Block), g.Bundles...))
	case r.live > 0:
		return "#" + r.id // what it already holds makes it like no other
	}
	return string(r.problem().appendKey(strconv.AppendBool(key, r.gang != nil)))
}

// wait parks r, which does not fit now, with its class.
func (s *Scheduler) wait(r *request) {
	if r.class == nil {
		key := r.key()
		c := r.arena.classes[key]
		if c == nil {
			c = &class{key: key, arena: r.arena, state: r.state, judged: r.judged}
			r.arena.classes[key] = c
		}
		s.join(r, c)
	}
	c := r.class
	if c.judged != c.arena.epoch {
		c.judged = c.arena.epoch
		if state := s.judge(r); state != c.state {
			s.endTurn(c)
			c.state = state
			for _, member := range c.members.items {
				member.state = state
			}
			s.unreported = append(s.unreported, c.members.items...)
			s.beginTurn(c)
		}
	}
	s.unpark(c)
	c.parked, c.threshold = s.parkingFor(r)
	c.parked.add(c)
}

func (s *Scheduler) join(r *request, c *class) {
	r.class, r.state, r.since, r.seen = c, c.state, s.now, s.serial
	c.members.add(r)
	if c.members.first() == r {
		s.endTurn(c)
		s.beginTurn(c)
	}
	s.unreported = append(s.unreported, r)
}

// parkingFor finds something that keeps r from fitting.
func (s *Scheduler) parkingFor(r *request) (where *parking, threshold int64) {
	if r.state == Infeasible {
		return &r.arena.hopeless, 0
	}
	if r.inGroup() {
		if g := r.gang; len(g.Bundles) == 1 && g.home.held[g.Bundles[0]] != nil {
			return &g.home.held[g.Bundles[0]].pool().waiters, 0
		}
		return &r.arena.anywhere, 0
	}
	p, v := r.problem(), r.present()
	for _, sh := range p.shapes[:p.pinned] {
		n := s.nodes[sh.pin]
		if n != nil && (n.draining || v.room(&n.pool).capacity(&sh.demand, len(sh.indices)) < len(sh.indices)) {
			return &n.waiters, 0
		}
	}
	for i, need := range p.each {
		if s.free.peak()[i] < need {
			return &s.underPeak[i], need
		}
	}
	if i := p.shortSum(&s.free.sum); i >= 0 {
		return &s.underSum[i], p.sum[i]
	}
	return &r.arena.anywhere, 0
}

func (s *Scheduler) unpark(c *class) {
	if c.parked != nil {
		c.parked.remove(c)
		c.parked = nil
	}
}

func (s *Scheduler) wake(c *class) {
	s.unpark(c)
	s.runnable.add(c.members.first())
}

func (s *Scheduler) wakeAll(p *parking) { s.wakeUpTo(p, 0) }

func (s *Scheduler) wakeUpTo(p *parking, level int64) {
	for p.Len() > 0 && p.first().threshold <= level {
		s.wake(p.first())
	}
}

// reshape notes that what an arena could hold has changed. The arena may be nil.
func (s *Scheduler) reshape(a *arena) {
	if a == nil {
		return
	}
	a.epoch++
	s.version++
	if a != s.cluster {
		s.cancelReservation(a)
	}
	if !a.reshaped && len(a.classes) > 0 {
		a.reshaped = true
		s.reshaped = append(s.reshaped, a)
	}
}

// rouse wakes every class that might fit, after all that has happened since it last ran.
func (s *Scheduler) rouse() {
	for _, a := range s.reshaped {
		a.reshaped = false
		for _, c := range a.classes {
			s.wake(c)
		}
	}
	s.reshaped = nil
	if len(s.freed) == 0 {
		return
	}
	s.reindex()
	nodes := s.freed[:0]
	for _, p := range s.freed {
		p.freed = false
		s.wakeAll(&p.waiters)
		s.noteProgress(p)
		if p.bundle == nil {
			nodes = append(nodes, p)
		} else if a := p.bundle.owner.group.inner; a != nil {
			s.wakeAll(&a.anywhere)
		}
	}
	if len(nodes) > 0 && len(s.cluster.classes) > 0 {
		s.rouseForNodes(nodes)
	}
	clear(s.freed)
	s.freed = s.freed[:0]
}

func (s *Scheduler) rouseForNodes(freed []*pool) {
	for i := range s.underPeak {
		s.wakeUpTo(&s.underPeak[i], s.free.peak()[i])
	}
	for i := range s.underSum {
		s.wakeUpTo(&s.underSum[i], s.free.sum[i])
	}
	var helped []*class
	for _, c := range s.cluster.anywhere.items {
		if slices.ContainsFunc(freed, c.members.first().problem().couldUse) {
			helped = append(helped, c)
		}
	}
	for _, c := range helped {
		if c.notBefore <= s.now {
			s.wake(c)
			continue
		}
		s.unpark(c)
		c.parked, c.threshold = &s.cooling, int64(c.notBefore)
		c.parked.add(c)
	}
}

// couldUse reports whether any one item fits on a node. If none does, room freed there changes nothing.
func (p *problem) couldUse(on *pool) bool {
	return slices.ContainsFunc(p.shapes, func(sh *shape) bool {
		return sh.admits(on.node) && on.free.capacity(&sh.demand, sh.block) == sh.block
	})
}
