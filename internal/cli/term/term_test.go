package term

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

func plain(lines []Line) []string {
	var rendered []string
	for _, line := range lines {
		rendered = append(rendered, new(Screen).render(line))
	}
	return rendered
}

func TestEscapeSpellsOutWhatATerminalObeys(t *testing.T) {
	for text, want := range map[string]string{
		"naïve 模型\t\"a\\b\" \ufffd": "naïve 模型\t\"a\\b\" \ufffd",
		"\x1b]0;title\a":            `\x1b]0;title\a`,
		"a\r\nb\x7f":                `a\r\nb\x7f`,
		"\u009b31m\x9b\xff":         `\u009b31m\x9b\xff`,
		"\u202egpj.exe":             `\u202egpj.exe`,
	} {
		if got := Escape(text); got != want {
			t.Errorf("Escape(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestOutputIsTheSameHoweverItIsCut(t *testing.T) {
	const written = "one\r\n\ntwo \x1b[2J é\n\r10%\r50%\r\nlast"
	const want = "> one\n> \n> two \\x1b[2J é\n> 10%\n> 50%\n> last\n"
	for cut := range len(written) {
		var shown strings.Builder
		output := NewScreen(&shown).NewOutput(Text("> "))
		for _, piece := range []string{written[:cut], written[cut:]} {
			if _, err := output.Write([]byte(piece)); err != nil {
				t.Fatal(err)
			}
		}
		if err := output.Flush(); err != nil || shown.String() != want {
			t.Errorf("cut at %d: got %q and %v, want %q", cut, shown.String(), err, want)
		}
	}
}

func TestTableDropsEmptyColumnsCutsAndWraps(t *testing.T) {
	table := NewTable("NAME", "UNUSED", "NOTE")
	table.Add(Text("a-name-that-is-much-too-long-for-its-column"), nil, Text("needs 8 GPUs, and the largest node has only 4 of them"))
	table.Add(Text("模型"), nil, nil)
	want := []string{
		"NAME                      NOTE",
		"a-name-that-is-much-too…  needs 8 GPUs, and the",
		"                          largest node has only 4",
		"                          of them",
		"模型",
	}
	if diff := cmp.Diff(want, plain(table.Lines(50))); diff != "" {
		t.Error(diff)
	}
	if whole := plain(table.Lines(0)); len(whole) != 3 || strings.Contains(whole[1], "…") {
		t.Errorf("with no bound, the table is %q", whole)
	}
}

func TestTableFitsAndStaysText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		word := rapid.SampledFrom([]string{"a", " ", "node-17", "模型", "\x1b[2J", "\n", "\t", "\xff", "é"})
		table := NewTable("A", "B", "C")
		for range rapid.IntRange(1, 4).Draw(t, "rows") {
			cell := func() Line { return Text(strings.Join(rapid.SliceOfN(word, 0, 30).Draw(t, "cell"), "")) }
			table.Add(cell(), cell(), cell())
		}
		width := rapid.IntRange(20, 120).Draw(t, "width")
		for _, line := range plain(table.Lines(width)) {
			if Text(line).width() > width || !utf8.ValidString(line) || strings.ContainsFunc(line, IsControl) {
				t.Fatalf("%q is not text of at most %d columns", line, width)
			}
		}
	})
}
