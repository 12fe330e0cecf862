package frame

import (
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"syscall"
)

// A socket is a connection whose Write never blocks: what the kernel will not take waits in a backlog, until drain.
// It sits below TLS, which cannot resume a write that was cut short.
type socket struct {
	net.Conn
	raw syscall.RawConn

	mu       sync.Mutex
	backlog  []byte
	draining bool
	corked   bool   // Writes go to the backlog, to leave together.
	accepted uint64 // Bytes that the kernel has taken.

	// The argument and results of attempt, which is bound once so that a write allocates nothing.
	attempt func(fd uintptr) bool
	data    []byte
	n       int
	err     error
}

func newSocket(conn net.Conn) (*socket, error) {
	withDescriptor, ok := conn.(syscall.Conn)
	if !ok {
		return nil, fmt.Errorf("frames need a plain unix or TCP connection, not a %T", conn)
	}
	raw, err := withDescriptor.SyscallConn()
	if err != nil {
		return nil, err
	}
	s := &socket{Conn: conn, raw: raw}
	s.attempt = func(fd uintptr) bool {
		s.n, s.err = syscall.Write(int(fd), s.data)
		return true
	}
	return s, nil
}

func (s *socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	rest := p
	if len(s.backlog) == 0 && !s.draining && !s.corked {
		s.data = p
		err := s.raw.Write(s.attempt)
		s.data = nil
		switch {
		case err != nil:
			return 0, err
		case s.err == nil:
			s.accepted += uint64(s.n)
			rest = p[s.n:]
		case !errors.Is(s.err, syscall.EAGAIN) && !errors.Is(s.err, syscall.EINTR):
			return 0, os.NewSyscallError("write", s.err)
		}
	}
	if len(rest) > 0 {
		s.backlog = append(orRecycled(s.backlog), rest...)
	}
	return len(p), nil
}

func (s *socket) cork(corked bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.corked = corked
}

// progress returns how many bytes the kernel has taken, and whether more are waiting.
func (s *socket) progress() (accepted uint64, behind bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.accepted, len(s.backlog) > 0
}

// drain blocks until the kernel has taken the backlog.
func (s *socket) drain() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.backlog) > 0 {
		data := s.backlog
		s.backlog, s.draining = nil, true
		s.mu.Unlock()
		n, err := s.Conn.Write(data)
		recycle(data)
		s.mu.Lock()
		s.draining = false
		s.accepted += uint64(n)
		if err != nil {
			return err
		}
	}
	return nil
}

// largeBuffers lets busy connections reuse big write buffers that idle ones should not keep.
var largeBuffers sync.Pool

func recycle(buffer []byte) { largeBuffers.Put(&buffer) }

// orRecycled returns buffer, or if that is nil an empty one from the pool.
func orRecycled(buffer []byte) []byte {
	if buffer == nil {
		if pooled, ok := largeBuffers.Get().(*[]byte); ok {
			return (*pooled)[:0]
		}
	}
	return buffer
}
