// Command head is `troupe head` as a program of its own. Install it as troupe-head, so that it does not shadow head(1).
package main

import (
	"os"

	"github.com/troupe-runtime/troupe/internal/cli"
)

func main() { os.Exit(cli.HeadMain()) }
