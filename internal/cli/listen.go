package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"syscall"
	"time"
)

const freeLoopbackPort = "127.0.0.1:0"

// A listenAddress is a flag that takes HOST:PORT. An empty host is every interface, and port 0 a free one.
type listenAddress string

func (l *listenAddress) Set(text string) error {
	_, port, err := net.SplitHostPort(text)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return errors.New("write HOST:PORT, such as 127.0.0.1:7170, 0.0.0.0:7170 or [::]:7170")
	}
	*l = listenAddress(text)
	return nil
}

func (l *listenAddress) String() string { return string(*l) }

func (*listenAddress) Type() string { return "HOST:PORT" }

// listen opens the address, which the user can change with the named flag.
func (l *listenAddress) listen(flag string) (net.Listener, error) {
	listener, err := net.Listen("tcp", string(*l))
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s is in use, perhaps by another Troupe. Stop that, or choose another port with %s", *l, flag)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use %s %s: %w", flag, *l, err)
	}
	return listener, nil
}

// localAddress returns where this machine reaches a TCP listener.
func localAddress(listener net.Listener) string {
	address := *listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	return address.String()
}

// serveHTTP serves until ctx ends.
func serveHTTP(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	return following(ctx, server.Serve(listener))
}
