package main

import (
	"errors"
	"fmt"
	"runtime"

	"github.com/dustin/go-humanize"
	"github.com/prometheus/procfs"
)

func describeHardware() (string, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return "", err
	}
	cpus, cpuErr := proc.CPUInfo()
	memory, memoryErr := proc.Meminfo()
	load, loadErr := proc.LoadAvg()
	kernel, kernelErr := proc.SysctlStrings("kernel.osrelease")
	if err := errors.Join(cpuErr, memoryErr, loadErr, kernelErr); err != nil {
		return "", err
	}
	return fmt.Sprintf("%d cores of %s (%s), %s of memory, Linux %s; load average %.1f at the start",
		runtime.NumCPU(), cpus[0].ModelName, runtime.GOARCH, humanize.IBytes(*memory.MemTotalBytes), kernel[0], load.Load1), nil
}
