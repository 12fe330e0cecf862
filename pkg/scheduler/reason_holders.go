package scheduler

import (
	"cmp"
	"fmt"
	"slices"
)

// maxHolders bounds those in a Reason's data.
const maxHolders = 10

// A survey keeps what all reasons share until anything changes, so that listing many waiters is cheap.
type survey struct {
	version uint64
	bins    [installed + 1][]*bin // of all nodes, by horizon
	pools   []*pool
	blames  map[string]blame // over all nodes, by resource
}

func (s *Scheduler) surveyed() *survey {
	if s.survey.version != s.version || s.survey.blames == nil {
		s.survey = survey{version: s.version, blames: map[string]blame{}}
		for _, n := range s.sortedNodes() {
			s.survey.pools = append(s.survey.pools, &n.pool)
		}
	}
	return &s.survey
}

// A blame says who holds a resource.
type blame struct {
	holders []Holder
	text    string
}

// blame adds those who hold the reason's resource in the pools, unless the view is of idle pools.
func (s *Scheduler) blame(reason Reason, v view, pools ...*pool) Reason {
	if v.horizon == installed {
		return reason
	}
	resource := reason.Resource
	if resource == GPUMemory {
		resource = GPU
	}
	var b blame
	if v.of.inGroup() || len(pools) < len(s.nodes) {
		b = blameFor(resource, pools)
	} else if known, ok := s.surveyed().blames[resource]; ok {
		b = known
	} else {
		b = blameFor(resource, pools)
		s.survey.blames[resource] = b
	}
	reason.Holders, reason.Text = b.holders, reason.Text+b.text
	return reason
}

func blameFor(resource string, pools []*pool) (b blame) {
	type stake struct {
		Holder
		owner   *request
		leaving bool
	}
	var stakes []*stake
	byOwner := map[*request]*stake{}
	for _, p := range pools {
		for _, h := range p.held {
			amount := units(resource, h.demand.amount(resource))
			if resource == GPU && h.demand.shares() {
				amount = h.share(h.devices[0])
			}
			if amount == 0 || resource == CPU && h.yielded {
				continue
			}
			st := byOwner[h.owner]
			if st == nil {
				st = &stake{Holder: h.holder(0), owner: h.owner}
				byOwner[h.owner], stakes = st, append(stakes, st)
			}
			st.Index, st.Amount, st.leaving = min(st.Index, h.index), st.Amount+amount, st.leaving || h.retired
		}
	}
	slices.SortFunc(stakes, func(a, b *stake) int {
		return cmp.Or(cmp.Compare(b.Amount, a.Amount), cmp.Compare(a.owner.order.serial, b.owner.order.serial))
	})
	var words []string
	for _, st := range stakes[:min(len(stakes), maxHolders)] {
		b.holders = append(b.holders, st.Holder)
		amount := st.Amount
		if resource != Memory {
			amount = max(amount*float64(One)+0.5, 1)
		}
		text := quantity(resource, int64(amount))
		if st.leaving {
			text += ", until its processes exit"
		}
		words = append(words, fmt.Sprintf("%s (%s)", st.owner.subject(), text))
	}
	if len(words) > 0 {
		b.text = "; held by " + listOf(words, len(stakes))
	}
	return b
}

// mention adds what the request could use but for a drain or a fault, and makes that the cause if it cannot fit without.
func (d *diagnosis) mention(reason Reason) Reason {
	if d.view.horizon == installed {
		return reason
	}
	var words []string
	total, wantsGPUs := 0, d.sum[sumShare]+d.sum[sumBytes] > 0
	for _, p := range d.pools(d.shapes...) {
		n := p.node
		if n.draining {
			if total++; total <= maxListed {
				words = append(words, fmt.Sprintf("node %q is draining", n.spec.Name))
			}
			continue
		}
		for i := 0; wantsGPUs && i < len(n.free.gpus); i++ {
			if g := &n.free.gpus[i]; g.off {
				if total++; total <= maxListed {
					words = append(words, fmt.Sprintf("GPU %d of node %q is unhealthy", g.index, n.spec.Name))
				}
			}
		}
	}
	if total == 0 {
		return reason
	}
	reason.Text += "; "
	if fit, proved := d.s.fit(d.view.of, view{horizon: usable}); fit == nil && proved {
		reason.Cause, reason.Text = CauseUnavailable, reason.Text+"it cannot fit while "
	}
	reason.Text += listOf(words, total)
	return reason
}
