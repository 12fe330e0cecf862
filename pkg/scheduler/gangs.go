package scheduler

import (
	"cmp"
	"errors"
	"fmt"
)

type gang struct {
	Gang // with Ranks and Block at least 1, and no bundle selected twice
	kind *kind
	home *request // its group, if any
}

func (s *Scheduler) newGang(g Gang) (*request, error) {
	g.Ranks, g.Block = cmp.Or(g.Ranks, 1), cmp.Or(g.Block, 1)
	made := &gang{Gang: g}
	if err := s.prepare(made); err != nil {
		return nil, fmt.Errorf("%s: %w", (&request{name: cmp.Or(g.Name, g.ID), gang: made}).subject(), err)
	}
	r, err := s.newRequest(g.ID, g.Name, g.Priority, g.Arrival, g.Ranks)
	if err != nil {
		return nil, err
	}
	r.gang = made
	if home := made.home; home != nil {
		if home.group.inner == nil {
			home.group.inner = newArena()
		}
		r.arena = home.group.inner
	}
	return r, nil
}

// prepare validates g and fills in the rest of it.
func (s *Scheduler) prepare(g *gang) (err error) {
	switch {
	case g.Ranks < 1 || g.Ranks > MaxBundles:
		return fmt.Errorf("%d ranks is outside the limit of 1 to %d", g.Ranks, MaxBundles)
	case g.Block < 1 || g.Ranks%g.Block != 0:
		return fmt.Errorf("%d ranks do not divide into blocks of %d", g.Ranks, g.Block)
	case !g.Strategy.valid():
		return fmt.Errorf("unknown strategy %v", g.Strategy)
	case g.Group == "" && (g.WholeBundle || len(g.Bundles) > 0):
		return errors.New("it asks for bundles, but names no group")
	case g.WholeBundle && !g.IsZero():
		return errors.New("it asks for both resources and a whole bundle: keep one")
	}
	if err := checkAmount(CPU, g.NeedCPU); err != nil {
		return err
	}
	if g.kind, err = newKind(Bundle{Resources: g.Resources, Node: g.Node, Labels: g.Labels}); err != nil {
		return err
	}
	g.kind.spare = int64(max(g.NeedCPU-g.CPU, 0))
	if g.Group == "" {
		return nil
	}
	if g.home, err = s.group(g.Group); err != nil {
		return err
	}
	selected, seen := make([]int, 0, len(g.Bundles)), map[int]bool{}
	for _, i := range g.Bundles {
		if size := len(g.home.held); i < 0 || i >= size {
			return fmt.Errorf("bundle index %d is out of range: %s has bundles 0 to %d", i, g.home.subject(), size-1)
		}
		if !seen[i] {
			selected, seen[i] = append(selected, i), true
		}
	}
	g.Bundles = selected
	return nil
}

// SubmitGang queues a gang for the next Step. Its group may itself be waiting. A gang too big for its
// bundles is an *InfeasibleError, even with WaitForNodes; when that shows only once the group is placed,
// Step reports it Infeasible. On an error nothing is kept.
func (s *Scheduler) SubmitGang(g Gang) error {
	r, err := s.newGang(g)
	if err == nil {
		err = s.vet(r, g.WaitForNodes)
	}
	if err == nil {
		s.accept(r, false)
	}
	return err
}

// TryGang places a gang at once, or fails with ErrNoRoom and keeps nothing. It respects reservations,
// and otherwise passes those who wait. Step does not report it.
func (s *Scheduler) TryGang(g Gang) ([]Slot, error) {
	r, err := s.newGang(g)
	if err != nil {
		return nil, err
	}
	if placed, _ := s.place(r); !placed {
		return nil, ErrNoRoom
	}
	s.accept(r, true)
	return r.slots(), nil
}

// RestoreGang puts back a gang with the slots that it had; a slot with no node is a released rank. With no
// slots it is queued, and never refused as infeasible. Restore ranks that outlive their bundles with no Group.
// CPU may go into debt. On an error nothing is kept.
func (s *Scheduler) RestoreGang(g Gang, slots []Slot) error {
	r, err := s.newGang(g)
	if err != nil {
		return err
	}
	if len(slots) > len(r.held) {
		return fmt.Errorf("%s has %d ranks, and %d slots", r.subject(), len(r.held), len(slots))
	}
	for i, slot := range slots {
		if slot.Node == "" {
			continue
		}
		if err := s.restoreRank(r, i, slot); err != nil {
			s.undo(r)
			return fmt.Errorf("restoring rank %d of %s: %w", i, r.subject(), err)
		}
	}
	if len(slots) == 0 || r.live > 0 {
		s.accept(r, r.live > 0)
	}
	return nil
}

func (s *Scheduler) restoreRank(r *request, rank int, slot Slot) error {
	n, home, d := s.nodes[slot.Node], r.gang.home, &r.gang.kind.demand
	if n == nil {
		return fmt.Errorf("node %q %w", slot.Node, ErrNotFound)
	}
	if home == nil {
		return s.restore(r, rank, d, &n.pool, slot.Devices)
	}
	if slot.Bundle < 0 || slot.Bundle >= len(home.held) || home.held[slot.Bundle] == nil || home.held[slot.Bundle].from.node != n {
		return fmt.Errorf("bundle %d of %s on node %q %w", slot.Bundle, home.subject(), slot.Node, ErrNotFound)
	}
	bundle := home.held[slot.Bundle]
	if r.gang.WholeBundle {
		d = bundle.demand
	}
	return s.restore(r, rank, d, bundle.pool(), slot.Devices)
}

// rank returns what a rank holds, or nil.
func (s *Scheduler) rank(id string, rank int) *holding {
	if r := s.requests[id]; r != nil && r.gang != nil && rank >= 0 && rank < len(r.held) {
		return r.held[rank]
	}
	return nil
}

// Release frees what one rank holds; the gang is forgotten with its last rank. It is safe to repeat.
func (s *Scheduler) Release(id string, rank int) {
	h := s.rank(id, rank)
	if h == nil {
		return
	}
	s.giveBack(h)
	h.owner.held[rank] = nil
	if h.owner.live--; h.owner.live == 0 {
		delete(s.requests, id)
	}
}

// RemoveGang withdraws a waiting gang, or releases every rank of a placed one. It is safe to repeat.
func (s *Scheduler) RemoveGang(id string) {
	r := s.requests[id]
	if r == nil || r.gang == nil {
		return
	}
	s.dequeue(r)
	for rank := range r.held {
		s.Release(id, rank)
	}
	delete(s.requests, id)
}

// Yield gives up a rank's CPU while it is blocked. It is safe to repeat.
func (s *Scheduler) Yield(id string, rank int) {
	if h := s.rank(id, rank); h != nil && !h.yielded {
		h.yielded = true
		h.from.free.cpu += h.demand.cpu
		s.opened(h.from)
	}
}

// Reclaim takes yielded CPU back at once, into debt if others have it by now. It is safe to repeat.
func (s *Scheduler) Reclaim(id string, rank int) {
	if h := s.rank(id, rank); h != nil && h.yielded {
		h.yielded, h.borrower = false, true
		h.from.free.cpu -= h.demand.cpu
		s.changed(h.from)
	}
}
