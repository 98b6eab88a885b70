package tree

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	kjson "sigs.k8s.io/json"
)

// FuzzParse holds Parse to the API server's decoder, where that refuses a repeated key.
func FuzzParse(f *testing.F) {
	for _, text := range []string{
		`{"b":[1,-2,0,-0,1.5,1e3,9223372036854775808],"a":{"":null,"t":true,"f":false},"c":[[],{}]}`,
		" { \"a\" :\t[ 1 ,\r\n2 ] } ", `"\u00e9\ud83d\"\\é"`, "\"\xff\"", "\"\n\"", `[1,2,3,4,5,6,7,8,9]`,
		``, `{`, `[1,]`, `[,1]`, `{"a":1,}`, `{"a"}`, `{1:2}`, `{"a":1,"a":2}`, `[1}`, `{} x`, "{}\x00", `"\`,
		`01`, `+1`, `-`, `1.`, `0x1`, `1_0`, `1e999`, `NaN`, `nul`, `[true"a"]`,
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var a Arena
		got := a.Export(a.Parse("text", text))
		var want any
		repeated, err := kjson.UnmarshalStrict([]byte(text), &want, kjson.DisallowDuplicateFields)
		switch valid := err == nil && repeated == nil; {
		case a.Err != nil && strings.Contains(a.Err.Error(), "nested deeper"):
		case valid != (a.Err == nil):
			t.Errorf("got error %v, want %v %v", a.Err, err, repeated)
		case valid && !cmp.Equal(want, got):
			t.Error(cmp.Diff(want, got))
		}
	})
}

func TestParseLimitsDepth(t *testing.T) {
	var a Arena
	if a.Parse("text", strings.Repeat("[", 1<<20)); a.Err == nil || !strings.Contains(a.Err.Error(), "nested deeper") {
		t.Errorf("got %v", a.Err)
	}
}
