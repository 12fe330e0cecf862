package term

import (
	"bytes"
)

// A process that never ends its line is not buffered beyond this.
const longestLine = 64 << 10

// An Output shows what another process wrote as lines of text, each after a prefix.
type Output struct {
	screen  *Screen
	prefix  Line
	partial []byte
	afterCR bool
}

// NewOutput returns an Output, which must be flushed at the end.
func (s *Screen) NewOutput(prefix Line) *Output { return &Output{screen: s, prefix: prefix} }

// Write shows the lines that data completes. A carriage return ends a line too, so that a progress
// bar can be followed and cannot draw over the prefix.
func (o *Output) Write(data []byte) (int, error) {
	var lines []Line
	for rest := data; len(rest) > 0; {
		end := bytes.IndexAny(rest, "\r\n")
		if end < 0 {
			o.partial, o.afterCR = append(o.partial, rest...), false
			break
		}
		o.partial = append(o.partial, rest[:end]...)
		isCR := rest[end] == '\r'
		if len(o.partial) > 0 || !isCR && !o.afterCR {
			lines = append(lines, o.take())
			o.afterCR = isCR
		} else if !isCR {
			o.afterCR = false
		}
		rest = rest[end+1:]
	}
	if len(o.partial) > longestLine {
		lines = append(lines, o.take())
	}
	return len(data), o.screen.Print(lines...)
}

// Flush shows a last line that has no newline.
func (o *Output) Flush() error {
	if len(o.partial) == 0 {
		return nil
	}
	return o.screen.Print(o.take())
}

func (o *Output) take() Line {
	line := Concat(o.prefix, Text(string(o.partial)))
	o.partial = o.partial[:0]
	return line
}
