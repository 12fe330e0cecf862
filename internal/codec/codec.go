// Package codec turns Go values into the protocol's Values and back: []byte as it is, protobuf messages as protobuf,
// and all else as CBOR.
package codec

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/fxamacker/cbor/v2"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/troupe-runtime/troupe/internal/limits"
	troupev1 "github.com/troupe-runtime/troupe/proto/troupe/v1"
)

// A Codec encodes and decodes values of type T. It may be used from many goroutines.
type Codec[T any] struct {
	shape  *shape
	strict bool
}

// For returns the codec of T, or says why values of that type cannot cross between processes whole.
func For[T any]() (*Codec[T], error) {
	s := shapeOf(reflect.TypeFor[T]())
	if s.encoding == troupev1.Encoding_ENCODING_CBOR && s.err != nil {
		return nil, s.err
	}
	return &Codec[T]{shape: s}, nil
}

// Strict returns a codec that refuses a field which the Go struct lacks, where c would skip it.
func (c *Codec[T]) Strict() *Codec[T] { return &Codec[T]{shape: c.shape, strict: true} }

// Encode returns v as an inline value, with the targets of the links in it. The caller keeps those alive until the
// receiver holds the value's objects. Bytes past [limits.InlineBytes] may be v's own, to be copied once into the store.
func (c *Codec[T]) Encode(v T) (*troupev1.Value, []Target, error) {
	if raw, ok := any(v).([]byte); ok {
		if len(raw) <= limits.InlineBytes {
			raw = bytes.Clone(raw)
		}
		return &troupev1.Value{Encoding: troupev1.Encoding_ENCODING_RAW, Inline: raw}, nil, nil
	}
	return c.marshal(v)
}

// marshal is apart from Encode so that raw bytes are not moved to the heap for the sake of reflection.
func (c *Codec[T]) marshal(v T) (*troupev1.Value, []Target, error) {
	value := &troupev1.Value{Encoding: c.shape.encoding}
	var targets []Target
	var err error
	if value.Encoding == troupev1.Encoding_ENCODING_PROTOBUF {
		value.Inline, err = proto.Marshal(any(v).(proto.Message))
	} else {
		if c.shape.open {
			value.Contains, targets, err = shareLinks(reflect.ValueOf(v))
		}
		if err == nil {
			value.Inline, err = encoder().Marshal(v)
		}
	}
	if err != nil {
		return nil, nil, fmt.Errorf("cannot encode %v: %w", reflect.TypeFor[T](), err)
	}
	return value, targets, nil
}

// Decode returns the value in value.Inline; no value at all is the zero T. It calls bind for each link in the result.
// A []byte result is value.Inline itself, unless value.Object is set: then the bytes are the store's, and are copied.
func (c *Codec[T]) Decode(value *troupev1.Value, bind func(*troupev1.ObjectRef) (Target, error)) (T, error) {
	var zero T
	switch value.GetEncoding() {
	case troupev1.Encoding_ENCODING_UNSPECIFIED:
		return zero, nil
	case troupev1.Encoding_ENCODING_RAW:
		raw := value.GetInline()
		if value.GetObject() != nil {
			raw = bytes.Clone(raw)
		}
		if v, ok := any(raw).(T); ok {
			return v, nil
		}
	}
	v, err := c.unmarshal(value, bind)
	if err != nil {
		return zero, fmt.Errorf("cannot decode %v: %w", reflect.TypeFor[T](), err)
	}
	return v, nil
}

func (c *Codec[T]) unmarshal(value *troupev1.Value, bind func(*troupev1.ObjectRef) (Target, error)) (v T, err error) {
	data, encoding := value.GetInline(), value.GetEncoding()
	switch {
	case encoding == troupev1.Encoding_ENCODING_PICKLE:
		return v, errors.New("the value is a Python pickle, which only Python reads")
	case c.shape.encoding == troupev1.Encoding_ENCODING_PROTOBUF:
		message := any(v).(proto.Message).ProtoReflect().New().Interface()
		return message.(T), c.unmarshalMessage(encoding, data, message)
	case encoding == troupev1.Encoding_ENCODING_RAW:
		// Other languages have one type of bytes where Go has many, so let CBOR's rules say which will do.
		if data, err = encoder().Marshal(append([]byte{}, data...)); err != nil {
			return v, err
		}
	case encoding != troupev1.Encoding_ENCODING_CBOR:
		return v, wrongEncoding(encoding)
	}

	modes := lenientDecoders()
	if c.strict {
		modes = strictDecoders()
	}
	err = modes.textKeys.Unmarshal(data, &v)
	if err != nil && c.shape.open {
		// A map inside an `any` is a map[string]any if its keys allow.
		v = *new(T)
		err = modes.anyKeys.Unmarshal(data, &v)
	}
	if err == nil && c.shape.open && len(value.GetContains()) > 0 {
		err = bindLinks(reflect.ValueOf(v), bind)
	}
	if _, ok := errors.AsType[*cbor.UnknownFieldError](err); ok {
		err = fmt.Errorf("%w; check the names against the struct's fields", err)
	}
	return v, err
}

// unmarshalMessage also reads CBOR, as protobuf's JSON form, for callers that have only JSON.
func (c *Codec[T]) unmarshalMessage(encoding troupev1.Encoding, data []byte, message proto.Message) error {
	switch encoding {
	case troupev1.Encoding_ENCODING_PROTOBUF, troupev1.Encoding_ENCODING_RAW:
		return proto.Unmarshal(data, message)
	case troupev1.Encoding_ENCODING_CBOR:
		text, err := ToJSON(data)
		if err != nil {
			return err
		}
		return protojson.UnmarshalOptions{DiscardUnknown: !c.strict}.Unmarshal(text, message)
	default:
		return wrongEncoding(encoding)
	}
}

func wrongEncoding(encoding troupev1.Encoding) error {
	return fmt.Errorf("the value is encoded as %s", strings.ToLower(strings.TrimPrefix(encoding.String(), "ENCODING_")))
}
