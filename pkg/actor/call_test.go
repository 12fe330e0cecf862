package actor_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/troupe-runtime/troupe/pkg/actor"
)

func TestCallsRunInOrderEvenBeforeTheActorIsReady(t *testing.T) {
	ctx := start(t)
	h := spawn(ctx, t)
	var want []int
	for i := range 25_000 { // More than the worker's credit and the sender's queue together.
		actor.Call(ctx, h, (*Probe).Append, i)
		want = append(want, i)
	}
	equal(t, "order", try(actor.Call0(ctx, h, (*Probe).Log).Get(ctx)).must(t), want)
}

func TestArgumentIsEncodedBeforeCallReturns(t *testing.T) {
	ctx := start(t)
	h := spawn(ctx, t)
	for _, size := range []int{10, large} {
		argument := pattern(size)
		echo := actor.Call(ctx, h, (*Probe).Echo, argument)
		argument[1] = 99
		equal(t, "second byte", try(echo.Get(ctx)).must(t)[1], 0)
	}
}

func TestMethodsErrorAndPanicCarryTheirStackAndSpareTheActor(t *testing.T) {
	ctx := start(t)
	h := spawn(ctx, t, actor.Name("oracle"))

	_, err := actor.Call(ctx, h, (*Probe).Fail, "no answer").Get(ctx)
	wantError(t, err, actor.ErrFailed, "oracle.Fail: no answer")
	if e := details(t, err); !e.MayHaveRun || e.Type != "*errors.errorString" || !strings.Contains(e.Stack, "fixtures_test.go") {
		t.Errorf("got %+v", *e)
	}
	_, err = actor.Call0(ctx, h, (*Probe).Panic).Get(ctx)
	wantError(t, err, actor.ErrFailed, "panic: at the disco")
	if e := details(t, err); !strings.Contains(e.Stack, "(*Probe).Panic") {
		t.Errorf("the stack lacks the method:\n%s", e.Stack)
	}
	equal(t, "a later call", try(actor.Call(ctx, h, (*Probe).Double, 21).Get(ctx)).must(t), 42)
}

func TestGetsContextBoundsOnlyTheWaitAndCallsContextCancels(t *testing.T) {
	ctx := start(t)
	h := spawn(ctx, t, actor.Concurrency(3))
	callCtx, cancel := context.WithCancel(ctx)
	cancelled, spared := actor.Call0(callCtx, h, (*Probe).Hang), actor.Call0(ctx, h, (*Probe).Hang)
	awaitHanging(ctx, t, h, 2)

	brief, stop := context.WithTimeout(ctx, time.Millisecond)
	defer stop()
	_, err := spared.Get(brief)
	wantError(t, err, context.DeadlineExceeded)

	cancel()
	_, err = cancelled.Get(ctx)
	wantError(t, err, context.Canceled)
	actor.Call0(ctx, h, (*Probe).Open)
	equal(t, "the call whose wait timed out", try(spared.Get(ctx)).must(t), 1)
}

func TestCancelledCallThatWasQueuedNeverRuns(t *testing.T) {
	ctx := start(t)
	h := spawn(ctx, t)
	running, queued := actor.Call0(ctx, h, (*Probe).Hang), actor.Call(ctx, h, (*Probe).Append, 1)
	queued.Cancel()
	_, err := queued.Get(ctx)
	wantError(t, err, context.Canceled)
	equal(t, "may have run", details(t, err).MayHaveRun, false)
	running.Cancel()
	equal(t, "log", len(try(actor.Call0(ctx, h, (*Probe).Log).Get(ctx)).must(t)), 0)
}

func TestStreamIsOrderedEndsOnErrorAndStopsWithItsLoop(t *testing.T) {
	ctx := start(t)
	h := spawn(ctx, t)
	next := 0
	for n, err := range actor.Stream(ctx, h, (*Probe).Count, 5000) {
		if err != nil || n != next {
			t.Fatalf("item %d is %d, %v", next, n, err)
		}
		next++
	}
	equal(t, "items", next, 5000)

	var seen []string
	for word, err := range actor.Stream0(ctx, h, (*Probe).Stumble) {
		if err != nil {
			wantError(t, err, actor.ErrFailed, "tripped")
			word = "error"
		}
		seen = append(seen, word)
	}
	equal(t, "failing stream", seen, []string{"first", "error"})

	for _, err := range actor.Stream(ctx, h, (*Probe).Count, -1) {
		check(t, err)
		break
	}
	// The actor is serial, so this returns only if the endless stream was cancelled.
	if n := try(actor.Call0(ctx, h, (*Probe).Yielded).Get(ctx)).must(t); n > 100_000 {
		t.Errorf("the stream ran %d items ahead of its reader", n)
	}
}

func TestClosureIsRefusedWithTheRightForm(t *testing.T) {
	ctx := start(t)
	closure := func(p *Probe, ctx context.Context, n int) (int, error) { return p.Append(ctx, n) }
	_, err := actor.Call(ctx, spawn(ctx, t), closure, 1).Get(ctx)
	wantError(t, err, nil, "(*Probe).Method")
}

func (*Probe) Shout(_ context.Context, s *wrapperspb.StringValue) (*wrapperspb.StringValue, error) {
	return wrapperspb.String(strings.ToUpper(s.GetValue())), nil
}

func TestInvokeCallsByNameAndSaysWhatIsWrong(t *testing.T) {
	ctx := start(t)
	spawn(ctx, t, actor.Name("stranger"))
	h := try(actor.Lookup(ctx, "stranger")).must(t)

	four := actor.Invoke[int](ctx, h, "Double", 2)
	equal(t, "a future as argument", try(actor.Invoke[int](ctx, h, "Double", four).Get(ctx)).must(t), 8)
	shout := actor.Invoke[*wrapperspb.StringValue](ctx, h, "Shout", wrapperspb.String("hi"))
	equal(t, "protobuf", try(shout.Get(ctx)).must(t).Value, "HI")
	var items []int
	for n, err := range actor.InvokeStream[int](ctx, h, "Count", 3) {
		items = append(items, try(n, err).must(t))
	}
	equal(t, "stream", items, []int{0, 1, 2})

	for _, bad := range []struct {
		call   *actor.Future[int]
		kind   error
		phrase string
	}{
		{actor.Invoke[int](ctx, h, "Triple", 1), actor.ErrNoSuchMethod, `"Double"`},
		{actor.Invoke[int](ctx, h, "Double", "two"), actor.ErrBadArgument, "int"},
		{actor.Invoke[int](ctx, h, "Double"), actor.ErrBadArgument, "no argument"},
		{actor.Invoke[int](ctx, h, "Double", 1, 2), actor.ErrBadArgument, "given 2"},
		{actor.Invoke[int](ctx, h, "Ping", 1), actor.ErrBadArgument, "takes no argument"},
		{actor.Invoke[int](ctx, h, "Count", 1), actor.ErrBadArgument, "streams"},
		{actor.Invoke[int](ctx, h, "Double", func() {}), nil, "cannot cross"},
	} {
		_, err := bad.call.Get(ctx)
		wantError(t, err, bad.kind, bad.phrase)
	}
}

func (*Probe) Relay(ctx context.Context, to *actor.Handle[Probe]) (int, error) {
	return actor.Call(ctx, to, (*Probe).Append, 7).Get(ctx)
}

func (*Probe) Handle(ctx context.Context) (*actor.Handle[Probe], error) { return probes.Self(ctx) }

func TestHandleCanBePassedAndReturned(t *testing.T) {
	ctx := start(t, actor.LocalNode{}, actor.LocalNode{})
	a, b := spawn(ctx, t, actor.OnNode("node-1")), spawn(ctx, t, actor.OnNode("node-2"))
	returned := try(actor.Call0(ctx, b, (*Probe).Handle).Get(ctx)).must(t)
	equal(t, "id", returned.ID(), b.ID())
	try(actor.Call(ctx, a, (*Probe).Relay, returned).Get(ctx)).must(t)
	equal(t, "log", try(actor.Call0(ctx, returned, (*Probe).Log).Get(ctx)).must(t), []int{7})
}

func (*Probe) PingAll(ctx context.Context, gang *actor.Gang[Probe]) ([][]byte, error) {
	return actor.Broadcast0(ctx, gang, (*Probe).Ping).Get(ctx)
}

func TestWaitingOnYourOwnSerialActorIsAnError(t *testing.T) {
	ctx := start(t)
	serial, concurrent := spawn(ctx, t), spawn(ctx, t, actor.Concurrency(2))
	gang := spawnGang(ctx, t, 2)
	gather := actor.Call(ctx, gang.Rank(1), (*Probe).PingAll, gang)
	_, err := actor.Call(ctx, serial, (*Probe).Relay, serial).Get(ctx)
	wantError(t, err, actor.ErrFailed, actor.ErrSelfWait.Error())
	wantError(t, try(gather.Get(ctx)).err, actor.ErrFailed, actor.ErrSelfWait.Error())
	equal(t, "with room for both", try(actor.Call(ctx, concurrent, (*Probe).Relay, concurrent).Get(ctx)).must(t), 1)
}

func TestNilAndZeroValuesAreErrorsAndNotPanics(t *testing.T) {
	ctx := start(t)
	errs := []error{
		try(actor.Call0(ctx, nil, (*Probe).Ping).Get(ctx)).err,
		try(actor.Call0(ctx, new(actor.Handle[Probe]), (*Probe).Ping).Get(ctx)).err,
		try(actor.Broadcast0(ctx, nil, (*Probe).Ping).Get(ctx)).err,
		try(actor.CallWith(ctx, spawn(ctx, t), (*Probe).Double, nil).Get(ctx)).err,
		try(new(actor.Future[int]).Get(ctx)).err,
		try(probes.Self(ctx)).err,
	}
	for i, err := range errs {
		if _, remote := errors.AsType[*actor.Error](err); err == nil || remote {
			t.Errorf("case %d: got %v, want an error before anything is sent", i, err)
		}
	}
}

func TestHandlePrintsAsItsNameOrID(t *testing.T) {
	ctx := start(t)
	named, unnamed := spawn(ctx, t, actor.Name("printed")), spawn(ctx, t)
	equal(t, "named", named.String(), `actor "printed"`)
	equal(t, "unnamed", unnamed.String(), `actor "`+unnamed.ID()+`"`)
}

func (*Probe) Goexit(context.Context) (int, error) {
	runtime.Goexit()
	return 0, nil
}

func TestMethodThatEndsItsGoroutineDoesNotHang(t *testing.T) {
	ctx := start(t)
	wantError(t, try(actor.Call0(ctx, spawn(ctx, t), (*Probe).Goexit).Get(ctx)).err, actor.ErrDied)
}

func TestGetThatGivesUpSaysWhyTheActorHasNoPlace(t *testing.T) {
	ctx := start(t, actor.LocalNode{GPUs: 1})
	spawn(ctx, t, actor.Name("first"), actor.GPUs(1))
	second := spawn(ctx, t, actor.Name("second"), actor.GPUs(1))
	ended, cancel := context.WithCancel(ctx)
	cancel()
	wantError(t, try(actor.Call0(ctx, second, (*Probe).Ping).Get(ended)).err, context.Canceled, fmt.Sprint(second, " is waiting"), "first")
}
