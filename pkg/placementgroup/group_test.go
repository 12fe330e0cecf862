package placementgroup_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/troupe-runtime/troupe/pkg/actor"
	"github.com/troupe-runtime/troupe/pkg/actor/actortest"
	pg "github.com/troupe-runtime/troupe/pkg/placementgroup"
)

type node = actor.LocalNode

func TestMain(m *testing.M) { actortest.Main(m, actor.LocalCluster(node{GPUs: 4}, node{GPUs: 4})) }

func start(t *testing.T, nodes ...node) context.Context {
	t.Helper()
	t.Parallel()
	ctx, cancel := context.WithTimeout(actortest.Start(t, nodes...), 2*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func create(ctx context.Context, t *testing.T, spec pg.Spec) *pg.Group {
	t.Helper()
	group, err := pg.Create(ctx, spec)
	check(t, err)
	return group
}

func gpus(n int) []pg.Bundle { return pg.Repeat(n, pg.Bundle{GPUs: 1}) }

func wantError(t *testing.T, err, kind error, phrases ...string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) {
		t.Fatalf("got error %v, want one that matches %v", err, kind)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("error %q does not say %q", err, phrase)
		}
	}
}

func wantNodes(t *testing.T, group *pg.Group, want ...string) {
	t.Helper()
	var got []string
	for _, place := range group.Placements() {
		got = append(got, place.Node)
	}
	if !slices.Equal(got, want) {
		t.Errorf("%v is on %q, want %q", group, got, want)
	}
}

func wantState(ctx context.Context, t *testing.T, group *pg.Group, want pg.State) pg.Status {
	t.Helper()
	status, err := group.Status(ctx)
	if err != nil || status.State != want {
		t.Fatalf("%v is %+v, %v; want %s", group, status, err, want)
	}
	return status
}

// whenSeen runs request, and cancels it once seen is true.
func whenSeen(ctx context.Context, seen func() bool, request func(context.Context) error) error {
	requestCtx, cancel := context.WithCancel(ctx)
	result := make(chan error)
	go func() { result <- request(requestCtx) }()
	for !seen() && ctx.Err() == nil {
		time.Sleep(time.Millisecond)
	}
	cancel()
	return <-result
}

func TestSpecDecidesTheNodes(t *testing.T) {
	rack := func(name string) map[string]string { return map[string]string{"rack": name} }
	ctx := start(t, node{Name: "a", GPUs: 2, Labels: rack("r1")}, node{Name: "b", GPUs: 2, Labels: rack("r2")},
		node{Name: "c", GPUs: 2, Labels: rack("r2"), Resources: map[string]float64{"nic": 1}})
	for _, c := range []struct {
		spec  pg.Spec
		nodes []string
	}{
		{pg.Spec{Bundles: gpus(3)}, []string{"a", "a", "b"}},
		{pg.Spec{Bundles: gpus(2), Strategy: pg.StrictPack}, []string{"a", "a"}},
		{pg.Spec{Bundles: gpus(3), Strategy: pg.Spread}, []string{"a", "b", "c"}},
		{pg.Spec{Bundles: gpus(3), Strategy: pg.StrictSpread}, []string{"a", "b", "c"}},
		{pg.Spec{Bundles: gpus(4), Within: "rack"}, []string{"b", "b", "c", "c"}},
		{pg.Spec{Bundles: []pg.Bundle{{GPUs: 1, Node: "c"}, {GPUMemory: 1 << 30, Node: pg.CallerNode}}}, []string{"c", "a"}},
		{pg.Spec{Bundles: []pg.Bundle{{GPUs: 1, Labels: rack("!r1")}}}, []string{"b"}},
		{pg.Spec{Bundles: []pg.Bundle{{Resources: map[string]float64{"nic": 1}}}}, []string{"c"}},
	} {
		group := create(ctx, t, c.spec)
		wantNodes(t, group, c.nodes...)
		check(t, group.Remove(ctx))
	}
}

func TestLookupFindsWhatWasAskedOrListsTheNames(t *testing.T) {
	ctx := start(t, node{GPUs: 4})
	spec := pg.Spec{Name: "llm", Bundles: []pg.Bundle{{GPUs: 1, Node: pg.CallerNode}, {GPUs: 0.5, CPUs: 0.25}, {GPUs: 0.5, CPUs: 0.25}}}
	group := create(ctx, t, spec)
	found, err := pg.Lookup(ctx, "llm")
	check(t, err)
	want := []pg.Bundle{{GPUs: 1, Node: "node-1"}, spec.Bundles[1], spec.Bundles[2]}
	if diff := cmp.Diff(want, found.Bundles()) + cmp.Diff(group.Placements(), found.Placements()); diff != "" || spec.Bundles[0].Node != pg.CallerNode {
		t.Errorf("the spec is now %+v, and the group differs: %s", spec, diff)
	}

	_, err = pg.Lookup(ctx, "lmm")
	wantError(t, err, pg.ErrNotFound, "llm")
	_, err = pg.Create(ctx, spec)
	wantError(t, err, pg.ErrNameTaken, "llm")
	_, err = pg.Current(ctx)
	wantError(t, err, pg.ErrNoGroup)

	check(t, errors.Join(found.Remove(ctx), group.Remove(ctx)))
	wantError(t, group.Wait(ctx), pg.ErrEnded, "removed")
	create(ctx, t, spec)
}

func TestWaitingGroupsSayWhyAndGoByPriority(t *testing.T) {
	ctx := start(t, node{GPUs: 1})
	holder := create(ctx, t, pg.Spec{Name: "holder", Bundles: gpus(1)})
	early, err := pg.Submit(ctx, pg.Spec{Bundles: gpus(1)})
	check(t, err)
	urgent, err := pg.Submit(ctx, pg.Spec{Bundles: gpus(1), Priority: 1})
	check(t, err)
	wantNodes(t, urgent, "")
	if reason := wantState(ctx, t, urgent, pg.Waiting).Reason; reason.Resource != "gpu" || !strings.Contains(strings.Join(reason.Holders, ","), "holder") {
		t.Errorf("the reason is %+v", reason)
	}

	check(t, holder.Remove(ctx))
	check(t, urgent.Wait(ctx))
	wantNodes(t, urgent, "node-1")
	wantState(ctx, t, early, pg.Waiting)
}

func TestCancelledCreateIsWithdrawn(t *testing.T) {
	ctx := start(t, node{GPUs: 1})
	create(ctx, t, pg.Spec{Bundles: gpus(1)})
	exists := func() bool {
		_, err := pg.Lookup(ctx, "late")
		return err == nil
	}
	wantError(t, whenSeen(ctx, exists, func(ctx context.Context) error {
		_, err := pg.Create(ctx, pg.Spec{Name: "late", Bundles: gpus(1)})
		return err
	}), context.Canceled)
	if exists() {
		t.Error("the group is still there")
	}
}

func TestInfeasibleGroupLeavesNoRecordUnlessItWaitsForNodes(t *testing.T) {
	ctx := start(t, node{Name: "login"}, node{Name: "h100", GPUs: 2})
	spec := pg.Spec{Name: "llm", Bundles: []pg.Bundle{{GPUs: 1}, {GPUs: 1, Resources: map[string]float64{"nic": 1}}}}
	_, err := pg.Create(ctx, spec)
	if infeasible, ok := errors.AsType[*pg.InfeasibleError](err); !ok || infeasible.Bundle != 1 || infeasible.Resource != "nic" {
		t.Fatalf("got %#v", err)
	}
	spec.WaitForNodes = true
	group, err := pg.Submit(ctx, spec)
	check(t, err)
	wantState(ctx, t, group, pg.Infeasible)
}

func TestBadSpecSaysWhatToChange(t *testing.T) {
	ctx := start(t, node{GPUs: 2})
	for phrase, spec := range map[string]pg.Spec{
		"at least one":   {},
		"at most 65536":  {Bundles: gpus(math.MaxInt)},
		"negative":       {Bundles: []pg.Bundle{{GPUs: -1}}},
		"finite":         {Bundles: pg.Repeat(2, pg.Bundle{GPUs: math.NaN()})},
		"ask for 1 or 2": {Bundles: []pg.Bundle{{GPUs: 1.5}}},
		"keep one":       {Bundles: []pg.Bundle{{GPUs: 1, GPUMemory: 1}}},
		"use Pack":       {Bundles: gpus(1), Strategy: 9},
		"node-1":         {Bundles: []pg.Bundle{{GPUs: 1, Node: "node-2"}}},
		"valid UTF-8":    {Bundles: gpus(1), Name: "\xff"},
	} {
		_, err := pg.Create(ctx, spec)
		wantError(t, err, nil, phrase)
	}
	nodes, err := pg.Nodes(ctx)
	if err != nil || nodes[0].Available.GPUs != 2 {
		t.Errorf("afterwards the nodes are %+v, %v", nodes, err)
	}
}

func TestSelectRenumbersLikeSlicing(t *testing.T) {
	ctx := start(t, node{GPUs: 4})
	group := create(ctx, t, pg.Spec{Bundles: gpus(4)})
	last := group.Select(3, 1, 2).Select(0, 2)
	indices, err := last.Selection()
	if err != nil || !slices.Equal(indices, []int{3, 2}) || last.Len() != 2 || last.Placements()[0].GPUs[0] != 3 {
		t.Errorf("got %v, %v at %+v", indices, err, last.Placements())
	}
	for phrase, bad := range map[string]*pg.Group{
		"bundles 0 to 1": last.Select(2), "bundle -1": group.Select(-1).Select(0), "twice": group.Select(1, 1), "empty": group.Select(),
	} {
		_, err := bad.Claim(ctx, 0)
		wantError(t, err, nil, phrase)
	}
	wantError(t, last.Remove(ctx), nil, "whole group")
	wantError(t, last.Shrink(ctx, 1), nil, "whole group")
}

func TestClaimIsExclusiveAndLocal(t *testing.T) {
	ctx := start(t, node{GPUs: 1}, node{GPUs: 1})
	group := create(ctx, t, pg.Spec{Bundles: gpus(2)})
	claim, err := group.Claim(ctx, 0)
	if err != nil || claim.Node != "node-1" || len(claim.GPUs) != 1 || !claim.GPUs[0].Simulated {
		t.Fatalf("got %+v, %v", claim, err)
	}
	_, err = group.Claim(ctx, 0)
	wantError(t, err, nil, "bundle 0")
	_, err = group.Claim(ctx, 1)
	wantError(t, err, nil, "node-2")
	_, err = group.Claim(ctx, 2)
	wantError(t, err, nil, "out of range")

	check(t, claim.Release(ctx))
	_, err = group.Claim(ctx, 0)
	check(t, err)
}

func TestGrowAndShrinkLeaveOtherBundlesAlone(t *testing.T) {
	ctx := start(t, node{GPUs: 2}, node{GPUs: 2})
	group := create(ctx, t, pg.Spec{Name: "elastic", Bundles: gpus(1)})
	first := group.Placements()[0]
	check(t, group.Grow(ctx, gpus(2)...))
	wantNodes(t, group, "node-1", "node-1", "node-2")
	if _, ok := errors.AsType[*pg.InfeasibleError](group.Grow(ctx, gpus(2)...)); !ok {
		t.Error("growing past the cluster was not infeasible")
	}

	create(ctx, t, pg.Spec{Bundles: gpus(1)})
	wantError(t, whenSeen(ctx, func() bool {
		seen, err := pg.Lookup(ctx, "elastic")
		return err == nil && seen.Len() == 4
	}, func(ctx context.Context) error { return group.Grow(ctx, gpus(1)...) }), context.Canceled)
	wantState(ctx, t, group, pg.Placed)
	wantNodes(t, group, "node-1", "node-1", "node-2")

	wantError(t, group.Shrink(ctx, 0), nil, "keep 1 to 3")
	check(t, group.Shrink(ctx, 1))
	if diff := cmp.Diff([]pg.Placement{first}, group.Placements()); diff != "" {
		t.Error(diff)
	}
}

func TestNodesSaysWhichIsTheCallersAndWhatIsFree(t *testing.T) {
	ctx := start(t, node{CPUs: 3, GPUs: 2, DeviceList: "4,5"}, node{})
	create(ctx, t, pg.Spec{Bundles: []pg.Bundle{{CPUs: 1, GPUs: 0.5}}})
	nodes, err := pg.Nodes(ctx)
	check(t, err)
	if n := nodes[0]; len(nodes) != 2 || !n.IsCaller || nodes[1].IsCaller ||
		n.Total.CPUs != 3 || n.Available.CPUs != 2 || n.Available.GPUs != 1.5 || n.Devices[1].Index != 5 || !n.Devices[1].Simulated {
		t.Errorf("got %+v", nodes)
	}
}
