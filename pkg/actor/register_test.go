package actor_test

import (
	"context"
	"fmt"
	"iter"
	"testing"

	"github.com/troupe-runtime/troupe/pkg/actor"
)

type (
	takesChannel struct{}
	streamsFuncs struct{}
	plain        struct{}
	secret       struct{ _ int }
)

func (*takesChannel) Feed(context.Context, struct{ Jobs chan int }) (int, error) { return 0, nil }
func (*streamsFuncs) Hooks(context.Context) iter.Seq2[func(), error]             { return nil }

func construct[T, A any](context.Context, A) (*T, error) { return new(T), nil }

func identical[A any](_ context.Context, a A) (A, error) { return a, nil }

func panicOf(f func()) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("%v", value)
		}
	}()
	f()
	return nil
}

// Package-level variables are set before Main begins, in this order.
var (
	errSecondActor = panicOf(func() { actor.Register(construct[plain, int]); actor.Register(construct[plain, string]) })
	errSecondTask  = panicOf(func() { actor.RegisterTask(identical[int]); actor.RegisterTask(identical[int]) })
)

func TestRegisterRefusesWhatCouldNotWork(t *testing.T) {
	wantError(t, errSecondActor, nil, "actor_test.plain twice")
	wantError(t, errSecondTask, nil, "twice", "With")
	wantError(t, panicOf(func() { actor.Register(construct[secret, int]) }), nil, "after Main began")
	wantError(t, panicOf(func() { actor.RegisterTask(identical[bool]) }), nil, "after Main began")
	wantError(t, panicOf(func() { actor.Register(construct[takesChannel, int]) }), nil, "method Feed", "field Jobs", "chan int")
	wantError(t, panicOf(func() { actor.Register(construct[streamsFuncs, int]) }), nil, "method Hooks", "its result")
	wantError(t, panicOf(func() { actor.Register(construct[plain, secret]) }), nil, "constructor", "only unexported fields")
	wantError(t, panicOf(func() { actor.RegisterTask(identical[func()]) }), nil, "its argument")
	wantError(t, panicOf(func() { actor.Register[plain, int](nil) }), nil, "nil")
}

// Box is generic, and has its method from an embedded type with a value receiver.
type Box[T any] struct{ lid[T] }

type lid[T any] struct{ content T }

func (l lid[T]) Peek(context.Context) (T, error) { return l.content, nil }

func newBox[T any](ctx context.Context, content T) (*Box[T], error) {
	return &Box[T]{lid[T]{content}}, ctx.Err()
}

var (
	intBoxes, stringBoxes = actor.Register(newBox[int]), actor.Register(newBox[string])
	sameString            = actor.RegisterTask(identical[string])
)

func TestGenericTypesAndPromotedMethodsCanBeCalled(t *testing.T) {
	ctx := start(t)
	equal(t, "int", try(actor.Call0(ctx, try(intBoxes.Spawn(ctx, 1)).must(t), (*Box[int]).Peek).Get(ctx)).must(t), 1)
	equal(t, "string", try(actor.Call0(ctx, try(stringBoxes.Spawn(ctx, "a")).must(t), (*Box[string]).Peek).Get(ctx)).must(t), "a")
	equal(t, "task", try(sameString.Run(ctx, "b").Get(ctx)).must(t), "b")
}
