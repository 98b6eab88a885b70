package merge

import (
	"encoding/base64"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/evenkeel-k8s/evenkeel/internal/typednil"
	"github.com/evenkeel-k8s/evenkeel/merge/internal/kind"
	"github.com/evenkeel-k8s/evenkeel/merge/internal/shape"
	"github.com/evenkeel-k8s/evenkeel/merge/internal/tree"
)

// HasRecord reports whether an object bears a record of this Merger's that was written for it.
// Its metadata and kind are enough.
func (m *Merger) HasRecord(object runtime.Object) bool {
	if typednil.Is(object) {
		return false
	}
	w := newWalk()
	defer w.end()
	k, _ := m.kindOf(nil, object) // one object agrees with itself
	o := w.readObject("object", object)
	s := w.subjectOf(k, o, nil)
	s.goName = kind.GoName(object)
	return w.lastOf(&s, w.At(o, "metadata", "annotations", m.annotation).Text()) != nil
}

// Redact returns text without the objects' sensitive values, be they plain, quoted or in base64.
// Use it on a server's errors, which can quote what was sent. Nil objects are passed over.
func (m *Merger) Redact(text string, objects ...runtime.Object) string {
	w := newWalk()
	defer w.end()
	var values []string
	for _, object := range objects {
		if typednil.Is(object) {
			continue
		}
		k, _ := m.kindOf(nil, object)
		t, err := m.typeOf(k)
		if err != nil {
			t = rootType(k)
		}
		n := w.readObject("object", object)
		if t.Fold != nil {
			w.fold(n, t.Fold)
		}
		values = w.appendSensitive(values, t, n)
	}
	slices.SortFunc(values, func(a, b string) int { return len(b) - len(a) })
	values = slices.DeleteFunc(values, func(value string) bool { return value == "" || !strings.Contains(text, value) })
	var redacted strings.Builder
	for i := 0; i < len(text); {
		if found := slices.IndexFunc(values, func(value string) bool { return standsAt(text, i, value) }); found >= 0 {
			redacted.WriteString(shape.Hidden)
			i += len(values[found])
		} else {
			redacted.WriteByte(text[i])
			i++
		}
	}
	return redacted.String()
}

// standsAt reports whether text has value at i. A short value must be a word of its own: masking it within other
// words would garble them, and so give it away.
func standsAt(text string, i int, value string) bool {
	const short = 4
	inWord := func(at int) bool {
		return at >= 0 && at < len(text) && (unicode.IsLetter(rune(text[at])) || unicode.IsDigit(rune(text[at])))
	}
	return strings.HasPrefix(text[i:], value) && (len(value) > short || !inWord(i-1) && !inWord(i+len(value)))
}

func (w *walk) appendSensitive(values []string, t *shape.Type, n *tree.Node) []string {
	for _, kid := range w.Kids(n) {
		values = w.appendSensitive(values, w.childType(t, n, kid), kid)
	}
	if !t.Has(shape.Sensitive) || n.IsContainer() {
		return values
	}
	text := n.Text()
	if decoded, err := base64.StdEncoding.DecodeString(text); err == nil && t.Kind == shape.Bytes {
		values, text = append(values, text), string(decoded)
	}
	inGo := strconv.Quote(text)
	inJSON, _ := json.Marshal(text) // a string always can be
	return append(values, text, strings.TrimSpace(text), inGo[1:len(inGo)-1], string(inJSON[1:len(inJSON)-1]))
}
