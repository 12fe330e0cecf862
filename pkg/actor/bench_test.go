package actor_test

import (
	"testing"

	"github.com/troupe-runtime/troupe/pkg/actor"
	"github.com/troupe-runtime/troupe/pkg/actor/actortest"
)

const batch = 1000

func perSecond(b *testing.B, units int) {
	b.ReportMetric(float64(b.N*units)/b.Elapsed().Seconds(), "/s")
}

func BenchmarkCallSync(b *testing.B) {
	ctx := actortest.Start(b)
	h := spawn(ctx, b)
	check(b, h.Ready(ctx))
	for b.Loop() {
		if _, err := actor.Call0(ctx, h, (*Probe).Ping).Get(ctx); err != nil {
			b.Fatal(err)
		}
	}
	perSecond(b, 1)
}

func BenchmarkCallPipelined(b *testing.B) {
	ctx := actortest.Start(b)
	h := spawn(ctx, b)
	check(b, h.Ready(ctx))
	results := make(actor.Futures[[]byte], batch)
	for b.Loop() {
		for i := range results {
			results[i] = actor.Call0(ctx, h, (*Probe).Ping)
		}
		try(results.Get(ctx)).must(b)
	}
	perSecond(b, batch)
}

func BenchmarkBroadcast8(b *testing.B) {
	ctx := actortest.Start(b)
	gang := spawnGang(ctx, b, 8)
	check(b, gang.Ready(ctx))
	for b.Loop() {
		try(actor.Broadcast0(ctx, gang, (*Probe).Ping).Get(ctx)).must(b)
	}
	perSecond(b, 1)
}

func BenchmarkStream(b *testing.B) {
	ctx := actortest.Start(b)
	h := spawn(ctx, b)
	check(b, h.Ready(ctx))
	for b.Loop() {
		for _, err := range actor.Stream(ctx, h, (*Probe).Count, batch) {
			if err != nil {
				b.Fatal(err)
			}
		}
	}
	perSecond(b, batch)
}

func BenchmarkTaskPipelined(b *testing.B) {
	ctx := actortest.Start(b)
	results := make(actor.Futures[int], batch)
	for b.Loop() {
		for i := range results {
			results[i] = increment.Run(ctx, i)
		}
		try(results.Get(ctx)).must(b)
	}
	perSecond(b, batch)
}

func BenchmarkLargeArgument(b *testing.B) {
	ctx := actortest.Start(b)
	h, payload := spawn(ctx, b), pattern(64<<20)
	check(b, h.Ready(ctx))
	b.SetBytes(int64(len(payload)))
	for b.Loop() {
		try(actor.Call(ctx, h, (*Probe).Size, payload).Get(ctx)).must(b)
	}
}
