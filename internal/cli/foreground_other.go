//go:build !linux

package cli

import "syscall"

// terminatedWithParent has nothing to ask for, since a local cluster runs only on Linux.
func terminatedWithParent() *syscall.SysProcAttr { return nil }
