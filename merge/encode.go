package merge

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/evenkeel-k8s/evenkeel/merge/internal/shape"
	"github.com/evenkeel-k8s/evenkeel/merge/internal/tree"
)

// The body of a record is JSON in which some strings stand for values. docs/formats.md describes it.
const (
	tokenPrefix   = "#"  // alone, a sensitive value; before a checksum, a string
	omittedToken  = "#-" // a map or list that did not fit
	longestString = 12   // longer ones are recorded as checksums
	checksumSize  = 6    // in base64
)

// encoder writes the body of a record. It runs in every Plan, so it writes straight from the tree.
type encoder struct {
	*walk
	buf       []byte
	sensitive bool               // a sensitive value was met
	sizes     map[*tree.Node]int // if not nil, gets the size of each map and list
}

// isRecorded reports whether the record holds n, a value of desired.
func isRecorded(t *shape.Type, n *tree.Node) bool {
	// A create-only Secret key is recorded so that it goes when it is dropped.
	return !n.Soft && !t.Has(shape.Identity|shape.Ignore) && (!t.Has(shape.CreateOnly) || t.Has(shape.Sensitive))
}

func (e *encoder) value(t *shape.Type, n *tree.Node) {
	if t.Kind == shape.Quantity && !t.Has(shape.Sensitive) {
		if q, ok := quantity(t, n); ok {
			if whole, ok := q.AsInt64(); ok {
				e.buf = strconv.AppendInt(e.buf, whole, 10)
				return
			}
			number, suffix := q.CanonicalizeBytes(e.digits[:0])
			e.buf = append(append(append(append(e.buf, '"'), number...), suffix...), '"')
			return
		}
	}
	switch {
	case n.Omitted:
		e.text(omittedToken)
	case n.Kind == tree.Wildcard || t.Has(shape.Sensitive) && e.isLeaf(t, n):
		e.sensitive = true
		e.text(tokenPrefix)
	case n.IsContainer():
		e.container(t, n)
	case n.Kind == tree.Digest:
		e.digest(n.Num)
	case n.Kind == tree.Null:
		e.buf = append(e.buf, "null"...)
	case n.Kind != tree.String:
		e.buf = n.AppendLiteral(e.buf)
	case len(n.Str) > longestString || strings.HasPrefix(n.Str, tokenPrefix) || !isPlain(n.Str):
		e.digest(checksum(n.Str))
	default:
		e.text(n.Str)
	}
}

func (e *encoder) container(t *shape.Type, n *tree.Node) {
	start, brackets := len(e.buf), "{}"
	if n.Kind == tree.List {
		brackets = "[]"
	}
	e.buf = append(e.buf, brackets[0])
	for _, kid := range e.Kids(n) {
		kidType := kid.Type
		if kidType == nil {
			kidType = e.childType(t, n, kid)
		}
		if !isRecorded(kidType, kid) {
			continue
		}
		if len(e.buf) > start+1 {
			e.buf = append(e.buf, ',')
		}
		if n.Kind == tree.Map {
			e.key(kid.Key)
		}
		e.value(kidType, kid)
	}
	e.buf = append(e.buf, brackets[1])
	if e.sizes != nil {
		e.sizes[n] = len(e.buf) - start
	}
}

func (e *encoder) key(key string) {
	if isPlain(key) {
		e.text(key)
	} else {
		quoted, _ := json.Marshal(key) // a string always can be
		e.buf = append(e.buf, quoted...)
	}
	e.buf = append(e.buf, ':')
}

func (e *encoder) text(plain string) { e.buf = append(append(append(e.buf, '"'), plain...), '"') }

func (e *encoder) digest(sum int64) {
	e.buf = append(appendChecksum(append(e.buf, `"`+tokenPrefix...), sum), '"')
}

func appendChecksum(b []byte, sum int64) []byte {
	var bytes [4]byte
	binary.BigEndian.PutUint32(bytes[:], uint32(sum))
	return base64.RawURLEncoding.AppendEncode(b, bytes[:])
}

// isPlain reports whether s is ASCII that JSON need not escape.
func isPlain(s string) bool {
	for i := range len(s) {
		if c := s[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			return false
		}
	}
	return true
}

// readJSON returns the tree of a JSON object after prepare has gone over it, or nil if either fails. A fault in stored
// text is no fault of the merge.
func (w *walk) readJSON(text string, prepare func(*tree.Node)) *tree.Node {
	if w.Err != nil {
		return nil
	}
	n := w.Parse("record", text)
	if w.Err == nil && n.Kind == tree.Map {
		prepare(n)
	}
	if w.Err != nil || n.Kind != tree.Map {
		w.Err = nil
		return nil
	}
	return n
}

// decodeBody returns the tree of a record's body, or nil if that is damaged, and the paths that it omits.
func (w *walk) decodeBody(body string) (root *tree.Node, omitted []string) {
	var resolve func(n *tree.Node)
	resolve = func(n *tree.Node) {
		for _, kid := range w.Kids(n) {
			resolve(kid)
		}
		token, ok := strings.CutPrefix(n.Str, tokenPrefix)
		switch {
		case !ok:
			return
		case n.Str == omittedToken:
			n.Kind, n.Omitted = tree.Null, true
			omitted = append(omitted, w.Path(n))
		case token == "":
			n.Kind = tree.Wildcard
		default:
			sum, err := base64.RawURLEncoding.AppendDecode(w.digits[:0], []byte(token))
			if err != nil || len(sum) != 4 {
				w.Fail(n, "not a checksum")
				return
			}
			n.Kind, n.Num = tree.Digest, int64(binary.BigEndian.Uint32(sum))
		}
		n.Str = ""
	}
	return w.readJSON(body, resolve), omitted
}
