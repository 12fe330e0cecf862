package monitor

import (
	"path"
	"strings"

	"github.com/troupe-runtime/troupe/internal/head"
	troupev1 "github.com/troupe-runtime/troupe/proto/troupe/v1"
)

// WatchHead adds a head's metrics. Only the leader describes the cluster, so sums over the heads are right.
func (m *Monitor) WatchHead(stats func() head.Stats) {
	m.watch(func(s samples) {
		now := stats()
		s.gauge("head_leading", "Whether this head leads.", bit(now.Leading))
		for request, count := range now.Requests {
			s.counter("head_requests_total", "Requests answered.", float64(count), "method", path.Base(request.Method), "code", request.Code.String())
		}
		s.counter("head_commits_total", "Batches of changes committed.", float64(now.Commits))
		s.counter("head_commits_failed_total", "Batches that could not be committed.", float64(now.FailedCommits))
		s.counter("head_committed_records_total", "Records written or deleted.", float64(now.CommittedRecords))
		s.counter("head_commit_seconds_total", "Time spent in commits.", now.CommitTime.Seconds())
		s.counter("head_output_skipped_bytes_total", "Bytes of output that drivers were too slow for.", float64(now.SkippedOutputBytes))
		s.gauge("head_code_bytes", "Bytes of shipped code on disk.", float64(now.CodeBytes))
		if !now.Leading {
			return
		}
		s.gauge("head_term", "The number of this head's term as leader.", float64(now.Term))
		s.gauge("agents_attached", "Nodes whose agent is in touch.", float64(now.Agents))
		s.gauge("jobs", "Open jobs.", float64(now.Jobs))
		byState(s, "nodes", "Nodes, recently dead ones too.", now.Nodes, troupev1.Node_State_name)
		byState(s, "groups", "Placement groups, recently removed ones too.", now.Groups, troupev1.Group_State_name)
		byState(s, "actors", "Actors, recently dead ones too.", now.Actors, troupev1.Actor_State_name)
		s.gauge("gpus", "GPUs of live nodes.", now.GPUs.Total)
		s.gauge("gpus_held", "GPUs held by bundles and actors, counting shares as fractions.", now.GPUs.Held)
		s.gauge("gpus_idle", "GPUs held by bundles in which nothing runs.", now.GPUs.Idle)
		s.gauge("gpus_faulted", "GPUs that are out of use.", now.GPUs.Faulted)
	})
}

// byState reports every state, at zero too, so that an alert has a series to watch.
func byState[State ~int32](s samples, name, help string, counts map[State]int, states map[int32]string) {
	for number, state := range states {
		if number != 0 {
			s.gauge(name, help, float64(counts[State(number)]), "state", strings.ToLower(strings.TrimPrefix(state, "STATE_")))
		}
	}
}
