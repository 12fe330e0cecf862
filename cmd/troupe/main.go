// Command troupe is the command line of Troupe: its daemons, and the commands that use a cluster.
package main

import (
	"os"

	"github.com/troupe-runtime/troupe/internal/cli"
)

func main() { os.Exit(cli.Main()) }
