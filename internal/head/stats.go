package head

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/troupe-runtime/troupe/internal/head/core"
	pb "github.com/troupe-runtime/troupe/proto/troupe/v1"
)

// Stats is a snapshot of a head, for metrics. The keys of its maps are few and fixed.
type Stats struct {
	// Leading says whether this head leads. Term, Census and GPUs are zero if it does not.
	Leading bool
	Term    uint64
	core.Census
	GPUs GPUStats

	// The rest count up from the start of the process.
	Requests           map[Request]uint64
	Commits            uint64
	FailedCommits      uint64
	CommittedRecords   uint64
	CommitTime         time.Duration
	SkippedOutputBytes uint64 // that drivers were too slow for

	CodeBytes int64 // on disk now
}

// GPUStats counts the devices of live nodes. Shares count as fractions.
type GPUStats struct {
	Total   float64
	Held    float64
	Idle    float64 // held by bundles, and used by no actor or claim
	Faulted float64
}

// A Request is a kind of request that has been answered.
type Request struct {
	Method string // in full, as /troupe.v1.ControlService/GetGroup
	Code   codes.Code
}

type counters struct {
	skippedBytes atomic.Uint64

	mu    sync.Mutex
	stats Stats
}

func (c *counters) answered(method string, code codes.Code) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stats.Requests == nil {
		c.stats.Requests = map[Request]uint64{}
	}
	c.stats.Requests[Request{method, code}]++
}

func (c *counters) committed(records int, took time.Duration, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stats.CommitTime += took
	if err != nil {
		c.stats.FailedCommits++
		return
	}
	c.stats.Commits++
	c.stats.CommittedRecords += uint64(records)
}

func (c *counters) snapshot() Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	stats := c.stats
	stats.Requests, stats.SkippedOutputBytes = maps.Clone(stats.Requests), c.skippedBytes.Load()
	return stats
}

// Stats walks the whole cluster, and is meant to be called every few seconds at most. It never waits for the disk.
func (h *Head) Stats() Stats {
	stats := h.counters.snapshot()
	stats.CodeBytes = h.config.Code.UsedBytes()
	r, _ := h.current()
	if r == nil {
		return stats
	}
	nodes, err := collect(r, &pb.ListNodesRequest{}, (*core.Core).ListNodes, (*core.Core).Node)
	if err != nil {
		return stats
	}
	_, err = r.apply(func(c *core.Core) error {
		stats.Census = c.Census()
		return nil
	})
	if err == nil {
		stats.Leading, stats.Term, stats.GPUs = true, r.term.Number, countGPUs(nodes)
	}
	return stats
}

func countGPUs(nodes []*pb.Node) (count GPUStats) {
	for _, n := range nodes {
		if n.State == pb.Node_STATE_DEAD {
			continue
		}
		for _, g := range n.Gpus {
			count.Total++
			if g.Fault != "" {
				count.Faulted++
			}
			for _, holder := range g.Holders {
				count.Held += holder.Share
				if holder.Idle {
					count.Idle += holder.Share
				}
			}
		}
	}
	return count
}
