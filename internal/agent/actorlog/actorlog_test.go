package actorlog

import (
	"os"
	"testing"
)

func open(t *testing.T, dir string) *Store {
	t.Helper()
	s, err := Open(dir, Limits{FileBytes: 4, ClosedBytes: 12, ClosedLogs: 3})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func write(t *testing.T, s *Store, actor string, pieces ...string) {
	t.Helper()
	l := s.Append(actor)
	defer l.Close()
	for _, piece := range pieces {
		if err := l.Write([]byte(piece)); err != nil {
			t.Fatal(err)
		}
	}
}

func readFrom(t *testing.T, s *Store, actor string, offset int64) (text string, end int64) {
	t.Helper()
	for {
		data, next, err := s.Read(actor, offset)
		if err != nil {
			t.Fatal(err)
		}
		if len(data) == 0 {
			return text, next
		}
		text, offset = text+string(data), next
	}
}

func TestOffsetsHoldThroughRotationAndRestarts(t *testing.T) {
	dir := t.TempDir()
	first := open(t, dir)
	write(t, first, "a.1/b", "01", "23", "45")
	write(t, first, "a.1/b", "67", "89")
	for _, s := range []*Store{first, open(t, dir)} {
		for offset, want := range map[int64]string{0: "456789", 5: "56789", 8: "89", 10: "", 99: "", -3: "789", -99: "456789"} {
			if got, end := readFrom(t, s, "a.1/b", offset); got != want || end != 10 {
				t.Errorf("from %d: %q up to %d, want %q up to 10", offset, got, end, want)
			}
		}
	}
	if files, _ := os.ReadDir(dir); len(files) != 2 {
		t.Errorf("the log is %v", files)
	}
}

func TestOldestClosedLogsGoFirst(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	live := s.Append("live")
	defer live.Close()
	write(t, s, "live", "l")
	for _, actor := range []string{"a", "b", "c", "d"} {
		write(t, s, actor, actor)
	}
	write(t, s, "silent")
	kept := func() (all string) {
		for _, actor := range []string{"live", "a", "b", "c", "d", "e"} {
			text, _ := readFrom(t, s, actor, -1)
			all += text
		}
		return all
	}
	if got := kept(); got != "lbcd" {
		t.Errorf("by count, kept %q", got)
	}
	write(t, s, "e", "eeeeeeeeeee")
	if files, _ := os.ReadDir(dir); kept() != "lde" || len(files) != 3 {
		t.Errorf("by size, kept %q in %v", kept(), files)
	}
}
