package agent

import (
	"strings"
	"testing"

	troupev1 "github.com/troupe-runtime/troupe/proto/troupe/v1"
)

func TestCheckFindsWhatBreaksJobsAcrossNodes(t *testing.T) {
	h, l, _ := startNode(t, func(c *Config) { c.Env = []string{"GLOO_SOCKET_IFNAME=lo,no-such-nic"} })
	config := h.config()
	config.Name = "n2"
	startAgent(t, config, testTiming)
	peer := h.next().accept().hello.Node.Endpoint

	answer := l.ask(&troupev1.Query{Kind: &troupev1.Query_Check{Check: &troupev1.CheckQuery{Peers: []*troupev1.Endpoint{
		peer,
		{Node: "mistaken", HostId: "elsewhere", TcpAddress: peer.TcpAddress},
		{Node: "closed", HostId: peer.HostId, UnixPath: peer.UnixPath, TcpAddress: "127.0.0.1:" + formatNumber(uint32(leasePort(t).First))},
	}}}})
	want := map[string]string{
		"address":       `loopback address 127.0.0.1, and node "mistaken" is on another machine`,
		"other nodes":   `cannot reach 2 of 3: "mistaken" at ` + peer.TcpAddress + ` (node "n2" answers there); "closed"`,
		"NIC variables": "GLOO_SOCKET_IFNAME",
	}
	for _, finding := range answer.Findings {
		if detail, bad := want[finding.Check]; bad && (finding.Ok || finding.Remedy == "" || !strings.Contains(finding.Detail, detail)) {
			t.Errorf("found %v, want %q", finding, detail)
		}
		delete(want, finding.Check)
	}
	if len(want) > 0 {
		t.Errorf("not checked: %v", want)
	}
}

func TestNICVariablesAreReadAsNCCLAndGlooDo(t *testing.T) {
	for entry, ok := range map[string]bool{
		"NCCL_SOCKET_IFNAME=":           true,
		"NCCL_SOCKET_IFNAME=eth":        true,
		"NCCL_SOCKET_IFNAME==eth":       false,
		"NCCL_SOCKET_IFNAME==ib0,eth0":  true,
		"NCCL_SOCKET_IFNAME=^docker,lo": true,
		"NCCL_SOCKET_IFNAME=^eth,lo":    false,
		"NCCL_IB_HCA=mlx5_0:1":          true,
		"NCCL_IB_HCA=mlx4":              false,
		"GLOO_SOCKET_IFNAME=eth0":       true,
		"GLOO_SOCKET_IFNAME=eth":        false,
	} {
		if finding := checkNICs(parseVariables([]string{entry}), []string{"lo", "eth0"}, []string{"mlx5_0"}); finding.Ok != ok {
			t.Errorf("%s: %v", entry, finding)
		}
	}
}
