package measure

import (
	"time"

	"github.com/prometheus/procfs"
)

// Descendants returns the ids of all processes below pid.
func Descendants(pid int) ([]int, error) {
	all, err := procfs.AllProcs()
	if err != nil {
		return nil, err
	}
	children := map[int][]int{}
	for _, p := range all {
		if stat, err := p.Stat(); err == nil { // Otherwise it has exited since.
			children[stat.PPID] = append(children[stat.PPID], p.PID)
		}
	}
	family := children[pid]
	for i := 0; i < len(family); i++ {
		family = append(family, children[family[i]]...)
	}
	return family, nil
}

// PSSMiB returns the memory of some processes, in which a shared page is divided among its users.
func PSSMiB(pids ...int) (float64, error) {
	return sum(pids, func(p procfs.Proc) (float64, error) {
		memory, err := p.ProcSMapsRollup()
		return float64(memory.Pss) / MiB, err
	})
}

// PeakMiB returns the most memory that a process has ever had resident.
func PeakMiB(pid int) (float64, error) {
	return sum([]int{pid}, func(p procfs.Proc) (float64, error) {
		status, err := p.NewStatus()
		return float64(status.VmHWM) / MiB, err
	})
}

// CPUTime returns how long the living threads of some processes have run. It is exact, where the
// process's own counters go in steps of 10 ms, and the threads of a Go program rarely end.
func CPUTime(pids ...int) (time.Duration, error) {
	return sum(pids, func(p procfs.Proc) (total time.Duration, err error) {
		threads, err := procfs.AllThreads(p.PID)
		for _, thread := range threads {
			if stat, err := thread.Schedstat(); err == nil { // Otherwise it has ended since.
				total += time.Duration(stat.RunningNanoseconds)
			}
		}
		return total, err
	})
}

func sum[T float64 | time.Duration](pids []int, of func(procfs.Proc) (T, error)) (total T, err error) {
	for _, pid := range pids {
		process, err := procfs.NewProc(pid)
		if err != nil {
			return 0, err
		}
		amount, err := of(process)
		if err != nil {
			return 0, err
		}
		total += amount
	}
	return total, nil
}
