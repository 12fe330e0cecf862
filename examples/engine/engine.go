package main

import (
	"context"
	"errors"

	"github.com/troupe-runtime/troupe/examples/internal/matrix"
	"github.com/troupe-runtime/troupe/pkg/actor"
	pg "github.com/troupe-runtime/troupe/pkg/placementgroup"
)

var engines = actor.Register(NewEngine)

// An Engine owns the ranks of a model. It has no GPU itself.
type Engine struct {
	bundles *pg.Group // its own first
	ranks   *actor.Gang[Rank]
	loops   actor.Futures[struct{}]
	leader  *link
}

// NewEngine finds out where it is. Nothing has to be passed in, and no probe started.
func NewEngine(ctx context.Context, _ struct{}) (*Engine, error) {
	group, err := pg.Current(ctx)
	if err != nil {
		return nil, err
	}
	order := make([]int, group.Len())
	for i := range order {
		order[i] = (actor.Self(ctx).Bundle + i) % group.Len()
	}
	return &Engine{bundles: group.Select(order...)}, nil
}

// Start starts the ranks, sends each into its event loop, and returns who and where they are.
func (e *Engine) Start(ctx context.Context, config Config) (infos []actor.Identity, err error) {
	e.ranks, err = ranks.SpawnGang(ctx, pp*tp, config, actor.Name("rank"), actor.In(e.bundles), actor.GPUs(1),
		actor.Dim("pp", pp), actor.Dim("tp", tp), actor.WithinNode("tp"))
	if err != nil {
		return nil, err
	}
	// If a constructor fails, all ranks end, and this error names the one that failed.
	if infos, err = actor.Broadcast0(ctx, e.ranks, (*Rank).Info).Get(ctx); err != nil {
		return nil, err
	}
	e.loops = actor.Broadcast0(ctx, e.ranks, (*Rank).EventLoop)
	e.leader, err = dial(infos[0].Rendezvous)
	return infos, err
}

// Generate runs the model, through rank 0's event loop.
func (e *Engine) Generate(_ context.Context, x matrix.Matrix) (answer matrix.Matrix, err error) {
	if err := e.leader.Encode(x); err != nil {
		return nil, err
	}
	err = e.leader.Decode(&answer)
	return answer, err
}

// Shutdown kills the ranks in the middle of their calls, and returns how many of those it has seen end.
func (e *Engine) Shutdown(ctx context.Context) (ended int, err error) {
	if err := e.ranks.Kill(ctx); err != nil {
		return 0, err
	}
	for _, loop := range e.loops {
		// A loop may see its peer's socket close just before it is killed itself.
		if _, err := loop.Get(ctx); !errors.Is(err, actor.ErrDied) && !errors.Is(err, actor.ErrFailed) {
			return ended, errors.Join(errors.New("an event loop was not ended by the kill"), err)
		}
		ended++
	}
	return ended, nil
}
