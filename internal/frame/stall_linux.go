package frame

import (
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// delivery reports whether a TCP socket has bytes that the peer's host lacks, and for how long that host has been
// silent if the kernel is asking it in vain. A closed socket has neither.
func delivery(socket syscall.RawConn) (pending bool, ignoredFor time.Duration) {
	_ = socket.Control(func(fd uintptr) {
		info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
		if err != nil {
			return
		}
		pending = info.Unacked > 0 || info.Notsent_bytes > 0
		// Probes of a full window come minutes apart, and the answer to the latest may be on its way.
		if info.Retransmits > 0 || info.Probes > 1 {
			ignoredFor = time.Duration(info.Last_ack_recv) * time.Millisecond
		}
	})
	return pending, ignoredFor
}
