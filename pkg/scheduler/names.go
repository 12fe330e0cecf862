package scheduler

import (
	"cmp"
	"strings"
)

// CompareNames orders names naturally: runs of digits compare as numbers, so n2 comes before n10.
func CompareNames(a, b string) int {
	for x, y := a, b; x != "" || y != ""; {
		i, j := leadingDigits(x), leadingDigits(y)
		var c int
		switch {
		case x == "" || y == "":
			c = cmp.Compare(len(x), len(y))
		case i > 0 && j > 0:
			m, n := strings.TrimLeft(x[:i], "0"), strings.TrimLeft(y[:j], "0")
			c = cmp.Or(cmp.Compare(len(m), len(n)), strings.Compare(m, n))
		default:
			c, i, j = cmp.Compare(x[0], y[0]), 1, 1
		}
		if c != 0 {
			return c
		}
		x, y = x[i:], y[j:]
	}
	return strings.Compare(a, b)
}

func leadingDigits(s string) int {
	n := 0
	for n < len(s) && '0' <= s[n] && s[n] <= '9' {
		n++
	}
	return n
}

// Nearest returns the known name that name is most likely a slip for, or "" if none is close.
func Nearest(name string, known []string) string {
	best, limit := "", max(1, (len(name)+1)/3)
	name = strings.ToLower(name)
	for _, k := range known {
		if len(k)-len(name) > limit || len(name)-len(k) > limit {
			continue
		}
		d := editDistance(name, strings.ToLower(k))
		if d >= len(name) {
			continue
		}
		if d < limit || d == limit && (best == "" || CompareNames(k, best) < 0) {
			best, limit = k, d
		}
	}
	return best
}

// editDistance counts insertions, deletions, replacements and swaps of neighbours.
func editDistance(a, b string) int {
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := 1; i <= len(a); i++ {
		older, old, row = old, row, older
		row[0] = i
		for j := 1; j <= len(b); j++ {
			row[j] = min(old[j], row[j-1], old[j-1]) + 1
			if a[i-1] == b[j-1] {
				row[j] = old[j-1]
			} else if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], older[j-2]+1)
			}
		}
	}
	return row[len(b)]
}
