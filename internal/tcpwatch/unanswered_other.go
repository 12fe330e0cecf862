//go:build !linux

package tcpwatch

// isUnanswered leaves it to the kernel's own time-outs.
func isUnanswered(int) bool { return false }
