package main

import (
	"encoding/gob"
	"net"
	"time"

	"github.com/troupe-runtime/troupe/examples/internal/matrix"
)

// A link is a connection of the engine's own, where a real one has NCCL and ZeroMQ. Like those it is plain TCP, which
// Troupe neither sees nor protects. It lasts as long as its process.
type link struct {
	*gob.Encoder
	*gob.Decoder
}

// host listens at the rendezvous address until all other ranks have joined, and returns their links by rank.
func host(address string, size int) (net.Listener, []*link, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, nil, err
	}
	peers := make([]*link, size)
	for range size - 1 {
		peer, err := accept(listener)
		if err != nil {
			return nil, nil, err
		}
		var rank int
		if err := peer.Decode(&rank); err != nil {
			return nil, nil, err
		}
		peers[rank] = peer
	}
	return listener, peers, nil
}

func join(address string, rank int) (*link, error) {
	leader, err := dial(address)
	if err != nil {
		return nil, err
	}
	return leader, leader.Encode(rank)
}

func accept(listener net.Listener) (*link, error) {
	conn, err := listener.Accept()
	if err != nil {
		return nil, err
	}
	return &link{gob.NewEncoder(conn), gob.NewDecoder(conn)}, nil
}

// dial keeps trying for a minute, since ranks start together and rank 0 may not listen yet.
func dial(address string) (*link, error) {
	dialer := net.Dialer{Deadline: time.Now().Add(time.Minute)}
	for {
		conn, err := dialer.Dial("tcp", address)
		if err == nil {
			return &link{gob.NewEncoder(conn), gob.NewDecoder(conn)}, nil
		}
		if time.Now().After(dialer.Deadline) {
			return nil, err
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// serve answers each matrix that arrives, until the link breaks.
func (l *link) serve(answer func(matrix.Matrix) (matrix.Matrix, error)) error {
	for {
		var x matrix.Matrix
		if err := l.Decode(&x); err != nil {
			return err
		}
		y, err := answer(x)
		if err != nil {
			return err
		}
		if err := l.Encode(y); err != nil {
			return err
		}
	}
}
