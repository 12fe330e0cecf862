package actor_test

import (
	"bytes"
	"context"
	"errors"
	"math"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/troupe-runtime/troupe/pkg/actor"
	pg "github.com/troupe-runtime/troupe/pkg/placementgroup"
)

func TestNameIsUniqueUntilKillReturns(t *testing.T) {
	ctx := start(t)
	first := spawn(ctx, t, actor.Name("engine"))
	wantError(t, try(probes.Spawn(ctx, Setup{}, actor.Name("engine"))).err, actor.ErrNameTaken, "engine")
	equal(t, "found", try(probes.Lookup(ctx, "engine")).must(t).ID(), first.ID())
	wantError(t, try(probes.Lookup(ctx, "motor")).err, actor.ErrNotFound, "engine")
	wantError(t, try(counters.Lookup(ctx, "engine")).err, nil, "not a "+counters.Name())

	check(t, first.Kill(ctx))
	check(t, spawn(ctx, t, actor.Name("engine")).Ready(ctx))
	check(t, first.Kill(ctx))
}

func TestKillAndStatusWorkWhileACallRunsForEver(t *testing.T) {
	ctx := start(t)
	h := spawn(ctx, t, actor.Concurrency(2), actor.Restarts(actor.Unlimited))
	endless := actor.Call0(ctx, h, (*Probe).Hang)
	awaitHanging(ctx, t, h, 1)
	check(t, h.Ready(ctx))
	status := try(h.Status(ctx)).must(t)
	equal(t, "state", status.State, actor.Alive)

	check(t, h.Kill(ctx))
	_, err := actor.Call0(ctx, h, (*Probe).Ping).Get(ctx)
	wantError(t, err, actor.ErrDied)
	equal(t, "a later call may have run", details(t, err).MayHaveRun, false)
	_, err = endless.Get(ctx)
	wantError(t, err, actor.ErrDied)
	equal(t, "the running call may have run", details(t, err).MayHaveRun, true)
	equal(t, "cause", details(t, h.Wait(ctx)).Death.Cause, actor.Killed)
	eventually(ctx, t, "the process is gone", func() bool { return syscall.Kill(status.PID, 0) != nil })
}

func TestCrashGivesSignalNodeAndLastWords(t *testing.T) {
	ctx := start(t)
	_, err := actor.Call0(ctx, spawn(ctx, t), (*Probe).Crash).Get(ctx)
	wantError(t, err, actor.ErrDied, "SIGKILL", "node-1", "famous last words")
	if d := details(t, err).Death; d.Cause != actor.Crashed || d.Signal != syscall.SIGKILL || d.ExitCode != -1 || d.Rank != -1 {
		t.Errorf("got %+v", d)
	}
}

func TestRestartKeepsTheHandleAndRetriesOnlyIfAsked(t *testing.T) {
	ctx := start(t)
	h := spawn(ctx, t, actor.Restarts(1))
	_, err := actor.Call0(ctx, h, (*Probe).Crash).Get(ctx)
	wantError(t, err, actor.ErrUnavailable, "SIGKILL")
	equal(t, "may have run", details(t, err).MayHaveRun, true)
	self := try(actor.Call0(ctx, h, (*Probe).Self).Get(ctx)).must(t)
	if self.ID != h.ID() || self.Incarnation != 2 {
		t.Errorf("after a restart it is %+v", self)
	}

	retried := spawn(ctx, t, actor.Restarts(1), actor.Retries(1))
	equal(t, "incarnation that answered", try(actor.Call0(ctx, retried, (*Probe).Crash).Get(ctx)).must(t), 2)
}

func TestConstructorsFailureReachesQueuedCalls(t *testing.T) {
	ctx := start(t)
	h := try(probes.Spawn(ctx, Setup{Panic: true}, actor.Restarts(3))).must(t)
	_, err := actor.Call0(ctx, h, (*Probe).Ping).Get(ctx)
	wantError(t, err, actor.ErrDied, "no weights")
	if e := details(t, err); e.MayHaveRun || e.Death.Cause != actor.ConstructorFailed || !strings.Contains(e.Stack, "fixtures_test.go") {
		t.Errorf("got %+v with %+v", *e, e.Death)
	}
	wantError(t, h.Ready(ctx), actor.ErrDied, "no weights")
}

func TestConstructorsLargeArgumentAndObjectsSurviveARestart(t *testing.T) {
	ctx := start(t)
	object := try(actor.Put(ctx, pattern(large))).must(t)
	h := try(probes.Spawn(ctx, Setup{Ballast: pattern(large), Object: object}, actor.Restarts(1), actor.Retries(1))).must(t)
	object.Release()
	try(actor.Call0(ctx, h, (*Probe).Crash).Get(ctx)).must(t)
	for _, get := range []func(*Probe, context.Context) ([]byte, error){(*Probe).Ballast, (*Probe).Kept} {
		if !bytes.Equal(try(actor.Call0(ctx, h, get).Get(ctx)).must(t), pattern(large)) {
			t.Error("the second incarnation got other bytes")
		}
	}
}

// Child says how a probe is to spawn another.
type Child struct {
	Detached, NoGroup bool
	GPUs              float64
	Bundle            *int
}

func (*Probe) Spawn(ctx context.Context, child Child) (*actor.Handle[Probe], error) {
	options := []actor.Option{actor.GPUs(child.GPUs)}
	if child.Detached {
		options = append(options, actor.Detached())
	}
	if child.NoGroup {
		options = append(options, actor.NoGroup())
	}
	if child.Bundle != nil {
		options = append(options, actor.Bundle(*child.Bundle))
	}
	return probes.Spawn(ctx, Setup{}, options...)
}

func TestChildrenEndWithTheirSpawnerUnlessDetached(t *testing.T) {
	ctx := start(t)
	parent := spawn(ctx, t)
	child := try(actor.Call(ctx, parent, (*Probe).Spawn, Child{}).Get(ctx)).must(t)
	detached := try(actor.Call(ctx, parent, (*Probe).Spawn, Child{Detached: true}).Get(ctx)).must(t)
	check(t, parent.Kill(ctx))
	equal(t, "cause", details(t, child.Wait(ctx)).Death.Cause, actor.OwnerEnded)
	try(actor.Call0(ctx, detached, (*Probe).Ping).Get(ctx)).must(t)
}

func TestActorWaitsForRoomAndSaysWhy(t *testing.T) {
	ctx := start(t, actor.LocalNode{GPUs: 1})
	holder := spawn(ctx, t, actor.Name("holder"), actor.GPUs(1))
	waiter := spawn(ctx, t, actor.GPUs(1))
	ping := actor.Call0(ctx, waiter, (*Probe).Ping)
	status := try(waiter.Status(ctx)).must(t)
	if status.State != actor.Waiting || !strings.Contains(status.Reason.Message, "holder") {
		t.Errorf("got %+v", status)
	}
	eventually(ctx, t, "a time-out gives the reason", func() bool {
		brief, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
		defer cancel()
		err := waiter.Ready(brief)
		return errors.Is(err, context.DeadlineExceeded) && strings.Contains(err.Error(), "holder")
	})
	check(t, holder.Kill(ctx))
	try(ping.Get(ctx)).must(t)
}

func TestBadRequestsFailAtOnceAndLeaveNothing(t *testing.T) {
	ctx := start(t, actor.LocalNode{GPUs: 2})
	group := createGroup(ctx, t, 2, pg.Bundle{GPUs: 0.5})
	type options = []actor.Option
	for name, bad := range map[string]struct {
		options options
		phrase  string
	}{
		"negative GPUs":        {options{actor.GPUs(-1)}, "negative"},
		"NaN GPUs":             {options{actor.GPUs(math.NaN())}, "finite"},
		"one and a half GPUs":  {options{actor.GPUs(1.5)}, "ask for 1 or 2"},
		"GPUs and GPU memory":  {options{actor.GPUs(1), actor.GPUMemory(1 << 30)}, "keep one"},
		"bundle too high":      {options{actor.In(group), actor.Bundle(2)}, "0 to 1"},
		"bundle negative":      {options{actor.In(group), actor.Bundle(-1)}, "out of range"},
		"bundle past a slice":  {options{actor.In(group.Select(1)), actor.Bundle(1)}, "0 to 0"},
		"bundle with no group": {options{actor.Bundle(0)}, "add In"},
		"bad selection":        {options{actor.In(group.Select(0, 5))}, "bundle 5 is out of range"},
		"nil group":            {options{actor.In(nil)}, "NoGroup"},
		"too big for a bundle": {options{actor.In(group), actor.Bundle(0), actor.GPUs(1)}, "larger bundles"},
		"node inside a group":  {options{actor.In(group), actor.OnNode("node-1")}, "NoGroup"},
		"unknown node":         {options{actor.OnNode("node-9")}, "node-9"},
		"no concurrency":       {options{actor.Concurrency(0)}, "1 or more"},
		"negative restarts":    {options{actor.Restarts(-2)}, "Unlimited"},
		"dimension":            {options{actor.Dim("tp", 1)}, "SpawnGang"},
		"variable":             {options{actor.Env("A=B", "c")}, "A=B"},
		"pattern":              {options{actor.ForwardEnv("*_KEY")}, "prefix"},
		"huge environment":     {options{actor.Env("BIG", strings.Repeat("x", 2<<20))}, "limit of 1048576"},
		"long name":            {options{actor.Name(strings.Repeat("n", 257))}, "256"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := probes.Spawn(ctx, Setup{}, append(options{actor.Name("bad")}, bad.options...)...)
			wantError(t, err, nil, bad.phrase)
			wantError(t, try(probes.Lookup(ctx, "bad")).err, actor.ErrNotFound)
		})
	}

	_, err := probes.Spawn(ctx, Setup{}, actor.GPUs(4))
	if e, ok := errors.AsType[*pg.InfeasibleError](err); !ok || e.Resource != "gpu" || e.Needed != 4 || e.Available != 2 {
		t.Errorf("got %#v, want an infeasible error with the numbers", err)
	}
}
