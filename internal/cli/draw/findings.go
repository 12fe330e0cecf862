package draw

import (
	"slices"

	"github.com/troupe-runtime/troupe/internal/cli/doctor"
	"github.com/troupe-runtime/troupe/internal/cli/term"
)

// Findings draws a row for each check that passed, then one for each problem, with its remedy.
// Nodes with the same result share a row.
func Findings(findings []doctor.Finding, width int) []term.Line {
	type result struct {
		doctor.Finding
		nodes []string
	}
	var good, bad []*result
	results := map[doctor.Finding]*result{}
	for _, finding := range findings {
		key := finding
		if key.Node = ""; key.OK {
			key.Detail = "" // These differ from node to node, and would bury the problems.
		}
		r := results[key]
		switch {
		case r != nil && r.Detail != finding.Detail:
			r.Detail = ""
		case r != nil:
		case finding.OK:
			r = &result{Finding: finding}
			good = append(good, r)
		default:
			r = &result{Finding: finding}
			bad = append(bad, r)
		}
		if results[key] = r; finding.Node != "" && (r.nodes == nil || r.nodes[len(r.nodes)-1] != finding.Node) {
			r.nodes = append(r.nodes, finding.Node)
		}
	}

	table := term.NewTable()
	for _, r := range slices.Concat(good, bad) {
		mark, where, detail := term.Red.Line("✗ "), some(r.nodes), term.Text(r.Detail)
		if r.OK {
			mark, detail = term.Green.Line("✓ "), term.Dim.Line(r.Detail)
			if len(r.nodes) > 1 {
				where = Count(len(r.nodes), "node")
			}
		}
		table.Add(term.Concat(mark, term.Text(r.Check)), term.Text(where), detail)
		if r.Remedy != "" && !r.OK {
			table.Add(nil, nil, term.Bold.Line(r.Remedy))
		}
	}
	return table.Lines(width)
}
