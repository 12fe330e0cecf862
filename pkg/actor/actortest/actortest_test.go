package actortest_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/troupe-runtime/troupe/pkg/actor"
	"github.com/troupe-runtime/troupe/pkg/actor/actortest"
)

var countGPUs = actor.RegisterTask(func(ctx context.Context, _ struct{}) (int, error) {
	return len(actor.Self(ctx).GPUs), nil
})

func TestMain(m *testing.M) { actortest.Main(m) }

func TestTaskGetsItsGPUs(t *testing.T) {
	ctx := actortest.Start(t, actor.LocalNode{GPUs: 8})
	n, err := countGPUs.With(actor.GPUs(2)).Run(ctx, struct{}{}).Get(ctx)
	if err != nil || n != 2 {
		t.Fatalf("got %d, %v", n, err)
	}
}

func TestClusterEndsWithItsTest(t *testing.T) {
	var ctx context.Context
	var socket string
	t.Run("owner", func(t *testing.T) {
		ctx = context.WithoutCancel(actortest.Start(t))
		env, err := actortest.Environ(ctx)
		if err != nil {
			t.Fatal(err)
		}
		for _, entry := range (&exec.Cmd{Env: env}).Environ() {
			if path, ok := strings.CutPrefix(entry, "TROUPE_ADDRESS=unix://"); ok {
				socket = path
			}
		}
		if _, err := os.Stat(socket); err != nil {
			t.Fatal(err)
		}
	})
	if _, err := os.Stat(socket); err == nil {
		t.Errorf("%s is still there", socket)
	}
	if _, err := countGPUs.Run(ctx, struct{}{}).Get(ctx); err == nil || !strings.Contains(err.Error(), "closed") {
		t.Errorf("a task on the ended cluster gave %v", err)
	}
}

// Under [actortest.Main], code that has no test of its own shares one cluster.
func ExampleMain() {
	ctx := context.Background()
	fmt.Println(countGPUs.Run(ctx, struct{}{}).Get(ctx))
	// Output: 0 <nil>
}
