package core

import (
	"cmp"
	"maps"
	"slices"

	"github.com/troupe-runtime/troupe/pkg/scheduler"
	pb "github.com/troupe-runtime/troupe/proto/troupe/v1"
)

// A Listing says only what a list would hold, which is quick to find. Its user sorts it and then
// fetches the entries a few at a time, so that a big list does not hold up other events.
type Listing []listed

type listed struct {
	key     string
	arrival uint64
	rank    int
}

// Keys returns the ids in order of creation, or the names in natural order. It does not touch the Core.
func (l Listing) Keys() []string {
	slices.SortFunc(l, func(a, b listed) int {
		if order := cmp.Or(cmp.Compare(a.arrival, b.arrival), cmp.Compare(a.rank, b.rank)); order != 0 {
			return order
		}
		return scheduler.CompareNames(a.key, b.key)
	})
	keys := make([]string, len(l))
	for i, entry := range l {
		keys[i] = entry.key
	}
	return keys
}

// ListNodes lists names for [Core.Node].
func (c *Core) ListNodes(req *pb.ListNodesRequest) (Listing, error) {
	if req.Name != "" {
		_, err := c.findNode(req.Name)
		return Listing{{key: req.Name}}, err
	}
	list := make(Listing, 0, len(c.nodes))
	for name := range c.nodes {
		list = append(list, listed{key: name})
	}
	return list, nil
}

// ListGroups lists ids for [Core.Group].
func (c *Core) ListGroups(req *pb.ListGroupsRequest) (Listing, error) {
	var list Listing
	for id, g := range c.groups {
		if matches(req.Namespace, g.Group.Namespace) && (req.IncludeRemoved || g.Ended == 0) {
			list = append(list, listed{key: id, arrival: g.Arrival})
		}
	}
	return list, nil
}

// ListActors lists ids for [Core.Actor].
func (c *Core) ListActors(req *pb.ListActorsRequest) (Listing, error) {
	gangs := maps.Values(c.gangs)
	if in := c.groups[req.GroupId]; in != nil && !req.IncludeDead {
		gangs = maps.Keys(in.gangs)
	}
	var list Listing
	for g := range gangs {
		if !matches(req.Namespace, g.Creator.Namespace) || !matches(req.JobId, g.Creator.JobId) || !matches(req.GroupId, g.Spec.Placement.GroupId) {
			continue
		}
		for _, a := range g.ranks {
			if req.IncludeDead || a.state() != pb.Actor_STATE_DEAD {
				list = append(list, listed{a.id, g.Arrival, a.rank})
			}
		}
	}
	return list, nil
}

func matches(filter, value string) bool { return filter == "" || filter == value }

// Census counts what there is, by state. What has ended counts while it is remembered.
type Census struct {
	Nodes  map[pb.Node_State]int
	Groups map[pb.Group_State]int
	Actors map[pb.Actor_State]int
	Jobs   int
	Agents int // nodes whose stream is up
}

// Census counts what there is.
func (c *Core) Census() Census {
	census := Census{Nodes: map[pb.Node_State]int{}, Groups: map[pb.Group_State]int{}, Actors: map[pb.Actor_State]int{}, Agents: len(c.agents)}
	for _, n := range c.nodes {
		census.Nodes[n.state()]++
	}
	for _, g := range c.groups {
		census.Groups[g.Group.State]++
	}
	for _, a := range c.actors {
		census.Actors[a.state()]++
	}
	for _, j := range c.jobs {
		if j.live() {
			census.Jobs++
		}
	}
	return census
}
