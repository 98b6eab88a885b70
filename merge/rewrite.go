package merge

import (
	"crypto/sha256"
	"encoding/base64"
	"slices"
	"strconv"

	"github.com/evenkeel-k8s/evenkeel/merge/internal/shape"
	"github.com/evenkeel-k8s/evenkeel/merge/internal/tree"
)

// rewrites is what a merge knows of the differences that the server itself makes to what we write.
type rewrites struct {
	known    []string // fingerprints, sorted
	learning bool     // every difference is the server's: collect it in known

	// A field that no schema declares may be accepted some day without a sign. It is sent again with the next real change.
	undeclared, resend bool

	changes []Change // the differences that were let stand
}

// isRewrite reports whether the difference at p is one that writing would only bring back.
func (w *walk) isRewrite(p position) bool {
	r := &w.rewrites
	if !r.learning && r.known == nil {
		return false
	}
	if p.d != nil && p.l != p.d && (p.l == nil || w.hash(p.t, p.l) != w.hash(p.t, p.d)) {
		return false // we have not tried this value
	}
	pruned := p.o == nil && !p.t.Has(shape.Declared)
	path, mark := w.fingerprint(p, p.d)
	if r.learning {
		if mark != "" {
			r.known = append(r.known, mark)
		}
	} else if _, ok := slices.BinarySearch(r.known, mark); !ok || pruned && r.resend {
		return false
	}
	r.undeclared = r.undeclared || pruned
	r.changes = append(r.changes, Change{path, w.show(p.t, p.o), w.show(p.t, p.d)})
	return true
}

// wasRewrite reports whether observed holds at p what the server made of the value that we last applied.
func (w *walk) wasRewrite(p position) bool {
	if w.rewrites.known == nil {
		return false
	}
	_, mark := w.fingerprint(p, p.l)
	_, ok := slices.BinarySearch(w.rewrites.known, mark)
	return ok
}

// fingerprint names the fact that the server turns ours into what observed has at p. It is "" for sensitive values.
func (w *walk) fingerprint(p position, ours *tree.Node) (path, mark string) {
	path = w.PathIn(p.parent, first(p.o, ours))
	e := encoder{walk: w, buf: []byte(path)}
	for _, n := range []*tree.Node{ours, p.o} {
		if e.buf = append(e.buf, '\n'); n != nil {
			e.value(p.t, n)
		}
	}
	if e.sensitive {
		return path, ""
	}
	if p.o == nil { // a field that was pruned deserves another try once the schema has it
		e.buf = strconv.AppendBool(e.buf, p.t.Has(shape.Declared))
	}
	sum := sha256.Sum256(e.buf)
	return path, base64.RawURLEncoding.EncodeToString(sum[:6])
}
