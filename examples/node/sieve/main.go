// Sieve is a Go actor for clients in other languages to ship and start. Its type is main.Sieve.
package main

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/troupe-runtime/troupe/pkg/actor"
)

var _ = actor.Register(NewSieve)

func main() {
	actor.Main(func(context.Context) error {
		return errors.New("this program only serves as an actor: start it with examples/node/client.mjs")
	})
}

// A Sieve knows the primes up to a limit.
type Sieve struct{ prime []bool }

// NewSieve finds the primes up to limit.
func NewSieve(_ context.Context, limit uint32) (*Sieve, error) {
	prime := make([]bool, int(limit)+1)
	for n := 2; n < len(prime); n++ {
		prime[n] = true
	}
	for n := 2; n*n < len(prime); n++ {
		for multiple := n * n; prime[n] && multiple < len(prime); multiple += n {
			prime[multiple] = false
		}
	}
	return &Sieve{prime}, nil
}

// IsPrime reports whether n is prime.
func (s *Sieve) IsPrime(_ context.Context, n uint) (bool, error) {
	if n >= uint(len(s.prime)) {
		return false, fmt.Errorf("%d is past the limit of %d", n, len(s.prime)-1)
	}
	return s.prime[n], nil
}

// A Range is the numbers from From to To, both included.
type Range struct {
	From uint `json:"from"`
	To   uint `json:"to"`
}

// Primes streams the primes in a range.
func (s *Sieve) Primes(ctx context.Context, r Range) iter.Seq2[uint, error] {
	return func(yield func(uint, error) bool) {
		for n := r.From; n <= r.To; n++ {
			prime, err := s.IsPrime(ctx, n)
			if err != nil {
				yield(0, err)
				return
			}
			if prime && !yield(n, nil) {
				return
			}
		}
	}
}
