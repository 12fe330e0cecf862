package frame

import (
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/troupe-runtime/troupe/internal/frame/frametest"
)

// impatientSocket returns a socket that stalls quickly, and its peer.
func impatientSocket(t *testing.T) (near, far *socket) {
	endpoint, listeners := frametest.Listen(t, "n1")
	wrap := func(conn net.Conn, err error) *socket {
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		s, err := newSocket(conn)
		if err != nil {
			t.Fatal(err)
		}
		_ = conn.SetReadDeadline(time.Now().Add(time.Minute))
		return s
	}
	near, far = wrap(net.Dial("tcp", endpoint.GetTcpAddress())), wrap(listeners[1].Accept())
	near.stallTimeout = 300 * time.Millisecond
	return near, far
}

func TestAPathThatDropsEverythingBreaksTheConnection(t *testing.T) {
	near, far := impatientSocket(t)
	dropAll := &unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K}}
	var err error
	_ = far.raw.Control(func(fd uintptr) {
		err = unix.SetsockoptSockFprog(int(fd), unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, dropAll)
	})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := near.Write([]byte("anyone there?")); err != nil {
		t.Fatal(err)
	}
	if _, err := near.Read(make([]byte, 1)); err == nil || !strings.Contains(err.Error(), "acknowledged nothing") {
		t.Fatalf("got %v", err)
	}
}

func TestAPeerThatMerelyDoesNotReadKeepsItsConnection(t *testing.T) {
	near, far := impatientSocket(t)
	const size = 32 << 20 // More than the kernel's buffers take.
	if _, err := near.Write(make([]byte, size)); err != nil {
		t.Fatal(err)
	}
	drained := make(chan error, 1)
	go func() { drained <- near.drain() }()
	frametest.Eventually(t, "the kernel probes more seldom than the time-out", func() bool {
		var info *unix.TCPInfo
		_ = near.raw.Control(func(fd uintptr) { info, _ = unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO) })
		return info == nil || time.Duration(info.Last_ack_recv)*time.Millisecond > 2*near.stallTimeout
	})
	if _, err := io.CopyN(io.Discard, far, size); err != nil {
		t.Fatal(err)
	}
	if err := <-drained; err != nil {
		t.Fatal(err)
	}
}
