package worker

import (
	"testing"

	"github.com/fxamacker/cbor/v2"

	troupev1 "github.com/troupe-runtime/troupe/proto/troupe/v1"
)

func TestKeywordArgumentsFillAStruct(t *testing.T) {
	seven := &troupev1.Value{Encoding: troupev1.Encoding_ENCODING_CBOR, Inline: []byte{7}}
	raw := &troupev1.Value{Encoding: troupev1.Encoding_ENCODING_RAW, Inline: []byte("hi")}
	joined, err := soleArgument([]*troupev1.Value{seven, raw}, []string{"count", "data"})
	if err != nil {
		t.Fatal(err)
	}
	var got struct {
		Count int
		Data  []byte
	}
	if err := cbor.Unmarshal(joined.Inline, &got); err != nil || got.Count != 7 || string(got.Data) != "hi" {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := soleArgument([]*troupev1.Value{seven, raw}, []string{"data"}); err == nil {
		t.Error("a positional argument beside a keyword was accepted")
	}
}
