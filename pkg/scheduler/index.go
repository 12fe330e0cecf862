package scheduler

import (
	"cmp"
	"hash/crc32"
	"strings"
)

// An index keeps nodes in order of tightest fit. It is a treap in which each entry knows the most
// that any node below it has, so that finding the tightest node for a need takes logarithmic time.
type index struct {
	root *entry
	sum  gauge // over all nodes, in the additive dimensions
}

type entry struct {
	node        *node
	own, peak   gauge
	unused      bool
	weight      uint32
	left, right *entry
	listed      bool
}

// compare puts nodes without GPUs first, so that CPU work leaves GPU nodes alone, and then those
// with least left, so that small requests leave whole nodes for large ones.
func (e *entry) compare(o *entry) int {
	hasGPUs := len(e.node.total.gpus) > 0
	if c := compareBools(hasGPUs, len(o.node.total.gpus) > 0); c != 0 {
		return c
	}
	if c := cmp.Or(
		cmp.Compare(e.own[sumShare], o.own[sumShare]),
		compareBools(hasGPUs && e.unused, hasGPUs && o.unused),
		cmp.Compare(e.own[sumCPU], o.own[sumCPU]),
		compareBools(e.unused, o.unused),
		cmp.Compare(e.own[sumMemory], o.own[sumMemory]),
	); c != 0 {
		return c
	}
	return strings.Compare(e.node.sortKey, o.node.sortKey)
}

// compareBools puts false first.
func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

func newEntry(n *node) entry {
	// Multiplying scatters the checksums of names that differ in a digit.
	return entry{node: n, weight: crc32.ChecksumIEEE([]byte(n.spec.Name)) * 2654435761}
}

func (x *index) add(e *entry, r *room, unused bool) {
	e.own, e.unused, e.listed, e.left, e.right = r.gauge(), unused, true, nil, nil
	for i := range additive {
		x.sum[i] += e.own[i]
	}
	x.root = x.root.insert(e)
}

func (x *index) remove(e *entry) {
	if !e.listed {
		return
	}
	for i := range additive {
		x.sum[i] -= e.own[i]
	}
	x.root, e.listed = x.root.without(e), false
}

// peak is the most that any one node has, in each dimension.
func (x *index) peak() *gauge {
	if x.root == nil {
		return &gauge{}
	}
	return &x.root.peak
}

func (e *entry) refresh() *entry {
	e.peak = e.own
	if e.left != nil {
		e.peak.raise(&e.left.peak)
	}
	if e.right != nil {
		e.peak.raise(&e.right.peak)
	}
	return e
}

func (e *entry) insert(added *entry) *entry {
	switch {
	case e == nil || added.weight > e.weight:
		added.left, added.right = e.split(added)
		return added.refresh()
	case added.compare(e) < 0:
		e.left = e.left.insert(added)
	default:
		e.right = e.right.insert(added)
	}
	e.peak.raise(&added.own)
	return e
}

func (e *entry) split(at *entry) (before, after *entry) {
	switch {
	case e == nil:
		return nil, nil
	case e.compare(at) < 0:
		e.right, after = e.right.split(at)
		return e.refresh(), after
	}
	before, e.left = e.left.split(at)
	return before, e.refresh()
}

func (e *entry) without(gone *entry) *entry {
	switch {
	case e == gone:
		return merge(e.left, e.right)
	case gone.compare(e) < 0:
		e.left = e.left.without(gone)
	default:
		e.right = e.right.without(gone)
	}
	return e.refresh()
}

func merge(before, after *entry) *entry {
	switch {
	case before == nil:
		return after
	case after == nil:
		return before
	case before.weight > after.weight:
		before.right = merge(before.right, after)
		return before.refresh()
	}
	after.left = merge(before, after.left)
	return after.refresh()
}

// walk visits the entries that cover need, tightest first, until visit returns false. The visitor
// may raise the need as it goes.
func (e *entry) walk(need *gauge, visit func(*entry) bool) bool {
	if e == nil || !e.peak.covers(need) {
		return true
	}
	return e.left.walk(need, visit) && (!e.own.covers(need) || visit(e)) && e.right.walk(need, visit)
}

// walkBack visits every entry, roomiest first, until visit returns false.
func (e *entry) walkBack(visit func(*entry) bool) bool {
	return e == nil || e.right.walkBack(visit) && visit(e) && e.left.walkBack(visit)
}
