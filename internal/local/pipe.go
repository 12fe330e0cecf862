package local

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/troupe-runtime/troupe/internal/codestore"
	"github.com/troupe-runtime/troupe/pkg/gpu"
)

// maxRequestBytes bounds all that a driver sends down its pipe.
const maxRequestBytes = 4 << 20

// A request is the first line from a driver.
type request struct {
	Nodes []requestedNode `json:"nodes"`
}

type requestedNode struct {
	Node
	// WantGPUs are real as far as the machine has them.
	WantGPUs *int `json:"gpus,omitempty"`
}

// ErrBadRequest is matched by the error for a line that [ServePipe] cannot read.
var ErrBadRequest = errors.New("bad description of the nodes")

// ServePipe gives this process over to the cluster of the driver at the other end of a pipe. It reads one line of JSON,
// {"nodes": [{"name", "cpus", "gpus", "memory", "resources", "labels"}]}; writes [Info] as one
// line once the nodes are alive; and returns when in ends or on SIGTERM. The terminal's signals are the driver's to handle.
func ServePipe(in io.Reader, out io.Writer) error { return servePipe(in, out, nil) }

// servePipe lets seed, if there is one, read on from the pipe.
func servePipe(in io.Reader, out io.Writer, seed func(*json.Decoder, *codestore.Store) error) error {
	_, _ = syscall.Setsid() // It fails if the driver has seen to that.
	signal.Ignore(syscall.SIGINT, syscall.SIGHUP)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // Writing to a dead driver's stderr must not cut the clean-up short.

	lines := json.NewDecoder(io.LimitReader(in, maxRequestBytes))
	lines.DisallowUnknownFields()
	var (
		asked  request
		config Config
	)
	err := lines.Decode(&asked)
	if err == nil {
		config.Nodes, err = dealGPUs(asked.Nodes, realGPUs, os.Stderr)
	}
	if err = cmp.Or(err, config.Check()); err != nil {
		return fmt.Errorf("%w: %w", ErrBadRequest, err)
	}

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	config.Ready = func(info Info) { _ = json.NewEncoder(out).Encode(info) } // If the driver is gone, in ends too.
	return run(ctx, config, func(code *codestore.Store) error {
		if seed != nil {
			if err := seed(lines, code); err != nil {
				return err
			}
		}
		go func() { // It ends with the pipe, or with the process.
			_, _ = io.Copy(io.Discard, in)
			stop()
		}()
		return nil
	})
}

// ChooseGPUs returns the DeviceList and SimulateGPUs of a lone agent that is to offer count GPUs: the first of the real
// ones, or simulated ones if there are too few, which it says on notices.
func ChooseGPUs(count int, notices io.Writer) (list *gpu.List, simulate int, err error) {
	nodes, err := dealGPUs([]requestedNode{{WantGPUs: &count}}, realGPUs, notices)
	if err != nil {
		return nil, 0, err
	}
	if nodes[0].DeviceList != nil {
		list = new(gpu.NewList(*nodes[0].DeviceList))
	}
	return list, nodes[0].GPUs, nil
}

// dealGPUs gives each node that wants GPUs real ones of its own while there are enough, and simulated ones after that.
// The first node that does not say gets the rest.
func dealGPUs(asked []requestedNode, findReal func() ([]string, error), notices io.Writer) ([]Node, error) {
	nodes := make([]Node, len(asked))
	for i, node := range asked {
		nodes[i] = node.Node
	}
	if !slices.ContainsFunc(asked, func(n requestedNode) bool { return n.WantGPUs != nil }) {
		return nodes, nil
	}
	free, err := findReal()
	if err != nil {
		return nil, err
	}
	simulated, onMachine := 0, len(free)
	for i, node := range asked {
		switch want := node.WantGPUs; {
		case want == nil:
		case *want < 0:
			return nil, fmt.Errorf("a node cannot have %d GPUs", *want)
		case *want <= len(free):
			nodes[i].DeviceList, free = new(strings.Join(free[:*want], ",")), free[*want:]
		default:
			nodes[i].GPUs = *want
			simulated += *want
		}
	}
	if i := slices.IndexFunc(asked, func(n requestedNode) bool { return n.WantGPUs == nil }); i >= 0 && nodes[i].GPUs == 0 && nodes[i].DeviceList == nil {
		nodes[i].DeviceList = new(strings.Join(free, ","))
	}
	if simulated > 0 {
		fmt.Fprintf(notices, "troupe: this machine has %d GPUs, so the local cluster has %d simulated ones, with no hardware behind them\n", onMachine, simulated)
	}
	return nodes, nil
}

// realGPUs returns the entries of a device list for the GPUs that this process sees.
func realGPUs() ([]string, error) {
	host, err := gpu.Open(gpu.Options{List: gpu.InheritedList(), Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, err
	}
	defer host.Close()
	var entries []string
	for _, device := range host.Devices() {
		view, err := host.View(gpu.Request{Own: []int{device.Index}})
		if err != nil {
			return nil, err
		}
		entries = append(entries, view.List.String())
	}
	return entries, nil
}
