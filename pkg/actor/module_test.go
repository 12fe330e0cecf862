package actor_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/troupe-runtime/troupe"

func readFile(t *testing.T, path string) string { return string(try(os.ReadFile(path)).must(t)) }

func TestSeparateModuleRunsAnActorAndLinksNoDaemonLibraries(t *testing.T) {
	_, env := alone(t)
	env = append(env, "GOWORK=off", "GOPROXY=off")
	root, dir := try(filepath.Abs("../..")).must(t), t.TempDir()
	// Starting from this module's requirements keeps the test off the network.
	requirements := strings.Replace(readFile(t, "../../go.mod"), "module "+module, "module example.com/user", 1)
	for name, content := range map[string]string{
		"go.mod":  requirements + "require " + module + " v0.0.0\nreplace " + module + " => " + strconv.Quote(root) + "\n",
		"go.sum":  readFile(t, "../../go.sum"),
		"main.go": readFile(t, "testdata/quickstart/main.go"),
	} {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	run := func(command ...string) string {
		cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
		cmd.Dir, cmd.Env = dir, env
		output, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %v\n%s", command, err, output)
		}
		return string(output)
	}

	run("go", "build", "-o", "user", ".")
	equal(t, "output", run("./user"), "qwen on GPU 0 got \"2+2?\"\n")
	unwanted := regexp.MustCompile(`hashicorp/\w+|client_golang|cobra|bbolt`)
	equal(t, "daemon libraries", unwanted.FindAllString(run("go", "version", "-m", "user"), -1), nil)
}

func TestGuidesCodeIsFromCompiledExamples(t *testing.T) {
	squeeze := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	var compiled strings.Builder
	for _, path := range []string{
		"example_test.go", "testdata/quickstart/main.go", "actortest/actortest_test.go", "../placementgroup/example_test.go",
	} {
		compiled.WriteString(squeeze(readFile(t, path)))
	}
	for _, guide := range []string{"README.md", "docs/go.md"} {
		blocks := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(readFile(t, "../../"+guide), -1)
		if len(blocks) == 0 {
			t.Fatalf("%s has no code", guide)
		}
		for _, block := range blocks {
			for paragraph := range strings.SplitSeq(block[1], "\n\n") {
				if !strings.Contains(compiled.String(), squeeze(paragraph)) {
					t.Errorf("%s has code that no example has:\n%s", guide, paragraph)
				}
			}
		}
	}
}
