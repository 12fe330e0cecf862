//go:build gpu

package gpu_test

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/troupe-runtime/troupe/pkg/gpu"
)

// askCUDA prints the UUID of the device at an ordinal, as the CUDA driver itself sees it.
const askCUDA = `
import ctypes, sys, uuid
cuda = ctypes.CDLL("libcuda.so.1")
device, raw = ctypes.c_int(), ctypes.create_string_buffer(16)
assert cuda.cuInit(0) == 0
assert cuda.cuDeviceGet(ctypes.byref(device), int(sys.argv[1])) == 0
assert cuda.cuDeviceGetUuid_v2(raw, device) == 0
print(uuid.UUID(bytes=raw.raw), end="")`

func TestCUDAFindsEachRealGPUAtItsOrdinal(t *testing.T) {
	host := open(t, gpu.Options{List: gpu.InheritedList()})
	devices := host.Devices()
	if len(devices) == 0 {
		t.Fatal("the gpu build tag is for machines with a GPU, and NVML found none")
	}
	t.Logf("devices %+v, labels %v, usage %+v", devices, host.Labels(), host.Sample())
	for _, d := range devices {
		for _, visibility := range []gpu.Visibility{gpu.Own, gpu.Gang, gpu.Node} {
			view, err := host.View(gpu.Request{Visibility: visibility, Own: []int{d.Index}, Gang: indices(host)})
			if err != nil {
				t.Fatal(err)
			}
			process := exec.CommandContext(t.Context(), "python3", "-c", askCUDA, strconv.Itoa(view.Ordinals[0]))
			process.Env = os.Environ()
			for name, value := range view.Env() {
				process.Env = append(process.Env, name+"="+value)
			}
			_, want, _ := strings.Cut(d.UUID, "-")
			if got, err := process.CombinedOutput(); err != nil || string(got) != want {
				t.Errorf("with %v, CUDA has %s at ordinal %d (%v); want %s", view.Env(), got, view.Ordinals[0], err, d.UUID)
			}
		}
	}
}
