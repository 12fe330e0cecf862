package monitor

import (
	"errors"
	"strconv"

	"github.com/troupe-runtime/troupe/internal/agent"
)

// WatchAgent adds an agent's metrics. It is ready while it is in touch with the leading head.
func (m *Monitor) WatchAgent(stats func() agent.Stats) {
	m.SetReadiness(func() error {
		if !stats().Attached {
			return errors.New("not in touch with a leading head")
		}
		return nil
	})
	m.watch(func(s samples) {
		now := stats()
		s.gauge("agent_attached", "Whether the agent is in touch with the leading head.", bit(now.Attached))
		s.counter("agent_attachments_total", "Times that the agent has attached to a head.", float64(now.Attachments))
		s.gauge("agent_workers", "Workers that run or are starting.", float64(now.Workers))
		s.gauge("agent_workers_stuck", "Workers that were killed and are not gone.", float64(now.StuckWorkers))
		s.counter("agent_workers_started_total", "Workers started.", float64(now.WorkersStarted))
		s.counter("agent_workers_failed_total", "Workers that crashed or could not start.", float64(now.WorkersFailed))
		s.counter("agent_output_bytes_total", "Bytes that workers wrote.", float64(now.OutputBytes))
		s.counter("agent_output_skipped_bytes_total", "Bytes of output that came too fast to send to a driver.", float64(now.OutputSkippedBytes))
		s.gauge("agent_code_bytes", "Bytes of shipped code on disk.", float64(now.CodeBytes))
		s.gauge("agent_objects", "Objects in the store.", float64(now.Objects.Objects))
		s.gauge("agent_object_store_used_bytes", "Bytes of objects in the store.", float64(now.Objects.UsedBytes))
		s.gauge("agent_object_store_capacity_bytes", "The size of the store.", float64(now.Objects.CapacityBytes))
		s.counter("agent_object_fetched_bytes_total", "Bytes of objects fetched from other nodes.", float64(now.Objects.FetchedBytes))
		for _, gpu := range now.GPUs {
			index := strconv.Itoa(gpu.Index)
			s.gauge("agent_gpu_healthy", "Whether the GPU is in use by the cluster.", bit(gpu.Fault == ""), "gpu", index)
			s.gauge("agent_gpu_memory_bytes", "The GPU's memory.", float64(gpu.MemoryBytes), "gpu", index)
			if gpu.Utilization >= 0 {
				s.gauge("agent_gpu_memory_used_bytes", "The GPU's memory in use.", float64(gpu.MemoryUsedBytes), "gpu", index)
				s.gauge("agent_gpu_utilization_ratio", "The part of the time in which the GPU was computing.", float64(gpu.Utilization)/100, "gpu", index)
			}
		}
	})
}

func bit(set bool) float64 {
	if set {
		return 1
	}
	return 0
}
