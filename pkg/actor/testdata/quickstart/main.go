package main

import (
	"context"
	"fmt"

	"github.com/troupe-runtime/troupe/pkg/actor"
)

type Shard struct{ model string }

func NewShard(_ context.Context, model string) (*Shard, error) { return &Shard{model}, nil }

func (s *Shard) Forward(ctx context.Context, prompt string) (string, error) {
	return fmt.Sprintf("%s on GPU %d got %q", s.model, actor.Self(ctx).GPUs[0].Index, prompt), nil
}

var shards = actor.Register(NewShard)

func main() { actor.Main(run, actor.LocalCluster(actor.LocalNode{GPUs: 8})) }

func run(ctx context.Context) error {
	shard, err := shards.Spawn(ctx, "qwen", actor.GPUs(1))
	if err != nil {
		return err
	}
	answer, err := actor.Call(ctx, shard, (*Shard).Forward, "2+2?").Get(ctx)
	if err != nil {
		return err
	}
	fmt.Println(answer)
	return nil
}
