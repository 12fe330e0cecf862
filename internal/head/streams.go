package head

import (
	"maps"
	"slices"
	"sync"

	"github.com/troupe-runtime/troupe/internal/head/core"
	pb "github.com/troupe-runtime/troupe/proto/troupe/v1"
)

// A mailbox queues messages for one stream, so that a slow peer holds up nobody else.
type mailbox[T any] struct {
	ready chan struct{} // signalled after each put, and on close

	mu     sync.Mutex
	queue  []T
	closed bool
	err    error
}

func (m *mailbox[T]) signal() {
	select {
	case m.ready <- struct{}{}:
	default:
	}
}

// put returns how many messages now wait.
func (m *mailbox[T]) put(message T) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.closed {
		m.queue = append(m.queue, message)
		m.signal()
	}
	return len(m.queue)
}

// close has the stream end with err, once what is queued has been sent.
func (m *mailbox[T]) close(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.closed {
		m.closed, m.err = true, err
		m.signal()
	}
}

// take returns all that waits, and whether and how the stream ends after that.
func (m *mailbox[T]) take() (queue []T, closed bool, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	queue, m.queue = m.queue, nil
	return queue, m.closed, m.err
}

// streams are the agents and drivers that are connected to a reign.
type streams struct {
	mu      sync.Mutex
	agents  map[core.Session]*agentStream
	drivers map[core.Session]*driverStream
	jobs    map[string]*driverStream // the latest of each job
}

func (s *streams) addAgent(session core.Session, a *agentStream) (remove func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.agents == nil {
		s.agents = map[core.Session]*agentStream{}
	}
	s.agents[session] = a
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.agents, session)
	}
}

func (s *streams) addDriver(session core.Session, jobID string, d *driverStream) (remove func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.drivers == nil {
		s.drivers, s.jobs = map[core.Session]*driverStream{}, map[string]*driverStream{}
	}
	s.drivers[session], s.jobs[jobID] = d, d
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if delete(s.drivers, session); s.jobs[jobID] == d {
			delete(s.jobs, jobID)
		}
	}
}

// agent returns nil if the session has ended.
func (s *streams) agent(session core.Session) *agentStream {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.agents[session]
}

// driver returns nil if the job's driver is away.
func (s *streams) driver(jobID string) *driverStream {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.jobs[jobID]
}

// gossipPeers returns the gossip addresses of a few attached agents other than self.
func (s *streams) gossipPeers(self *agentStream) (addresses []string) {
	left := 4
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, a := range s.agents {
		if a != self && a.gossipAddress != "" && a.welcomed.Load() {
			addresses = append(addresses, a.gossipAddress)
		}
		if left--; left == 0 {
			break
		}
	}
	return addresses
}

func (s *streams) deliver(sends []core.Send, hangups []core.Hangup) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, send := range sends {
		if a := s.agents[send.Session]; a != nil {
			a.send(send.Message)
		}
	}
	for _, hangup := range hangups {
		if a := s.agents[hangup.Session]; a != nil {
			a.close(hangup.Err)
		} else if d := s.drivers[hangup.Session]; d != nil {
			d.close(hangup.Err)
		}
	}
}

// askForCode asks up to limit more peers for some code, drivers first, and notes them in asked.
func (s *streams) askForCode(hash string, asked map[core.Session]bool, limit int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, session := range slices.Concat(slices.Collect(maps.Keys(s.drivers)), slices.Collect(maps.Keys(s.agents))) {
		if asked[session] || limit == 0 {
			continue
		}
		if d := s.drivers[session]; d != nil {
			d.put(&pb.RunJobResponse{CodeWanted: hash})
		} else if a := s.agents[session]; a.welcomed.Load() {
			a.send(&pb.AttachResponse{Kind: &pb.AttachResponse_CodeWanted{CodeWanted: hash}})
		} else {
			continue
		}
		asked[session] = true
		limit--
	}
}
