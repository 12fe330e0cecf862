package scheduler

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
)

type group struct {
	Group          // without Bundles
	kinds  []*kind // by bundle
	inner  *arena  // where gangs wait for its bundles; made on first use
	broken bool    // it lost bundles or grew, and so may be part placed
}

func (b *Bundle) equal(o *Bundle) bool {
	return b.CPU == o.CPU && b.GPU == o.GPU && b.Memory == o.Memory && b.GPUMemory == o.GPUMemory &&
		b.Node == o.Node && maps.Equal(b.Custom, o.Custom) && maps.Equal(b.Labels, o.Labels)
}

func (s *Scheduler) newGroup(g Group) (*request, error) {
	if len(g.Name) > MaxName {
		return nil, checkName("a group", g.Name)
	}
	kinds, err := appendKinds(nil, g.Bundles)
	switch {
	case err != nil:
	case len(kinds) == 0:
		err = errors.New("it has no bundles: give at least one")
	case !g.Strategy.valid():
		err = fmt.Errorf("unknown strategy %v", g.Strategy)
	case g.Within != "":
		err = checkName("a label", g.Within)
	}
	if err != nil {
		return nil, fmt.Errorf("group %q: %w", cmp.Or(g.Name, g.ID), err)
	}
	r, err := s.newRequest(g.ID, g.Name, g.Priority, g.Arrival, len(kinds))
	if err != nil {
		return nil, err
	}
	g.Bundles = nil
	r.group = &group{Group: g, kinds: kinds}
	return r, nil
}

func (s *Scheduler) group(id string) (*request, error) {
	if r := s.requests[id]; r != nil && r.group != nil {
		return r, nil
	}
	return nil, fmt.Errorf("group %q %w", id, ErrNotFound)
}

// SubmitGroup queues a group for the next Step. On an error, such as an *InfeasibleError, nothing is kept.
func (s *Scheduler) SubmitGroup(g Group) error {
	r, err := s.newGroup(g)
	if err == nil {
		err = s.vet(r, g.WaitForNodes)
	}
	if err == nil {
		s.accept(r, false)
	}
	return err
}

// RestoreGroup puts back a group with the slots that it had, after its nodes and before its gangs. Bundles with
// no slot, or one with no node, are queued, and are never refused as infeasible. CPU may go into debt.
// On an error nothing is kept.
func (s *Scheduler) RestoreGroup(g Group, slots []Slot) error {
	r, err := s.newGroup(g)
	if err != nil {
		return err
	}
	if len(slots) > len(r.held) {
		return fmt.Errorf("%s has %d bundles, and %d slots", r.subject(), len(r.held), len(slots))
	}
	for i, slot := range slots {
		if slot.Node == "" {
			continue
		}
		if n := s.nodes[slot.Node]; n == nil {
			err = fmt.Errorf("node %q %w", slot.Node, ErrNotFound)
		} else {
			err = s.restore(r, i, &r.group.kinds[i].demand, &n.pool, slot.Devices)
		}
		if err != nil {
			s.undo(r)
			return fmt.Errorf("restoring bundle %d of %s: %w", i, r.subject(), err)
		}
	}
	r.group.broken = r.live < len(r.held)
	s.accept(r, !r.group.broken)
	return nil
}

// RemoveGroup forgets a group. A bundle stays out of use until the last rank in it, which the Loss
// lists, is released. An unknown ID loses nothing.
func (s *Scheduler) RemoveGroup(id string) Loss {
	r, err := s.group(id)
	if err != nil {
		return Loss{}
	}
	s.dequeue(r)
	delete(s.requests, id)
	return s.truncate(r, 0)
}

// Grow adds bundles at the end of a group, which is Waiting until a Step places them all. The others stay.
// On an error, such as an *InfeasibleError, the group is as it was.
func (s *Scheduler) Grow(id string, bundles []Bundle) error {
	r, err := s.group(id)
	if err != nil || len(bundles) == 0 {
		return err
	}
	kinds, err := appendKinds(slices.Clip(r.group.kinds), bundles)
	if err != nil {
		return fmt.Errorf("%s: %w", r.subject(), err)
	}
	before, beforeKinds := *r, r.group.kinds
	r.group.kinds, r.unplaced = kinds, nil
	r.held = slices.Concat(r.held, make([]*holding, len(bundles)))
	if err := s.vet(r, r.group.WaitForNodes); err != nil {
		*r, r.group.kinds = before, beforeKinds
		return err
	}
	s.regroup(r)
	return nil
}

// Shrink keeps only the first size bundles of a group. The others go as in RemoveGroup. If only
// placed bundles remain of a waiting group, the next Step reports it Placed.
func (s *Scheduler) Shrink(id string, size int) (Loss, error) {
	r, err := s.group(id)
	switch {
	case err != nil || size == len(r.held):
		return Loss{}, err
	case size < 1 || size > len(r.held):
		return Loss{}, fmt.Errorf("%s cannot shrink to %d bundles: keep from 1 to %d, or remove it", r.subject(), size, len(r.held))
	}
	loss := s.truncate(r, size)
	if r.state == Placed {
		s.reshape(r.group.inner)
	} else {
		s.regroup(r)
	}
	return loss, nil
}

// truncate retires the bundles from size on, and withdraws the gangs that wait for them.
func (s *Scheduler) truncate(r *request, size int) (loss Loss) {
	if a := r.group.inner; a != nil {
		for _, w := range slices.SortedFunc(maps.Keys(a.waiting), func(a, b *request) int { return a.order.compare(b.order) }) {
			if size == 0 || slices.ContainsFunc(w.gang.Bundles, func(i int) bool { return i >= size }) {
				loss.Withdrawn = append(loss.Withdrawn, w.id)
				s.RemoveGang(w.id)
			}
		}
	}
	for _, h := range r.held[size:] {
		if h != nil {
			s.retire(h, &loss)
		}
	}
	r.held, r.group.kinds = r.held[:size], r.group.kinds[:size]
	return loss
}

// retire takes a bundle out of its group, and adds its ranks to loss. It is freed with the last of them.
func (s *Scheduler) retire(h *holding, loss *Loss) {
	if len(h.ranks()) > 0 {
		for _, rank := range slices.SortedFunc(slices.Values(h.ranks()), byOwner) {
			loss.Ranks = append(loss.Ranks, Rank{rank.owner.id, rank.index})
		}
	}
	if h.retired {
		return
	}
	h.retired = true
	h.owner.held[h.index] = nil
	h.owner.live--
	s.version++
	if len(h.ranks()) == 0 {
		s.giveBack(h)
	}
}

// regroup queues a group again, in its old place, after the set of its unplaced bundles changed.
func (s *Scheduler) regroup(r *request) {
	s.dequeue(r)
	r.state, r.reported, r.judged, r.unplaced, r.group.broken = Waiting, 0, 0, nil, true
	s.enqueue(r)
	s.reshape(r.group.inner)
}
