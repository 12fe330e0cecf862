package agent

import (
	"slices"
	"testing"

	troupev1 "github.com/troupe-runtime/troupe/proto/troupe/v1"
)

func TestBacklogIsBoundedAndDelaysNoDeath(t *testing.T) {
	const chunks = 2 * workerBacklogBytes / chunkBytes
	o, data := newOutbox(), make([]byte, chunkBytes)
	floods := make([]mailbox, 8)
	for i := range floods {
		for range chunks {
			o.addOutput(&floods[i], &troupev1.JobOutput{Output: &troupev1.Output{Data: data}})
		}
		o.setStatus(&floods[i], &troupev1.WorkerStatus{Phase: troupev1.WorkerStatus_PHASE_GONE})
	}
	if o.backlogBytes > nodeBacklogBytes+len(floods)*2*chunkBytes || floods[0].backlogBytes > workerBacklogBytes {
		t.Errorf("the backlog is %d bytes, %d of them one worker's", o.backlogBytes, floods[0].backlogBytes)
	}

	var sent, skipped uint64
	var phases []troupev1.WorkerStatus_Phase
	for turn := 1; len(o.turns) > 0; turn++ {
		for _, message := range o.take() {
			output := message.GetOutput().GetOutput()
			sent, skipped = sent+uint64(len(output.GetData())), skipped+output.GetSkipped()
			if status := message.GetStatus(); status != nil {
				phases = append(phases, status.Phase)
			}
		}
		if turn == len(floods) && len(phases) != len(floods) {
			t.Errorf("after a turn each, only %d deaths are known", len(phases))
		}
	}
	finals := slices.DeleteFunc(phases, func(p troupev1.WorkerStatus_Phase) bool { return p != troupev1.WorkerStatus_PHASE_GONE })
	if sent+skipped != uint64(len(floods)*chunks*chunkBytes) || skipped != o.skipped() || o.backlogBytes != 0 || len(finals) != len(floods) {
		t.Errorf("sent %d, skipped %d, kept %d; %d final statuses", sent, skipped, o.backlogBytes, len(finals))
	}
}
