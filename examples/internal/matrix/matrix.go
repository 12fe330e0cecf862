// Package matrix is the arithmetic of the examples. It runs on the CPU, where an engine would call CUDA.
package matrix

import (
	"math"
	"math/rand/v2"
)

// A Matrix is a list of rows, so slicing shards it and [slices.Concat] joins the shards.
type Matrix [][]float64

// Zero returns a matrix of zeros.
func Zero(rows, columns int) Matrix {
	return build(rows, columns, func(_, _ int) float64 { return 0 })
}

// Random returns a matrix of numbers between -1 and 1, which is the same in every process that gives the same seed.
func Random(rows, columns, seed int) Matrix {
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	return build(rows, columns, func(_, _ int) float64 { return 2*random.Float64() - 1 })
}

// Shard returns the ith of n bands of rows.
func (m Matrix) Shard(i, n int) Matrix { return m[i*len(m)/n : (i+1)*len(m)/n] }

// Times returns the product m·x.
func (m Matrix) Times(x Matrix) Matrix {
	return build(len(m), len(x[0]), func(i, j int) (sum float64) {
		for k := range x {
			sum += m[i][k] * x[k][j]
		}
		return sum
	})
}

// Plus returns m + scale·x.
func (m Matrix) Plus(scale float64, x Matrix) Matrix {
	return build(len(m), len(m[0]), func(i, j int) float64 { return m[i][j] + scale*x[i][j] })
}

// Transposed returns m with its rows as columns.
func (m Matrix) Transposed() Matrix {
	return build(len(m[0]), len(m), func(i, j int) float64 { return m[j][i] })
}

// Distance returns the largest difference between corresponding entries, which is infinite if the shapes differ.
func Distance(a, b Matrix) (distance float64) {
	if len(a) != len(b) || len(a[0]) != len(b[0]) {
		return math.Inf(1)
	}
	for _, row := range a.Plus(-1, b) {
		for _, difference := range row {
			distance = max(distance, math.Abs(difference))
		}
	}
	return distance
}

func build(rows, columns int, entry func(i, j int) float64) Matrix {
	m := make(Matrix, rows)
	for i := range m {
		m[i] = make([]float64, columns)
		for j := range m[i] {
			m[i][j] = entry(i, j)
		}
	}
	return m
}
