package subreaper

import "syscall"

// descendants reads the parent of every process, because not all kernels have /proc/PID/task/TID/children.
func descendants(root int) []int {
	children := map[int][]int{}
	buffer := make([]byte, 4096)
	for _, name := range list("/proc", buffer) {
		if pid := number(name); pid > 0 {
			parent := parentOf(name, buffer)
			children[parent] = append(children[parent], pid)
		}
	}
	found := []int{root}
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i]]...)
		delete(children, found[i]) // Ids reused during the scan could form a cycle.
	}
	return found[1:]
}

func list(dir string, buffer []byte) (names []string) {
	fd, err := syscall.Open(dir, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer syscall.Close(fd)
	for {
		n, _ := syscall.ReadDirent(fd, buffer)
		if n <= 0 {
			return names
		}
		_, _, names = syscall.ParseDirent(buffer[:n], -1, names)
	}
}

// parentOf returns 0 for a process that has gone.
func parentOf(pid string, buffer []byte) int {
	fd, err := syscall.Open("/proc/"+pid+"/stat", syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	defer syscall.Close(fd)
	// The line begins "PID (NAME) STATE PARENT ", and NAME may hold anything.
	n, _ := syscall.Read(fd, buffer[:128])
	for i := n - 2; i > 0; i-- {
		if buffer[i] == ')' {
			if fields := split(buffer[i+2:n], ' '); len(fields) >= 2 {
				return number(fields[1])
			}
			break
		}
	}
	return 0
}
