package main

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/troupe-runtime/troupe/bench/internal/measure"
)

// pongVariable names the socket to which a copy of this program must connect, to send back what it is sent.
const pongVariable = "BENCH_PONG_SOCKET"

const pingBytes = 64

// pingPong returns round trips per second to another process over a unix socket, with nothing of Troupe's in between.
func pingPong(ctx context.Context) (float64, error) {
	dir, err := os.MkdirTemp("", "bench")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	listener, err := net.Listen("unix", filepath.Join(dir, "pong"))
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	pong := exec.CommandContext(ctx, self)
	pong.Env, pong.Stderr = append(os.Environ(), pongVariable+"="+listener.Addr().String()), os.Stderr
	ended := make(chan error)
	go func() {
		err := pong.Run()
		listener.Close() // If it never connected, Accept must not wait.
		ended <- err
	}()
	rate, err := ping(listener)
	return rate, errors.Join(err, <-ended)
}

func ping(listener net.Listener) (float64, error) {
	conn, err := listener.Accept()
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	ball := make([]byte, pingBytes)
	return measure.Rate(1, func() error {
		if _, err := conn.Write(ball); err != nil {
			return err
		}
		_, err := io.ReadFull(conn, ball)
		return err
	})
}

// pongIfAsked never returns in the other process of [pingPong].
func pongIfAsked() {
	path := os.Getenv(pongVariable)
	if path == "" {
		return
	}
	conn, err := net.Dial("unix", path)
	for ball := make([]byte, pingBytes); err == nil; {
		if _, err = io.ReadFull(conn, ball); err == nil {
			_, err = conn.Write(ball)
		}
	}
	if !errors.Is(err, io.EOF) {
		log.Fatal(err)
	}
	os.Exit(0)
}
