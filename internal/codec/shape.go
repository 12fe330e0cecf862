package codec

import (
	"cmp"
	"encoding"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"sync"

	"github.com/fxamacker/cbor/v2"
	"google.golang.org/protobuf/proto"

	troupev1 "github.com/troupe-runtime/troupe/proto/troupe/v1"
)

// A shape is what reflection has to say about a type, worked out once.
type shape struct {
	encoding troupev1.Encoding // Of a whole value of the type.
	err      error             // Why it cannot cross as CBOR.
	// open is set if the type does not tell all about its values: they may hold links, other types, or themselves.
	open bool
	link bool
	// fields are the indices of a struct's fields that cross.
	fields []int
}

var shapes sync.Map // reflect.Type to *shape

func shapeOf(t reflect.Type) *shape {
	if known, ok := shapes.Load(t); ok {
		return known.(*shape)
	}
	s := &shape{encoding: troupev1.Encoding_ENCODING_CBOR, link: isLink(t)}
	switch {
	case t.Kind() == reflect.Pointer && t.Implements(reflect.TypeFor[proto.Message]()):
		s.encoding = troupev1.Encoding_ENCODING_PROTOBUF
	case t.Kind() == reflect.Slice && t.Elem() == bytesType.Elem() && !encodesItself(t):
		s.encoding = troupev1.Encoding_ENCODING_RAW
	case t.Kind() == reflect.Struct:
		for field := range crossingFields(t) {
			s.fields = append(s.fields, field.Index[0])
		}
	}
	if err := s.inspect(t, nil); err != nil {
		s.err = fmt.Errorf("%v cannot cross between processes: %w", t, err)
	}
	shapes.Store(t, s)
	return s
}

// inspect checks t, which is reached through the types in outer, and sets s.open if t calls for it.
func (s *shape) inspect(t reflect.Type, outer []reflect.Type) error {
	if slices.Contains(outer, t) {
		s.open = true
		return nil
	}
	outer = append(outer, t)
	switch {
	case isLink(t):
		s.open = true
		return checkOnlyLink(t)
	case encodesItself(t):
		return nil
	}
	switch t.Kind() {
	case reflect.Chan, reflect.Func, reflect.UnsafePointer, reflect.Uintptr:
		return fmt.Errorf("a %v means nothing in another process", t)
	case reflect.Complex64, reflect.Complex128:
		return fmt.Errorf("CBOR has no %v; send its two parts", t)
	case reflect.Interface:
		if t.NumMethod() > 0 {
			return fmt.Errorf("the receiver cannot know which %v to make; use a concrete type", t)
		}
		s.open = true
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return s.inspect(t.Elem(), outer)
	case reflect.Map:
		return cmp.Or(s.inspect(t.Key(), outer), s.inspect(t.Elem(), outer))
	case reflect.Struct:
		return s.inspectStruct(t, outer)
	}
	return nil
}

func (s *shape) inspectStruct(t reflect.Type, outer []reflect.Type) error {
	crossing := 0
	for field := range crossingFields(t) {
		crossing++
		if err := s.inspect(field.Type, outer); err != nil {
			return fmt.Errorf("field %s: %w", field.Name, err)
		}
	}
	if crossing == 0 && t.Size() > 0 {
		return fmt.Errorf("%v has only unexported fields and would arrive empty; export them, or give it MarshalBinary and UnmarshalBinary", t)
	}
	return nil
}

// crossingFields yields the fields of a struct that the CBOR library encodes.
func crossingFields(t reflect.Type) iter.Seq[reflect.StructField] {
	return func(yield func(reflect.StructField) bool) {
		for field := range t.Fields() {
			inner := field.Type
			if inner.Kind() == reflect.Pointer {
				inner = inner.Elem()
			}
			visible := field.IsExported() || field.Anonymous && inner.Kind() == reflect.Struct
			if visible && cmp.Or(field.Tag.Get("cbor"), field.Tag.Get("json")) != "-" && !yield(field) {
				return
			}
		}
	}
}

func encodesItself(t reflect.Type) bool {
	return hasBoth[cbor.Marshaler, cbor.Unmarshaler](t) ||
		hasBoth[encoding.BinaryMarshaler, encoding.BinaryUnmarshaler](t) ||
		hasBoth[encoding.TextMarshaler, encoding.TextUnmarshaler](t)
}

func hasBoth[Marshaler, Unmarshaler any](t reflect.Type) bool {
	pointer := reflect.PointerTo(t)
	return pointer.Implements(reflect.TypeFor[Marshaler]()) && pointer.Implements(reflect.TypeFor[Unmarshaler]())
}

func isLink(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t.Implements(reflect.TypeFor[linker]())
}

// checkOnlyLink refuses a struct that embeds a link beside other fields, which the link's methods would leave out.
func checkOnlyLink(t reflect.Type) error {
	for field := range crossingFields(t) {
		if !field.Anonymous || !field.Type.Implements(reflect.TypeFor[linker]()) {
			return fmt.Errorf("%v embeds a reference, which would cross without field %s; give the reference a field name", t, field.Name)
		}
	}
	return nil
}
