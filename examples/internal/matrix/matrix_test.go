package matrix

import (
	"math"
	"reflect"
	"testing"
)

// The examples check themselves with this package, so it is checked against arithmetic done without it.
func TestArithmeticIsRight(t *testing.T) {
	m := Matrix{{1, 2}, {3, 4}, {5, 6}}
	for name, c := range map[string]struct{ got, want any }{
		"product":      {m.Times(Matrix{{1, 0, 2}, {-1, 1, 3}}), Matrix{{-1, 2, 8}, {-1, 4, 18}, {-1, 6, 28}}},
		"sum":          {m.Plus(2, m), Matrix{{3, 6}, {9, 12}, {15, 18}}},
		"transpose":    {m.Transposed(), Matrix{{1, 3, 5}, {2, 4, 6}}},
		"uneven shard": {m.Shard(1, 2), Matrix{{3, 4}, {5, 6}}},
		"distance":     {Distance(Zero(3, 2), m), 6.0},
		"lost shard":   {Distance(m[:2], m), math.Inf(1)},
	} {
		if !reflect.DeepEqual(c.got, c.want) {
			t.Errorf("%s: got %v, want %v", name, c.got, c.want)
		}
	}
}
