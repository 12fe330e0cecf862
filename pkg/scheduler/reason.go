package scheduler

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

type cachedReason struct {
	version uint64
	reason  Reason
}

// Reason says why a group or gang is not placed, and is zero if it is placed or unknown. It is worked out
// on each call, from the cluster as it is now: ask when someone wants to know, not for every waiter at every Step.
func (s *Scheduler) Reason(id string) Reason {
	r := s.requests[id]
	switch {
	case r == nil || r.state == Placed:
		return Reason{}
	case r.class == nil || r.inRunnable != 0:
		return s.explain(r)
	}
	cache := &r.class.reasons[min(r.inClass-1, 1)]
	if cache.version != s.version || cache.reason.Cause == "" {
		*cache = cachedReason{s.version, s.explain(r)}
	}
	return cache.reason
}

// explain looks for the furthest horizon at which r does not fit, and says what is lacking there.
func (s *Scheduler) explain(r *request) Reason {
	queued := Reason{Cause: CauseQueued, Bundle: NoBundle, Text: "it fits, and is about to be placed"}
	if r.live == len(r.held) {
		return queued
	}
	if s.judge(r) == Infeasible {
		return s.diagnose(r, installed)
	}
	switch fit, proved := s.fit(r, view{horizon: unheld}); {
	case fit == nil && !proved:
		return Reason{Cause: CauseSearchLimit, Bundle: NoBundle, Text: "the search reached its limit with neither " +
			"a fit nor a proof that there is none. It runs again when room is freed; fewer different bundle sizes make it easier"}
	case fit == nil:
		return s.diagnose(r, unheld)
	}
	if fit, _ := s.fit(r, r.present()); fit != nil || r.arena.reservation == nil {
		return queued
	}
	first := r.arena.reservation.class.members.first()
	return Reason{
		Cause: CauseReserved, Bundle: NoBundle,
		Holders: []Holder{{ID: first.id, Name: first.name, Gang: first.gang != nil}},
		Text:    fmt.Sprintf("the free room is kept for %s, which has waited longer or has higher priority", first.subject()),
	}
}

func (s *Scheduler) diagnose(r *request, h horizon) Reason {
	v := view{horizon: h, of: r}
	var reason Reason
	if r.inGroup() {
		reason = s.diagnoseDeal(newDealer(r, v))
	} else {
		reason = s.diagnoseNodes(v)
	}
	if r.class != nil && r.class.reserving() && r.class.members.first() == r {
		reason.Text += "; room is being kept for it as it comes free"
	}
	return reason
}

// A shortage is a resource of which one room has too little.
type shortage struct {
	resource   string
	need, have int64
	devices    bool // counted in idle devices or on one device, so that the room's sum would mislead
}

func (s shortage) ratio() float64 { return float64(s.have) / float64(s.need) }

// shortageOf finds what r lacks most for the loads. It reports false if only the way that shares
// divide among devices stands in the way.
func shortageOf(r *room, loads []load) (worst shortage, found bool) {
	var need gauge
	var custom tally
	for _, l := range loads {
		need.join(l.shape.need(l.count))
		custom.add(l.shape.custom, int64(l.count*l.shape.block))
	}
	have := r.gauge()
	all := []shortage{
		{GPU, need[sumWhole] * int64(One), have[sumWhole] * int64(One), have[sumWhole]*int64(One) != have[sumShare]},
		{GPU, need[sumShare], have[sumShare], false},
		{GPU, need[maxShare], have[maxShare], have[openDevices] > 1},
		{GPUMemory, need[maxFree], have[maxFree], have[openDevices] > 1},
		{GPUMemory, need[sumBytes], have[sumBytes], false},
		{CPU, need[sumCPU], have[sumCPU], false},
		{Memory, need[sumMemory], have[sumMemory], false},
	}
	for _, c := range custom {
		all = append(all, shortage{c.name, c.amount, r.amount(c.name), false})
	}
	for _, s := range all {
		if s.have < s.need && (!found || s.ratio() < worst.ratio()) {
			worst, found = s, true
		}
	}
	return worst, found
}

// has words what a room has of the short resource.
func (s shortage) has(h horizon) string {
	text := quantity(s.resource, s.have)
	if h != installed {
		text += " free"
	}
	switch {
	case !s.devices:
	case s.resource == GPU && s.need >= int64(One):
		text += " in whole devices"
	default:
		text += " on any one device"
	}
	if quantity(s.resource, s.have) == quantity(s.resource, s.need) { // sizes are shown rounded
		text += fmt.Sprintf(" (%s too little)", formatBytes(s.need-s.have))
	}
	return text
}

func (s shortage) reason(bundle int, format string, args ...any) Reason {
	return Reason{
		Cause: CauseResource, Bundle: bundle, Resource: s.resource,
		Need: units(s.resource, s.need), Have: units(s.resource, s.have), Text: fmt.Sprintf(format, args...),
	}
}

func units(resource string, n int64) float64 {
	if resource == Memory || resource == GPUMemory {
		return float64(n)
	}
	return Amount(n).Float()
}

const (
	maxHolders = 10 // in a Reason's data
	maxListed  = 4  // of anything, in its sentence
)

// blame adds those who hold the reason's resource in the pools, unless the view is of idle pools.
func (reason Reason) blame(v view, pools ...*pool) Reason {
	if v.horizon == installed {
		return reason
	}
	resource := reason.Resource
	if resource == GPUMemory {
		resource = GPU
	}
	byOwner := map[*request]*Holder{}
	leaving := map[string]bool{}
	for _, p := range pools {
		for _, h := range p.held {
			amount := units(resource, h.demand.amount(resource))
			if resource == GPU && h.demand.shares() {
				amount = h.share(h.devices[0])
			}
			if amount == 0 || resource == CPU && h.yielded {
				continue
			}
			if byOwner[h.owner] == nil {
				byOwner[h.owner] = new(h.holder(0))
			}
			holder := byOwner[h.owner]
			holder.Index, holder.Amount = min(holder.Index, h.index), holder.Amount+amount
			leaving[holder.ID] = leaving[holder.ID] || h.retired
		}
	}
	owners := slices.SortedFunc(maps.Keys(byOwner), func(a, b *request) int {
		return cmp.Or(cmp.Compare(byOwner[b].Amount, byOwner[a].Amount), cmp.Compare(a.order.serial, b.order.serial))
	})
	var words []string
	for _, r := range owners[:min(len(owners), maxHolders)] {
		holder := *byOwner[r]
		reason.Holders = append(reason.Holders, holder)
		amount := holder.Amount
		if resource != Memory {
			amount = max(amount*float64(One)+0.5, 1)
		}
		text := quantity(resource, int64(amount))
		if leaving[r.id] {
			text += ", until its processes exit"
		}
		words = append(words, fmt.Sprintf("%s (%s)", r.subject(), text))
	}
	if len(words) > 0 {
		reason.Text += "; held by " + listOf(words, len(owners))
	}
	return reason
}

// suggest adds the known name nearest to an unknown one, or else lists those there are.
func (reason Reason) suggest(name string, known []string, what string) Reason {
	slices.SortFunc(known, strings.Compare)
	known = slices.Compact(known)
	if reason.Suggestion = Nearest(name, known); reason.Suggestion != "" {
		reason.Text += fmt.Sprintf("; did you mean %q?", reason.Suggestion)
	} else if len(known) > 0 {
		reason.Text += fmt.Sprintf("; the %s are %s", what, listNames(known))
	}
	return reason
}

func listNames(names []string) string {
	words := make([]string, min(len(names), maxListed))
	for i := range words {
		words[i] = strconv.Quote(names[i])
	}
	return listOf(words, len(names))
}

// listOf joins the first few of total words, as in "a, b and 3 more".
func listOf(words []string, total int) string {
	words = slices.Clone(words[:min(len(words), maxListed)])
	if total > len(words) {
		words = append(words, fmt.Sprintf("%d more", total-len(words)))
	}
	last := len(words) - 1
	if last == 0 {
		return words[0]
	}
	return strings.Join(words[:last], ", ") + " and " + words[last]
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// unavailable lists what is out of use in the pools.
func unavailable(pools ...*pool) (words []string) {
	for _, p := range pools {
		n := p.node
		if n.draining && p.bundle == nil {
			words = append(words, fmt.Sprintf("node %q is draining", n.spec.Name))
			continue
		}
		for _, g := range p.free.gpus {
			if !g.off {
				continue
			}
			why := "blocked by a process that has not exited"
			if at, _ := n.position(g.index); n.unhealthy[at] {
				why = "unhealthy"
			}
			words = append(words, fmt.Sprintf("GPU %d of node %q is %s", g.index, n.spec.Name, why))
		}
	}
	return words
}

// mention adds what is out of use in the pools, and makes that the cause if r could not fit without it.
func (s *Scheduler) mention(reason Reason, v view, pools ...*pool) Reason {
	words := unavailable(pools...)
	if v.horizon == installed || len(words) == 0 {
		return reason
	}
	if fit, proved := s.fit(v.of, view{horizon: usable}); fit == nil && proved {
		reason.Cause = CauseUnavailable
	}
	reason.Text += "; " + listOf(words, len(words))
	return reason
}
