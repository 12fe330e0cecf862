//go:build !linux

package frame

import (
	"syscall"
	"time"
)

// delivery is unsupported here, which leaves a stalled connection to the kernel's own time-out.
func delivery(syscall.RawConn) (pending bool, ignoredFor time.Duration) { return false, 0 }
