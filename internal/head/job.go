package head

import (
	"google.golang.org/grpc/status"

	"github.com/troupe-runtime/troupe/internal/head/core"
	pb "github.com/troupe-runtime/troupe/proto/troupe/v1"
)

const (
	// maxOutputBacklog bounds what waits for one driver. Beyond it the oldest output is skipped.
	maxOutputBacklog = 16 << 20
	// outputOverhead is about what a queued message takes beside its data.
	outputOverhead = 256
)

// A driverStream is the head's end of one RunJob.
type driverStream struct {
	mailbox[*pb.RunJobResponse]
	skipOutput bool

	// The mailbox's lock guards these too.
	output  []*pb.Output
	backlog int
}

// relay queues output, and returns how many older bytes had to make room for it.
func (d *driverStream) relay(output *pb.Output) (skipped uint64) {
	if d.skipOutput {
		return 0
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.output = append(d.output, output)
	d.backlog += len(output.Data) + outputOverhead
	for d.backlog > maxOutputBacklog && len(d.output) > 1 {
		oldest := d.pop()
		skipped += uint64(len(oldest.Data))
		d.output[0].Skipped += oldest.Skipped + uint64(len(oldest.Data))
	}
	d.signal()
	return skipped
}

func (d *driverStream) pop() *pb.Output {
	oldest := d.output[0]
	d.output[0] = nil
	d.output = d.output[1:]
	d.backlog -= len(oldest.Data) + outputOverhead
	return oldest
}

// nextOutput returns nil if there is none. The rest stays queued, and so within its bound.
func (d *driverStream) nextOutput() *pb.Output {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.output) == 0 {
		return nil
	}
	return d.pop()
}

// RunJob implements ControlService.
func (s controlService) RunJob(req *pb.RunJobRequest, stream pb.ControlService_RunJobServer) error {
	h, ctx := s.head, stream.Context()
	r, err := h.leading(ctx)
	if err != nil {
		return err
	}
	session := core.Session(h.sessions.Add(1))
	d := &driverStream{skipOutput: req.SkipOutput}
	d.ready = make(chan struct{}, 1)
	defer r.streams.addDriver(session, req.JobId, d)()
	if err := r.openJob(session, req); err != nil {
		return err
	}
	defer r.post(func(c *core.Core) { c.DriverLeft(session, req.JobId) })
	if err := stream.Send(&pb.RunJobResponse{}); err != nil {
		return err
	}
	for {
		queue, closed, ending := d.take()
		output := d.nextOutput()
		if output != nil {
			queue = append(queue, &pb.RunJobResponse{Output: output})
		}
		for _, message := range queue {
			if err := stream.Send(message); err != nil {
				return err
			}
		}
		if output != nil {
			continue
		}
		if closed {
			return ending
		}
		select {
		case <-d.ready:
		case <-r.ctx.Done():
			return h.notLeading()
		case <-ctx.Done():
			return status.FromContextError(ctx.Err()).Err()
		}
	}
}

// openJob lets a job resume even while the store refuses writes, since its driver would take a refusal for its end.
func (r *reign) openJob(session core.Session, req *pb.RunJobRequest) error {
	resuming := false
	_ = r.read(func(c *core.Core) error { // If this fails, so does what follows.
		resuming = c.HasJob(req.JobId)
		return nil
	})
	open := func(c *core.Core) error { return c.OpenJob(session, req) }
	if resuming {
		return r.read(open)
	}
	return r.write(open)
}
