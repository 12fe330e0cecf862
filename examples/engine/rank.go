package main

import (
	"context"
	"errors"
	"net"
	"slices"

	"github.com/troupe-runtime/troupe/examples/internal/matrix"
	"github.com/troupe-runtime/troupe/pkg/actor"
)

var ranks = actor.Register(NewRank)

// A Config says what the ranks load.
type Config struct {
	// Corrupt lists the ranks that are to fail.
	Corrupt []int
}

// A Rank holds one shard of one layer.
type Rank struct {
	weights matrix.Matrix
	leader  *link // on the other ranks

	listener net.Listener // on rank 0
	peers    []*link      // on rank 0, by rank
}

// NewRank loads a shard and meets the other ranks, as torch.distributed's init_process_group would.
func NewRank(ctx context.Context, config Config) (_ *Rank, err error) {
	self := actor.Self(ctx)
	if slices.Contains(config.Corrupt, self.Rank) {
		return nil, errors.New("its shard is corrupt")
	}
	r := &Rank{weights: layer(self.Coordinates["pp"]).Shard(self.Coordinates["tp"], tp)}
	if self.Rank > 0 {
		r.leader, err = join(self.Rendezvous, self.Rank)
	} else {
		r.listener, r.peers, err = host(self.Rendezvous, self.Size)
	}
	return r, err
}

// Info returns who and where the rank is.
func (*Rank) Info(ctx context.Context) (actor.Identity, error) { return actor.Self(ctx), nil }

// EventLoop answers requests for ever: rank 0 the engine's, and the others rank 0's.
func (r *Rank) EventLoop(context.Context) (struct{}, error) {
	if r.leader != nil {
		return struct{}{}, r.leader.serve(func(x matrix.Matrix) (matrix.Matrix, error) { return r.weights.Times(x), nil })
	}
	engine, err := accept(r.listener)
	if err != nil {
		return struct{}{}, err
	}
	return struct{}{}, engine.serve(r.forward)
}

// forward passes x through the stages. The ranks of a stage work at the same time.
func (r *Rank) forward(x matrix.Matrix) (matrix.Matrix, error) {
	for stage := range slices.Chunk(r.peers, tp) {
		for _, peer := range stage {
			if peer == nil { // rank 0 itself
				continue
			}
			if err := peer.Encode(x); err != nil {
				return nil, err
			}
		}
		parts := make([]matrix.Matrix, tp)
		for i, peer := range stage {
			if peer == nil {
				parts[i] = r.weights.Times(x)
			} else if err := peer.Decode(&parts[i]); err != nil {
				return nil, err
			}
		}
		x = slices.Concat(parts...)
	}
	return x, nil
}
