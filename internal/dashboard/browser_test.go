package dashboard_test

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"
)

const patience = time.Minute

// A browser is one tab of a headless Chromium. It speaks the three DevTools methods that the tests need over
// a pipe, since a library for the whole protocol takes longer to compile than all tests take to run.
type browser struct {
	t        *testing.T
	commands *os.File
	answers  *bufio.Reader
	session  string
	lastID   int
}

func openBrowser(t *testing.T, url string) *browser {
	t.Helper()
	program, err := exec.LookPath(cmp.Or(os.Getenv("CHROMIUM"), "chromium"))
	if err != nil && os.Getenv("CI") != "true" {
		t.Skipf("this test needs chromium on PATH, or CHROMIUM set: %v", err)
	}
	must(t, err)
	// Unlike that of t.TempDir, this path is short enough for Chromium's socket.
	home, err := os.MkdirTemp("", "chromium") //nolint:usetesting // See above.
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(home)) })
	cmd := exec.Command(program, "--headless", "--remote-debugging-pipe", "--user-data-dir="+home, "--window-size=1440,900",
		"--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync",
		"--disable-dev-shm-usage", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox") // It refuses to start as root otherwise.
	}
	theirCommands, commands, err := os.Pipe()
	must(t, err)
	answers, theirAnswers, err := os.Pipe()
	must(t, err)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "TMPDIR=" + home}
	cmd.ExtraFiles = []*os.File{theirCommands, theirAnswers}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Stderr = io.Discard // Through a pipe, so that Wait waits for every one of its processes.
	must(t, cmd.Start())
	must(t, errors.Join(theirCommands.Close(), theirAnswers.Close(), answers.SetReadDeadline(time.Now().Add(3*patience))))
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
		commands.Close()
		answers.Close()
	})

	b := &browser{t: t, commands: commands, answers: bufio.NewReader(answers)}
	var target struct{ TargetID, SessionID string }
	must(t, b.send("Target.createTarget", map[string]any{"url": url}, &target))
	must(t, b.send("Target.attachToTarget", map[string]any{"targetId": target.TargetID, "flatten": true}, &target))
	b.session = target.SessionID
	return b
}

func (b *browser) send(method string, params map[string]any, result any) error {
	b.lastID++
	command := map[string]any{"id": b.lastID, "method": method, "params": params}
	if b.session != "" {
		command["sessionId"] = b.session
	}
	text, err := json.Marshal(command)
	must(b.t, err)
	_, err = b.commands.Write(append(text, 0))
	must(b.t, err)
	for {
		text, err := b.answers.ReadBytes(0)
		must(b.t, err)
		var answer struct {
			ID            int
			Result, Error json.RawMessage
		}
		must(b.t, json.Unmarshal(text[:len(text)-1], &answer))
		switch {
		case answer.ID != b.lastID:
		case answer.Error != nil:
			return fmt.Errorf("%s: %s", method, answer.Error)
		default:
			return json.Unmarshal(answer.Result, result)
		}
	}
}

// await evaluates JavaScript, in which $ and $$ select elements, until it is true.
func (b *browser) await(format string, args ...any) {
	b.t.Helper()
	condition := fmt.Sprintf(format, args...)
	expression := "(($, $$) => " + condition + ")((s) => document.querySelector(s), (s) => [...document.querySelectorAll(s)])"
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		var answer struct {
			Result struct{ Value, Description any }
		}
		err := b.send("Runtime.evaluate", map[string]any{"expression": expression}, &answer) // It fails while the page loads.
		if answer.Result.Value == true {
			return
		}
		if time.Now().After(deadline) {
			b.t.Fatalf("%s\nnever came true; last it gave %v and %v", condition, answer.Result, err)
		}
	}
}

func (b *browser) awaitText(selector, text string) {
	b.t.Helper()
	b.await("$(%q).checkVisibility() && $(%[1]q).textContent.includes(%q)", selector, text)
}

func (b *browser) click(selector string) {
	b.t.Helper()
	b.await("($(%q).click(), true)", selector)
}

func (b *browser) enter(selector, text string) {
	b.t.Helper()
	b.await("($(%q).value = %q, $(%[1]q).dispatchEvent(new Event('input')))", selector, text)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
