package scheduler

import "slices"

// A dealer lays a gang's ranks over bundles of its group.
type dealer struct {
	*gang
	request *request
	view    view
}

// A hand is a number of consecutive ranks for one bundle.
type hand struct{ bundle, ranks int }

func newDealer(r *request, v view) dealer {
	v.of = r
	return dealer{r.gang, r, v}
}

func (d dealer) selection() []int {
	if len(d.Bundles) > 0 {
		return d.Bundles
	}
	return sequence(len(d.home.held))
}

// rank is what one rank asks of a bundle.
func (d dealer) rank(bundle int) *demand {
	if d.WholeBundle {
		return &d.home.group.kinds[bundle].demand
	}
	return &d.kind.demand
}

func (d dealer) count(bundle int, r *room, limit int) int {
	if h := d.home.held[bundle]; h != nil && !d.kind.admits(h.from.node) {
		return 0
	}
	if d.WholeBundle {
		limit = min(limit, 1)
	}
	return r.capacity(d.rank(bundle), limit)
}

// size is how many ranks a bundle holds when it is empty.
func (d dealer) size(bundle int) int { return d.count(bundle, d.total(bundle), d.Ranks) }

// total is all of a bundle. For one that is not placed, it is the most that it could turn out to be.
func (d dealer) total(bundle int) *room {
	if h := d.home.held[bundle]; h != nil {
		return &h.pool().total
	}
	k := d.home.group.kinds[bundle]
	g := gpu{memory: maxBytes}
	if k.cut.bytes > 0 {
		g.memory = k.cut.bytes
	}
	g.free = k.cost(&g)
	return &room{cpu: k.cpu, memory: k.memory, custom: k.custom, gpus: slices.Repeat([]gpu{g}, k.devices())}
}

// free is how many ranks a bundle takes in the view, up to limit.
func (d dealer) free(bundle, limit int) int {
	h := d.home.held[bundle]
	switch {
	case d.view.horizon == installed:
		return min(d.size(bundle), limit)
	case h == nil:
		return 0
	}
	return d.count(bundle, d.view.room(h.pool()), limit)
}

// even shares n over places as evenly as their sizes allow, and gives the remainder to the first that
// have room now. It would sooner wait for a full place than crowd another: two ranks on one GPU, beside
// a GPU with none, is not what a gang asked for. On failure it returns a place that is too full, or -1.
func even(n, places int, size func(i int) int, free func(i, limit int) int) (shares []int, full int) {
	sizes := make([]int, places)
	for i := range sizes {
		sizes[i] = size(i)
	}
	shares, extra := floodLevel(make([]int, places), sizes, n)
	full = -1
	for i, share := range shares {
		switch room := free(i, share+min(extra, 1)); {
		case room < share:
			return nil, i
		case room > share:
			shares[i]++
			extra--
		case full < 0 && sizes[i] > share:
			full = i
		}
	}
	if extra > 0 {
		return nil, full
	}
	return shares, -1
}

// over deals n ranks over bundles. On failure it returns a bundle that is too full, or NoBundle.
func (d dealer) over(bundles []int, n int) (hands []hand, full int) {
	shares, i := even(n, len(bundles),
		func(i int) int { return d.size(bundles[i]) },
		func(i, limit int) int { return d.free(bundles[i], limit) })
	for i, share := range shares {
		if share > 0 {
			hands = append(hands, hand{bundles[i], share})
		}
	}
	if i < 0 {
		return hands, NoBundle
	}
	return nil, bundles[i]
}

// deal returns the hands in rank order, or nil.
func (d dealer) deal() []hand {
	if d.Ranks == 1 {
		return d.firstThatFits()
	}
	hands, _ := d.over(d.selection(), d.Ranks)
	if d.Block == 1 || hands != nil && d.keepsBlocks(hands) {
		return hands
	}
	return d.byNode()
}

// firstThatFits is deal for one rank, without a look at the bundles after the first that fits.
func (d dealer) firstThatFits() []hand {
	for _, bundle := range d.Bundles {
		if d.free(bundle, 1) > 0 {
			return []hand{{bundle, 1}}
		}
	}
	for bundle := 0; len(d.Bundles) == 0 && bundle < len(d.home.held); bundle++ {
		if d.free(bundle, 1) > 0 {
			return []hand{{bundle, 1}}
		}
	}
	return nil
}

func (d dealer) keepsBlocks(hands []hand) bool {
	var last *node
	rank := 0
	for _, h := range hands {
		bundle := d.home.held[h.bundle]
		if bundle == nil || rank%d.Block != 0 && bundle.from.node != last {
			return false
		}
		last, rank = bundle.from.node, rank+h.ranks
	}
	return true
}

// nodes groups the selected bundles that are placed by node, in order of first appearance.
func (d dealer) nodes() [][]int {
	var nodes [][]int
	at := map[*node]int{}
	for _, bundle := range d.selection() {
		if h := d.home.held[bundle]; h != nil {
			i, ok := at[h.from.node]
			if !ok {
				i, at[h.from.node], nodes = len(nodes), len(nodes), append(nodes, nil)
			}
			nodes[i] = append(nodes[i], bundle)
		}
	}
	return nodes
}

func sumOver(bundles []int, count func(bundle int) int) (sum int) {
	for _, bundle := range bundles {
		sum += count(bundle)
	}
	return sum
}

// byNode deals whole blocks over nodes, and then each node's ranks over its bundles.
func (d dealer) byNode() (hands []hand) {
	nodes := d.nodes()
	blocks, _ := even(d.Ranks/d.Block, len(nodes),
		func(i int) int { return sumOver(nodes[i], d.size) / d.Block },
		func(i, limit int) int {
			return min(limit, sumOver(nodes[i], func(bundle int) int { return d.free(bundle, d.Ranks) })/d.Block)
		})
	for i, n := range blocks {
		here, _ := d.over(nodes[i], n*d.Block)
		if here == nil && n > 0 {
			return nil
		}
		hands = append(hands, here...)
	}
	return hands
}

// possible reports whether the gang would fit its bundles if they were empty, as far as can be told yet.
func (d dealer) possible() bool {
	if d.deal() != nil {
		return true
	}
	return d.unplacedBundle() != NoBundle && sumOver(d.selection(), d.size) >= d.Ranks
}

func (d dealer) unplacedBundle() int {
	for _, bundle := range d.selection() {
		if d.home.held[bundle] == nil {
			return bundle
		}
	}
	return NoBundle
}

func (d dealer) lots() (all []lot) {
	rank := 0
	for _, h := range d.deal() {
		p := d.home.held[h.bundle].pool()
		l := lot{p, d.view.room(p), make([]seat, h.ranks)}
		for i := range l.seats {
			l.seats[i] = seat{index: rank, demand: d.rank(h.bundle)}
			rank++
		}
		all = append(all, l)
	}
	return all
}
