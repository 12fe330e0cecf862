package cli

import (
	"google.golang.org/grpc"

	"github.com/troupe-runtime/troupe/internal/credentials"
	"github.com/troupe-runtime/troupe/internal/gateway"
	"github.com/troupe-runtime/troupe/internal/headconn"
)

// A lateGateway is made once the address of its head is known, and is a client of that head like any other.
type lateGateway struct {
	credentials *credentials.Credentials
	conn        *headconn.Conn
	gateway     *gateway.Gateway
	err         error
}

func (g *lateGateway) register(server *grpc.Server, headAddress string) {
	if g.conn, g.err = headconn.Dial([]string{headAddress}, g.credentials); g.err == nil {
		g.gateway = gateway.New(g.conn, g.credentials)
		g.gateway.Register(server)
	}
}

func (g *lateGateway) close() error {
	if g.gateway == nil {
		return g.err
	}
	g.gateway.Close()
	return g.conn.Close()
}
