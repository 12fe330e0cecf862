package term

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/rivo/uniseg"
)

// A Style is a colour or a weight.
type Style string

// The styles, as SGR parameters.
const (
	Plain  Style = ""
	Bold   Style = "1"
	Dim    Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
)

// Red and yellow are left out, because they mean trouble.
var hues = []Style{"38;5;39", "38;5;170", "38;5;71", "38;5;173", "38;5;37", "38;5;141", "38;5;143", "38;5;68", "38;5;175", "38;5;108"}

// Hue returns the nth of the colours that tell things apart. They repeat.
func Hue(n int) Style { return hues[n%len(hues)] }

// A Line is styled text without control characters.
type Line []span

type span struct {
	style Style
	text  string
}

// Line returns text in this style.
func (s Style) Line(text string) Line { return Line{{s, Escape(text)}} }

// Linef formats text in this style.
func (s Style) Linef(format string, args ...any) Line { return s.Line(fmt.Sprintf(format, args...)) }

// Text returns text with no style.
func Text(text string) Line { return Plain.Line(text) }

// Concat puts lines end to end.
func Concat(lines ...Line) Line { return slices.Concat(lines...) }

// Join puts lines end to end with a separator between them.
func Join(lines []Line, separator string) Line {
	var joined Line
	for i, line := range lines {
		if i > 0 {
			joined = append(joined, Text(separator)...)
		}
		joined = append(joined, line...)
	}
	return joined
}

// Paragraph returns a line for each line of text.
func Paragraph(style Style, text string) []Line {
	var lines []Line
	for line := range strings.Lines(text) {
		lines = append(lines, style.Line(strings.TrimRight(line, "\r\n")))
	}
	return lines
}

// Escape spells out, as Go does, whatever a terminal would obey instead of showing. Tabs stay.
func Escape(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, IsControl) {
		return text
	}
	var b strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError && size == 1 || r != '\t' && IsControl(r) {
			b.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		} else {
			b.WriteString(text[:size])
		}
		text = text[size:]
	}
	return b.String()
}

// IsControl reports whether r can move the cursor, start an escape sequence or reorder text.
func IsControl(r rune) bool { return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) }

func (l Line) width() int {
	n := 0
	for _, span := range l {
		n += uniseg.StringWidth(span.text)
	}
	return n
}

// split returns as much of the line as fits in width columns, and the rest.
func (l Line) split(width int) (head, rest Line) {
	for i, s := range l {
		for graphemes := uniseg.NewGraphemes(s.text); graphemes.Next(); {
			if width -= graphemes.Width(); width < 0 {
				at, _ := graphemes.Positions()
				return append(l[:i:i], span{s.style, s.text[:at]}), Concat(Line{{s.style, s.text[at:]}}, l[i+1:])
			}
		}
	}
	return l, nil
}

// cut ends the line with an ellipsis if it is wider than width. A width of 0 is no bound.
func (l Line) cut(width int) Line {
	if width == 0 || l.width() <= width {
		return l
	}
	head, _ := l.split(width - 1)
	return Concat(head, Text("…"))
}

// wrap breaks the line after spaces, and within a word only if that is wider than width.
func (l Line) wrap(width int) []Line {
	if width < 2 || l.width() <= width {
		return []Line{l}
	}
	var lines []Line
	var current Line
	for _, s := range l {
		for word := range strings.SplitAfterSeq(s.text, " ") {
			if current != nil && current.width()+uniseg.StringWidth(strings.TrimSuffix(word, " ")) > width {
				lines, current = append(lines, current.trim()), nil
			}
			for current = append(current, span{s.style, word}); current.trim().width() > width; {
				head, rest := current.split(width)
				if head.width() == 0 {
					break
				}
				lines, current = append(lines, head), rest
			}
		}
	}
	return append(lines, current.trim())
}

// trim drops the spaces at the end.
func (l Line) trim() Line {
	for i, s := range slices.Backward(l) {
		if text := strings.TrimRight(s.text, " "); text != "" {
			return append(l[:i:i], span{s.style, text})
		}
	}
	return nil
}
