package core

import (
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/troupe-runtime/troupe/internal/head/statev1"
	pb "github.com/troupe-runtime/troupe/proto/troupe/v1"
)

// lingerLimit bounds how long an ended job's stream waits for workers that will not go.
const lingerLimit = 10 * time.Second

// A job is a driver's lease. Once ended it has no record, and stays only until its stream is closed.
type job struct {
	id      string
	session Session // 0 while its driver is away
	ended   bool
	owns    possessions
	dying   set[*gang] // dead, with workers whose output may still come
	timer   timer
}

func (j *job) live() bool { return j != nil && !j.ended }

// OpenJob opens or resumes a job, which lasts as long as session.
func (c *Core) OpenJob(session Session, req *pb.RunJobRequest) error {
	if err := checkID("a job", req.JobId); err != nil {
		return err
	}
	if c.past.buried[jobKey+req.JobId] {
		return callerEnded("job %q has ended: it was closed, or its driver was out of touch for too long", req.JobId)
	}
	j := c.jobs[req.JobId]
	if j == nil {
		j = &job{id: req.JobId}
		c.jobs[j.id] = j
		c.journal.put(jobKey+j.id, &statev1.Job{Id: j.id})
		c.event("job", j.id, "", "started")
	}
	if j.session != 0 {
		c.hangUp(j.session, status.Errorf(codes.Aborted, "job %q was resumed on another stream", j.id))
	}
	j.session = session
	c.clock.stop(&j.timer)
	return nil
}

// DriverLeft tells that the stream of a job has broken.
func (c *Core) DriverLeft(session Session, jobID string) {
	if j := c.jobs[jobID]; j.live() && j.session == session {
		j.session = 0
		c.awaitDriver(j, max(c.timeouts.JobGrace, c.clock.settled-c.clock.lived))
	}
}

func (c *Core) awaitDriver(j *job, grace time.Duration) {
	c.clock.start(&j.timer, grace, func() { c.endJob(j, "its driver is gone") })
}

// EndJob answers the request of that name.
func (c *Core) EndJob(req *pb.EndJobRequest) (*pb.EndJobResponse, error) {
	if err := checkID("a job", req.JobId); err != nil {
		return nil, err
	}
	if j := c.jobs[req.JobId]; j.live() {
		c.endJob(j, "it was closed")
		c.settle()
	}
	c.bury(jobKey + req.JobId)
	return &pb.EndJobResponse{}, nil
}

func (c *Core) endJob(j *job, why string) {
	c.event("job", j.id, "", "ended: %s", why)
	c.journal.delete(jobKey + j.id)
	c.bury(jobKey + j.id)
	for _, g := range j.owns.gangs.sorted() {
		c.end(g, c.verdict(g, pb.Death_CAUSE_OWNER_ENDED, "ended with its job"))
	}
	c.releaseClaims(j.owns.claims)
	j.ended = true
	c.removeOrphans(j.owns.groups)
	c.clock.start(&j.timer, lingerLimit, func() { c.closeJob(j) })
	c.closeIfQuiet(j)
}

func (c *Core) closeIfQuiet(j *job) {
	if j.ended && len(j.dying) == 0 {
		c.closeJob(j)
	}
}

func (c *Core) closeJob(j *job) {
	c.clock.stop(&j.timer)
	delete(c.jobs, j.id)
	if j.session != 0 {
		c.hangUp(j.session, nil)
		j.session = 0
	}
}

// HasJob reports whether a job is open, so that opening it again would change no record.
func (c *Core) HasJob(id string) bool { return c.jobs[id].live() }
