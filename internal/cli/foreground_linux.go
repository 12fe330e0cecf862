package cli

import "syscall"

// terminatedWithParent keeps a command from outliving its cluster when this process is killed.
func terminatedWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
}
