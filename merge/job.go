package merge

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/evenkeel-k8s/evenkeel/merge/internal/kind"
	"github.com/evenkeel-k8s/evenkeel/merge/internal/tree"
)

// job is one call of Plan or Learn.
type job struct {
	*walk
	outcome
	m                 *Merger
	observed, desired runtime.Object

	root    position
	subject subject
	stored  string // the annotation
	old     record

	outdated bool // the stored record is not, byte for byte, desired's
}

func (j *job) run() (runtime.Object, error) {
	if err := j.read(); err != nil || j.Err != nil {
		return nil, err
	}
	if j.observed == nil {
		merged := j.fresh(j.root.d)
		j.record, j.changed = RecordMissing, true
		for _, field := range j.Kids(merged) {
			j.changes = append(j.changes, Change{Path: j.Path(field), New: j.show(field.Type, field)})
		}
		return j.build(j.desired, nil, j.withRecord(merged))
	}
	if err := j.readRecord(); err != nil {
		return nil, fmt.Errorf("annotation %s: %w", j.m.annotation, err)
	}
	o := j.root.o
	merged := j.descend(j.root)
	if merged != o && j.rewrites.undeclared && !j.rewrites.learning {
		j.rewrites.resend, j.rewrites.changes = true, nil
		merged = j.descend(j.root)
	}
	j.rewritten = j.rewrites.changes
	if j.rewrites.learning {
		merged = o
		slices.Sort(j.rewrites.known)
		j.rewrites.known = slices.Compact(j.rewrites.known)
	}
	if merged != o {
		j.changes = j.appendChanges(nil, j.root.t, o, merged)
	}
	if len(j.changes) == 0 {
		merged = o
	}
	if merged = j.withRecord(merged); merged == o {
		return j.observed, nil
	}
	j.changed, j.patch = true, j.operations(o, merged)
	return j.build(j.observed, o, merged)
}

// read finds the objects' type and subject, and desired's intent and record.
func (j *job) read() error {
	k, err := j.m.kindOf(j.observed, j.desired)
	if err != nil {
		return err
	}
	if j.root.t, err = j.m.typeOf(k); err != nil {
		return err
	}
	j.root.d = j.readObject("desired", j.desired)
	if j.observed != nil {
		j.root.o = j.readObject("observed", j.observed)
	}
	j.subject = j.subjectOf(k, j.root.o, j.root.d)
	j.subject.goName = kind.GoName(j.desired)
	// Whatever desired holds under our annotation was copied from some other object.
	if annotations := j.At(j.root.d, "metadata", "annotations"); annotations.Is(tree.Map) {
		annotations.SetKids(j.Kids(j.Put(annotations, j.m.annotation, nil)))
	}
	if j.intent(j.root.t, j.root.d); j.Err == nil {
		j.encode(j.root.d, nil)
	}
	return nil
}

// readRecord finds what was last applied.
func (j *job) readRecord() (err error) {
	j.stored = j.At(j.root.o, "metadata", "annotations", j.m.annotation).Text()
	if j.isCurrent(&j.subject, j.stored, j.buf) {
		j.old = record{state: RecordFound}
	} else if j.old, err = j.openRecord(&j.subject, j.stored); err != nil {
		return err
	} else if j.old.state != RecordFound || j.old.body != string(j.buf) {
		j.decode(&j.old)
		j.root.l, j.outdated = j.old.last, true
	}
	j.record, j.omitted = j.old.state, j.old.omitted
	if !j.outdated || j.rewrites.learning {
		j.root.l = j.root.d
	} else if j.root.l == nil {
		if j.root.l = j.adopt(j.m, &j.subject, j.root.t, j.root.o); j.root.l != nil {
			j.record = RecordAdopted
		}
	}
	if !j.rewrites.learning && len(j.old.rewrites) > 0 {
		j.rewrites.known = j.old.rewrites
	}
	j.unrecorded = j.root.l == nil
	j.others = others{m: j.m, subject: j.subject, object: j.root.o}
	return nil
}

// withRecord returns the merged object n with the record that it should have.
func (j *job) withRecord(n *tree.Node) *tree.Node {
	found := j.old.state == RecordFound
	sameRewrites := slices.Equal(j.old.rewrites, j.rewrites.known)
	room := j.room(n, j.m.annotation)
	keepable := found && sameRewrites && len(j.stored) <= room
	if keepable && !j.outdated || j.rewrites.learning && !found { // in the second case, the server strips our record
		return n
	}
	text, omitted := j.fitRecord(&j.subject, j.root.d, j.rewrites.known, room)
	j.omitted = slices.Compact(slices.Sorted(slices.Values(append(j.omitted, omitted...))))
	// Another spelling, or another order where that has no meaning, is worth no write.
	if text == j.stored || keepable && n == j.root.o && j.hash(j.root.t, j.old.last) == j.hash(j.root.t, j.root.d) {
		return n
	}
	var value *tree.Node
	if text != "" {
		value = j.New(j.m.annotation, tree.String)
		value.Str = text
	}
	return j.putAt(n, j.root.o, value, "metadata", "annotations", j.m.annotation)
}

// putAt returns the map n with value at path. A map on the way that the merge has removed is taken up from o again.
func (w *walk) putAt(n, o, value *tree.Node, path ...string) *tree.Node {
	if key := path[0]; len(path) > 1 {
		inner, old := w.Get(n, key), w.Get(o, key)
		switch {
		case inner.Is(tree.Map):
		case inner != nil:
			w.Fail(inner, "got %s, want a map", inner.Kind)
			return n
		case old.Is(tree.Map):
			inner = w.Derive(old, nil)
		default:
			inner = w.New(key, tree.Map)
		}
		value = w.putAt(inner, old, value, path[1:]...)
	}
	return w.Put(n, path[0], value)
}
