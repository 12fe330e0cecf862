package scheduler

import (
	"cmp"
	"slices"
)

// A reservation keeps particular room for a waiting class as that room comes free, so that a large
// request is not starved by a stream of small ones. An arena has one at a time.
//
// Keeping room can deadlock a job that holds some of it and needs a little more in order to finish.
// So a reservation lapses when it has gained nothing for a while, and all who wait get their chance.
// The next one has twice the patience, and so in the end outlasts the work that overtakes it. If only
// older work is in the way, patience stops growing early, since more would idle the cluster for
// nothing: the class rests, and then looks for room that avoids that work.
type reservation struct {
	class  *class
	claims []*claim
}

// A claim is a reservation's part of one pool.
type claim struct {
	arena  *arena
	pool   *pool
	room   *room // what is kept
	gained *room // the most of it that has been free
}

// A turn is a class's standing for reservations. It starts afresh with each new first member.
type turn struct {
	first    order
	at       Time // when it is owed a reservation, or when the one it has lapses
	patience Time
	lapsed   bool
	stuck    bool
	seen     uint64 // holdings with a higher serial overtook it, and have not yet been blamed for a lapse
	elders   uint64 // holdings up to this serial have outlasted a reservation

	inTimers, inReady int
}

type (
	byTurnTime  struct{}
	byTurnOrder struct{}
)

func (byTurnTime) less(a, b *class) bool {
	return cmp.Or(cmp.Compare(a.at, b.at), a.first.compare(b.first)) < 0
}
func (byTurnTime) position(c *class) *int  { return &c.inTimers }
func (byTurnOrder) less(a, b *class) bool  { return a.first.compare(b.first) < 0 }
func (byTurnOrder) position(c *class) *int { return &c.inReady }

const (
	// reserveTries bounds the classes that one Step searches a reservation for, in an arena.
	reserveTries = 16
	// reserveAgain is how soon the next Step is wanted if that was not enough.
	reserveAgain = Second / 100
	// idlePatience is how many times over patience may grow when nothing has overtaken the class.
	idlePatience = 4
	// maxPatience, some ten days, keeps the arithmetic on time from overflowing.
	maxPatience = Second << 20
)

// present is the view in which r may be placed now.
func (r *request) present() view {
	res := r.arena.reservation
	if res == nil || res.class.members.first() == r || r.order.priority > res.class.first.priority {
		return view{horizon: unheld, of: r}
	}
	return view{horizon: unreserved, of: r}
}

func (c *class) reserving() bool { return c.arena.reservation != nil && c.arena.reservation.class == c }

func (s *Scheduler) beginTurn(c *class) {
	first := c.members.first()
	c.turn = turn{first: first.order, patience: s.options.Patience, seen: first.seen}
	if c.state == Waiting {
		s.setTimer(c, first.since+s.options.Overtake)
	}
}

func (s *Scheduler) endTurn(c *class) {
	if c.reserving() {
		s.endReservation(c.arena)
	}
	s.timers.remove(c)
	c.arena.ready.remove(c)
	c.setStuck(false)
}

func (c *class) setStuck(stuck bool) {
	c.arena.stuck += compareBools(stuck, c.stuck)
	c.stuck = stuck
}

func (s *Scheduler) setTimer(c *class, at Time) {
	s.timers.remove(c)
	c.at = at
	s.timers.add(c)
}

// passTime lapses reservations that have run out of patience, and readies classes that have waited long enough.
func (s *Scheduler) passTime() {
	for s.timers.Len() > 0 && s.timers.first().at <= s.now {
		if c := s.timers.first(); c.reserving() {
			s.lapse(c)
		} else {
			s.timers.remove(c)
			c.arena.ready.add(c)
			s.contest(c.arena)
		}
	}
}

func (s *Scheduler) nextWake() (wake Time) {
	if s.timers.Len() > 0 {
		wake = s.timers.first().at
	}
	by := func(t Time) { wake = min(cmp.Or(wake, t), t) }
	if s.cooling.Len() > 0 {
		by(Time(s.cooling.first().threshold))
	}
	if len(s.contested) > 0 {
		by(s.now + reserveAgain)
	}
	return wake
}

func (s *Scheduler) contest(a *arena) {
	if !a.contested {
		a.contested = true
		s.contested = append(s.contested, a)
	}
}

// reserve gives each arena's reservation to the first class that is owed one.
func (s *Scheduler) reserve() {
	contested := s.contested
	s.contested = nil
	for _, a := range contested {
		for tries := 0; a.due() && tries < reserveTries; tries++ {
			c := a.ready.first()
			a.ready.remove(c)
			if !s.reserveFor(c) {
				s.rest(c)
			}
		}
		if a.contested = a.due(); a.contested {
			s.contested = append(s.contested, a)
		}
	}
}

// due reports whether the first ready class should have the reservation. Higher priority takes it from
// its holder only on a first turn, or one that can never be met would keep breaking the others'.
func (a *arena) due() bool {
	if a.ready.Len() == 0 {
		return false
	}
	c := a.ready.first()
	return a.reservation == nil || !c.lapsed && c.first.priority > a.reservation.class.first.priority
}

func (s *Scheduler) reserveFor(c *class) bool {
	r := c.members.first()
	fit, _ := s.fit(r, view{horizon: usable, elders: c.elders})
	if fit == nil && c.elders > 0 {
		fit, _ = s.fit(r, view{horizon: usable})
	}
	claims := make([]*claim, len(fit))
	for i, l := range fit {
		if claims[i] = newClaim(c.arena, l); claims[i] == nil {
			return false
		}
	}
	if fit == nil {
		return false
	}
	s.cancelReservation(c.arena)
	for _, claim := range claims {
		claim.pool.claim = claim
		claim.advance()
	}
	c.arena.reservation = &reservation{c, claims}
	s.version++
	s.setTimer(c, s.now+c.patience)
	return true
}

// newClaim keeps what a lot needs, on the devices that are nearest to free.
func newClaim(a *arena, l lot) *claim {
	positions := sequence(len(l.room.gpus))
	slices.SortStableFunc(positions, func(i, j int) int {
		return cmp.Compare(l.pool.free.gpus[j].leftShare(), l.pool.free.gpus[i].leftShare())
	})
	gpus := make([]gpu, len(positions))
	for i, at := range positions {
		gpus[i] = l.room.gpus[at]
		gpus[i].island, gpus[i].numa = 0, 0
	}
	if !seatDevices(gpus, l.seats) {
		return nil
	}
	nothing := l.room.minus(l.room)
	c := &claim{arena: a, pool: l.pool, room: nothing.clone(), gained: nothing}
	var spare int64
	for _, seat := range l.seats {
		for i, at := range seat.devices {
			seat.devices[i] = positions[at]
		}
		c.room.add(seat.demand, seat.devices, +1)
		spare = max(spare, seat.demand.spare)
	}
	c.room.cpu += spare
	return c
}

// advance reports whether more of the claim is free than ever before.
func (c *claim) advance() (progress bool) {
	kept, have := c.room.amounts(), c.pool.free.amounts()
	for i, gained := range c.gained.amounts() {
		if now := min(*have[i], *kept[i]); now > *gained {
			*gained, progress = now, true
		}
	}
	return progress
}

func (s *Scheduler) noteProgress(p *pool) {
	if p.claim != nil && p.claim.advance() {
		c := p.claim.arena.reservation.class
		s.setTimer(c, s.now+c.patience)
	}
}

func (s *Scheduler) endReservation(a *arena) {
	for _, claim := range a.reservation.claims {
		claim.pool.claim = nil
		s.opened(claim.pool)
	}
	a.reservation = nil
	s.contest(a)
}

// cancelReservation ends an arena's reservation, if any, through no fault of its class, which is owed another.
func (s *Scheduler) cancelReservation(a *arena) {
	if res := a.reservation; res != nil {
		s.endReservation(a)
		s.timers.remove(res.class)
		a.ready.add(res.class)
	}
}

func (s *Scheduler) lapse(c *class) {
	blocker := c.arena.reservation.newestBlocker()
	s.endReservation(c.arena)
	if blocker <= c.seen {
		c.elders = max(c.elders, blocker)
		c.patience = max(c.patience, min(2*c.patience, idlePatience*s.options.Patience))
		s.rest(c)
		return
	}
	c.lapsed, c.seen, c.patience = true, blocker, min(2*c.patience, maxPatience)
	c.setStuck(false)
	s.setTimer(c, s.now+s.options.Overtake)
}

// newestBlocker returns the highest serial of the holdings in a reservation's way.
func (res *reservation) newestBlocker() (serial uint64) {
	for _, claim := range res.claims {
		lack := claim.pool.free.minus(claim.room)
		for _, h := range claim.pool.held {
			if h.owner != res.class.members.first() && h.causes(lack) {
				serial = max(serial, h.serial)
			}
		}
	}
	return serial
}

// causes reports whether h holds something that is negative in lack.
func (h *holding) causes(lack *room) bool {
	d := h.demand
	return d.cpu > 0 && lack.cpu < 0 && !h.yielded || d.memory > 0 && lack.memory < 0 ||
		slices.ContainsFunc(d.custom, func(c named) bool { return lack.custom.get(c.name) < 0 }) ||
		slices.ContainsFunc(h.devices, func(at int) bool { return lack.gpus[at].free < 0 })
}

// rest puts off a class whose turn was in vain. The more such classes there are, the longer each
// rests, so that together they never take up all the turns.
func (s *Scheduler) rest(c *class) {
	c.lapsed = true
	c.setStuck(true)
	turns := min(Time(c.arena.stuck-1), max(maxPatience/c.patience, 1))
	s.setTimer(c, s.now+s.options.Overtake+turns*c.patience)
}
