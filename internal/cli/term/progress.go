package term

import (
	"fmt"
	"sync"
	"time"
)

const (
	// What ends sooner than this needs no word.
	quietTime = 500 * time.Millisecond
	frameTime = 100 * time.Millisecond
	// A log gets no more than a line in this time, however often the message changes.
	logInterval = 2 * time.Second
)

var spinner = []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")

// Progress says what a slow step is doing: in place on a terminal, and line by line elsewhere.
type Progress struct {
	screen  *Screen
	stop    func()
	stopped chan struct{}

	mu      sync.Mutex
	message string
}

// StartProgress starts the clock of a step. An empty message shows nothing.
func (s *Screen) StartProgress(message string) *Progress {
	stop := make(chan struct{})
	p := &Progress{screen: s, message: message, stop: sync.OnceFunc(func() { close(stop) }), stopped: make(chan struct{})}
	go p.run(stop)
	return p
}

// Setf replaces the message.
func (p *Progress) Setf(format string, args ...any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.message = fmt.Sprintf(format, args...)
}

// Stop takes the message off the terminal. It may be called twice.
func (p *Progress) Stop() {
	p.stop()
	<-p.stopped
}

func (p *Progress) run(stop <-chan struct{}) {
	defer close(p.stopped)
	started := time.Now()
	timer := time.NewTimer(quietTime)
	defer timer.Stop()
	var logged string
	for frame := 0; ; frame++ {
		select {
		case <-stop:
			_ = p.screen.Print() // Progress that cannot be shown does not fail the step.
			return
		case <-timer.C:
		}
		p.mu.Lock()
		message := p.message
		p.mu.Unlock()

		timer.Reset(frameTime)
		switch {
		case message == "":
		case p.screen.IsTerminal():
			columns, _ := p.screen.Size()
			line := Concat(Hue(0).Linef("%c ", spinner[frame%len(spinner)]), Text(message), Dim.Linef(" %s", time.Since(started).Round(time.Second)))
			_ = p.screen.print(line.wrap(columns-1), true)
		case message != logged:
			_ = p.screen.Print(Text(message))
			logged = message
			timer.Reset(logInterval)
		}
	}
}
