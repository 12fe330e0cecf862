package frame

import (
	"fmt"
	"time"
)

// stallTimeout is how long a peer's host may acknowledge nothing of what it is sent. Keepalive finds a vanished
// host just as soon, but only on a connection with nothing in flight: otherwise the kernel tries for a quarter of an hour.
//
// TCP_USER_TIMEOUT would be simpler, but it also ends the connection to a process that is merely stopped, once
// its buffer is full.
const stallTimeout = 30 * time.Second

// checksPerTimeout is how often a connection with bytes in flight is looked at. An idle one never is.
const checksPerTimeout = 6

// watchForStall is called with mu held, whenever there are bytes for the kernel.
func (s *socket) watchForStall() {
	if s.stallTimeout > 0 && s.stallCheck == nil {
		s.stallCheck = time.AfterFunc(s.stallTimeout/checksPerTimeout, s.checkForStall)
	}
}

func (s *socket) checkForStall() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stallCheck = nil
	switch pending, ignoredFor := delivery(s.raw); {
	case ignoredFor >= s.stallTimeout:
		s.stalled.Store(true)
		s.Close()
	case pending, s.draining:
		s.watchForStall()
	}
}

// Read says so if a stall is why the connection has ended.
func (s *socket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	if err != nil && s.stalled.Load() {
		err = fmt.Errorf("the host at %v has acknowledged nothing for %v", s.RemoteAddr(), s.stallTimeout)
	}
	return n, err
}
