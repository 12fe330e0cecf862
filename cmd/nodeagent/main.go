// Command nodeagent is `troupe agent` as a program of its own. Install it as troupe-nodeagent.
package main

import (
	"os"

	"github.com/troupe-runtime/troupe/internal/cli"
)

func main() { os.Exit(cli.AgentMain()) }
