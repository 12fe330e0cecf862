package gpu

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
)

// ListVariable is the environment variable that holds a [List].
const ListVariable = "CUDA_VISIBLE_DEVICES"

// A List is a value of CUDA_VISIBLE_DEVICES: indices, GPU UUIDs or prefixes of them, and MIG UUIDs.
// The zero List is unset and shows every device, while an empty one shows none.
type List struct {
	text string
	set  bool
}

// NewList returns the list that the variable holds when it is set to text. Like CUDA, it accepts
// any text: the list ends at the first entry that names no device, so "0,2,-1,1" shows 0 and 2.
func NewList(text string) List { return List{text: text, set: true} }

// InheritedList returns the list in this process's environment.
func InheritedList() List {
	text, set := os.LookupEnv(ListVariable)
	return List{text: text, set: set}
}

// IsSet reports whether the variable is set, even to nothing.
func (l List) IsSet() bool { return l.set }

// String returns the variable's value.
func (l List) String() string { return l.text }

// Ordinal returns the number by which CUDA knows d in a process that has this list, or an error
// if that process cannot see d. It takes on trust that the entries before d's name real devices.
func (l List) Ordinal(d Device) (int, error) {
	if !l.set {
		return d.Index, nil
	}
	entries, _, err := l.parse()
	if err != nil {
		return 0, err
	}
	ordinal := slices.IndexFunc(entries, func(e entry) bool { return e.index == d.Index && !d.MIG || e.prefixes(d.UUID) })
	if ordinal < 0 {
		return 0, fmt.Errorf("GPU %d is not in %s", d.Index, l.assignment())
	}
	return ordinal, nil
}

// assignment renders the list for an error message.
func (l List) assignment() string { return fmt.Sprintf("%s=%.200q", ListVariable, l.text) }

// An entry of a list is an index or a UUID prefix.
type entry struct {
	index int    // -1 for a UUID
	uuid  string // empty for an index
}

func (e entry) prefixes(uuid string) bool { return e.uuid != "" && strings.HasPrefix(uuid, e.uuid) }

func (e entry) String() string {
	if e.uuid != "" {
		return e.uuid
	}
	return strconv.Itoa(e.index)
}

// parse returns the entries up to the first malformed one, and that one if it is not blank.
func (l List) parse() (entries []entry, malformed string, err error) {
	for field := range strings.SplitSeq(l.text, ",") {
		field = strings.TrimSpace(field)
		e, ok := parseEntry(field)
		switch {
		case !ok:
			return entries, field, nil
		case slices.Contains(entries, e):
			return nil, "", l.repeats(e)
		case len(entries) == maxDevices:
			return nil, "", fmt.Errorf("%s has more than the limit of %d GPUs a node", ListVariable, maxDevices)
		}
		entries = append(entries, e)
	}
	return entries, "", nil
}

func (l List) repeats(e entry) error {
	return fmt.Errorf("%s names GPU %.50s twice, which leaves CUDA with no GPUs. Name each GPU once", l.assignment(), e)
}

func parseEntry(field string) (entry, bool) {
	if strings.HasPrefix(field, "GPU-") || strings.HasPrefix(field, "MIG-") {
		return entry{index: -1, uuid: field}, true
	}
	index, err := strconv.Atoi(field)
	return entry{index: index}, err == nil && index >= 0
}
