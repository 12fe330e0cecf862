package head

import (
	"context"
	"runtime"
	"slices"

	"google.golang.org/grpc/status"

	"github.com/troupe-runtime/troupe/internal/head/core"
	pb "github.com/troupe-runtime/troupe/proto/troupe/v1"
)

// pageSize is how many entries are read from the core before others get their turn.
const pageSize = 128

// list reads a list page by page. Each entry is whole, but they are not all of one moment.
func list[Request, Entry any](
	ctx context.Context, h *Head, req Request,
	find func(*core.Core, Request) (core.Listing, error), fetch func(*core.Core, string) *Entry,
) ([]*Entry, error) {
	r, err := h.leading(ctx)
	if err != nil {
		return nil, err
	}
	var listing core.Listing
	if err := r.read(func(c *core.Core) (err error) {
		listing, err = find(c, req)
		return err
	}); err != nil {
		return nil, err
	}
	entries := make([]*Entry, 0, len(listing))
	for page := range slices.Chunk(listing.Keys(), pageSize) {
		if err := ctx.Err(); err != nil {
			return nil, status.FromContextError(err).Err()
		}
		if _, err := r.apply(func(c *core.Core) error {
			for _, key := range page {
				if entry := fetch(c, key); entry != nil {
					entries = append(entries, entry)
				}
			}
			return nil
		}); err != nil {
			return nil, err
		}
		runtime.Gosched() // A mutex favours the goroutine that is running over the one that it woke.
	}
	// One wait at the end covers all that the pages saw.
	return entries, r.read(func(*core.Core) error { return nil })
}

func (s controlService) ListNodes(ctx context.Context, req *pb.ListNodesRequest) (*pb.ListNodesResponse, error) {
	nodes, err := list(ctx, s.head, req, (*core.Core).ListNodes, (*core.Core).Node)
	return &pb.ListNodesResponse{Nodes: nodes}, err
}

func (s controlService) ListGroups(ctx context.Context, req *pb.ListGroupsRequest) (*pb.ListGroupsResponse, error) {
	groups, err := list(ctx, s.head, req, (*core.Core).ListGroups, (*core.Core).Group)
	groups = slices.DeleteFunc(groups, func(g *pb.Group) bool { return g.State == pb.Group_STATE_REMOVED && !req.IncludeRemoved })
	return &pb.ListGroupsResponse{Groups: groups}, err
}

func (s controlService) ListActors(ctx context.Context, req *pb.ListActorsRequest) (*pb.ListActorsResponse, error) {
	actors, err := list(ctx, s.head, req, (*core.Core).ListActors, (*core.Core).Actor)
	actors = slices.DeleteFunc(actors, func(a *pb.Actor) bool { return a.State == pb.Actor_STATE_DEAD && !req.IncludeDead })
	return &pb.ListActorsResponse{Actors: actors}, err
}
