package merge

import (
	"k8s.io/apimachinery/pkg/api/validation"

	"github.com/evenkeel-k8s/evenkeel/merge/internal/tree"
)

// headroom is what a record leaves of the annotations' limit, for those that other controllers add later.
const headroom = 4 << 10

// room returns how long the record under this annotation may be in the object n.
func (w *walk) room(n *tree.Node, annotation string) int {
	room := validation.TotalAnnotationSizeLimitB - len(annotation)
	for _, other := range w.Kids(w.At(n, "metadata", "annotations")) {
		if other.Key != annotation {
			room -= len(other.Key) + len(other.Str)
		}
	}
	return room
}

// fitRecord returns a record of d, whose body is in w.buf, that is no longer than room, and the paths that it had to
// leave out. If no record fits, it is "".
func (w *walk) fitRecord(s *subject, d *tree.Node, rewrites []string, room int) (text string, omitted []string) {
	room = max(room-headroom, room/2)
	for {
		for _, zip := range []bool{false, true} {
			if len(w.buf) <= zipAbove || zip && len(w.buf) <= largestBody {
				if text = sealRecord(s, w.buf, rewrites, zip); len(text) <= room {
					return text, omitted
				}
			}
		}
		sizes := map[*tree.Node]int{}
		w.encode(d, sizes)
		n := w.largest(d, sizes)
		if n == nil {
			return "", omitted
		}
		n.Omitted, omitted = true, append(omitted, w.Path(n))
		w.encode(d, nil)
	}
}

// encode writes the body of d's record to w.buf.
func (w *walk) encode(d *tree.Node, sizes map[*tree.Node]int) {
	e := encoder{walk: w, buf: w.buf[:0], sizes: sizes}
	e.value(d.Type, d)
	w.buf = e.buf
}

// largest returns the map or list below n, and within a map, that weighs most by itself, or nil if there is none.
func (w *walk) largest(n *tree.Node, sizes map[*tree.Node]int) *tree.Node {
	var heaviest *tree.Node
	for _, kid := range w.Kids(n) {
		if !kid.Omitted && sizes[kid] > max(sizes[heaviest], len(omittedToken)+2) {
			heaviest = kid
		}
	}
	if heaviest == nil || n.Parent != nil && 8*sizes[heaviest] < sizes[n] { // the weight is spread over n itself
		return nil
	}
	if below := w.largest(heaviest, sizes); below != nil || n.Kind == tree.List {
		return below
	}
	return heaviest
}
