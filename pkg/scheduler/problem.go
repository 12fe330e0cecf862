package scheduler

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A kind is what a bundle or rank asks for and where it may go. Equal bundles share one.
type kind struct {
	demand
	resources Resources
	pin       string
	selector  selector
}

func newKind(b Bundle) (*kind, error) {
	if err := b.Resources.Validate(); err != nil {
		return nil, err
	}
	if b.Node != "" {
		if err := checkName("a node", b.Node); err != nil {
			return nil, err
		}
	}
	sel, err := parseSelector(b.Labels)
	if err != nil {
		return nil, err
	}
	return &kind{demand: newDemand(b.Resources), resources: b.Resources, pin: b.Node, selector: sel}, nil
}

// Validate reports whether b is something that a group may ask for.
func (b Bundle) Validate() error {
	_, err := newKind(b)
	return err
}

func (k *kind) admits(n *node) bool {
	return (k.pin == "" || k.pin == n.spec.Name) && k.selector.matches(n.spec.Labels)
}

// appendKey appends text that is equal exactly for equal kinds.
func (k *kind) appendKey(key []byte) []byte {
	key = appendNumbers(key, k.cpu, k.spare, k.memory, int64(k.whole), k.cut.fraction, k.cut.bytes)
	key = strconv.AppendQuote(key, k.pin)
	for _, c := range k.custom {
		key = appendNumbers(strconv.AppendQuote(key, c.name), c.amount)
	}
	for _, t := range k.selector {
		key = strconv.AppendQuote(strconv.AppendQuote(key, t.label), t.text)
	}
	return append(key, ';')
}

func appendNumbers[N int | int64](key []byte, numbers ...N) []byte {
	for _, n := range numbers {
		key = append(strconv.AppendInt(key, int64(n), 36), ',')
	}
	return key
}

// appendKinds validates bundles and appends the kind of each.
func appendKinds(kinds []*kind, bundles []Bundle) ([]*kind, error) {
	if n := len(kinds) + len(bundles); n > MaxBundles {
		return nil, fmt.Errorf("%d bundles is over the limit of %d a group", n, MaxBundles)
	}
	kinds = slices.Grow(kinds, len(bundles))
	known := map[string]*kind{}
	learn := func(k *kind) *kind {
		key := string(k.appendKey(nil))
		if known[key] == nil {
			known[key] = k
		}
		return known[key]
	}
	for i, k := range kinds {
		if i == 0 || k != kinds[i-1] {
			learn(k)
		}
	}
	for i := range bundles {
		if i > 0 && bundles[i].equal(&bundles[i-1]) {
			kinds = append(kinds, kinds[len(kinds)-1])
			continue
		}
		k, err := newKind(bundles[i])
		if err != nil {
			return nil, fmt.Errorf("bundle %d: %w", len(kinds), err)
		}
		kinds = append(kinds, learn(k))
	}
	return kinds, nil
}

// A shape is all of a request's unplaced bundles or ranks of one kind. Search moves them in items:
// a bundle, or a block of ranks.
type shape struct {
	*kind
	indices []int // ascending
	block   int   // indices in an item
	id      int   // position in problem.shapes
}

func (sh *shape) items() int { return len(sh.indices) / sh.block }

func (sh *shape) need(items int) gauge { return sh.gauge(items * sh.block) }

// A problem is the part of a request that needs nodes.
type problem struct {
	shapes   []*shape // pinned ones in index order, then the others, hardest first
	pinned   int      // how many are pinned
	first    *shape   // that of index 0, if it is among them
	strategy Strategy
	within   string
	prefer   string
	placed   []*holding // the group's other bundles

	each gauge // the least that the largest node must have
	sum  gauge // the least that all nodes together must have
}

func groupProblem(r *request) *problem {
	g := r.group
	p := &problem{strategy: g.Strategy, within: g.Within, prefer: g.Prefer}
	byKind := map[*kind]*shape{}
	var sh *shape
	for i, k := range g.kinds {
		if r.held[i] != nil {
			p.placed = append(p.placed, r.held[i])
			continue
		}
		if sh == nil || sh.kind != k {
			if sh = byKind[k]; sh == nil {
				sh = &shape{kind: k, block: 1}
				byKind[k], p.shapes = sh, append(p.shapes, sh)
			}
		}
		sh.indices = append(sh.indices, i)
	}
	return p.finish()
}

func gangProblem(g *gang) *problem {
	sh := &shape{kind: g.kind, block: g.Block, indices: sequence(g.Ranks)}
	return (&problem{shapes: []*shape{sh}, strategy: g.Strategy, prefer: g.Prefer}).finish()
}

func sequence(n int) []int {
	s := make([]int, n)
	for i := range s {
		s[i] = i
	}
	return s
}

func (p *problem) finish() *problem {
	if p.shapes[0].indices[0] == 0 {
		p.first = p.shapes[0]
	}
	slices.SortStableFunc(p.shapes, func(a, b *shape) int {
		if a.pin != "" || b.pin != "" {
			return compareBools(a.pin == "", b.pin == "")
		}
		return cmp.Or(
			cmp.Compare(len(b.selector)+len(b.custom), len(a.selector)+len(a.custom)),
			cmp.Compare(b.amount(GPU), a.amount(GPU)), cmp.Compare(b.cut.bytes, a.cut.bytes),
			cmp.Compare(b.cpu, a.cpu), cmp.Compare(b.memory, a.memory),
		)
	})
	for i, sh := range p.shapes {
		sh.id = i
		if sh.pin != "" {
			p.pinned++
		}
		one := sh.need(1)
		p.each.raise(&one)
		p.sum.join(sh.need(sh.items()))
	}
	if p.strategy == StrictPack {
		p.each = p.sum
	}
	return p
}

// resources lists the resources that p asks for, in the order that reasons look at them.
func (p *problem) resources() []string {
	var custom []string
	for _, sh := range p.shapes {
		for _, c := range sh.custom {
			custom = append(custom, c.name)
		}
	}
	slices.SortFunc(custom, strings.Compare)
	return append([]string{GPU, GPUMemory, CPU, Memory}, slices.Compact(custom)...)
}

// appendKey appends text that is equal for problems that fit or fail together, and for the same reason.
func (p *problem) appendKey(key []byte) []byte {
	key = strconv.AppendQuote(appendNumbers(key, int(p.strategy)), p.within)
	for _, sh := range p.shapes {
		key = appendNumbers(sh.appendKey(key), len(sh.indices), sh.indices[0], sh.block)
	}
	return key
}
