package merge

import (
	"cmp"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/evenkeel-k8s/evenkeel/internal/typednil"
	"github.com/evenkeel-k8s/evenkeel/merge/internal/kind"
)

// Merge returns observed with desired merged into it, less what lastApplied has and desired no longer does.
// It keeps no record: that is the caller's job, and [Plan] does it. Observed and lastApplied may be nil.
// The result is the caller's to change, and deep-equals observed if no write is needed.
func Merge(observed, lastApplied, desired map[string]any) (map[string]any, error) {
	if desired == nil {
		return nil, errors.New("merge: desired is nil")
	}
	w := newWalk()
	defer w.end()
	k, err := commonKind(kind.OfContent(observed), kind.OfContent(desired))
	if err != nil {
		return nil, fmt.Errorf("merge: %w", err)
	}
	p := position{t: rootType(k), o: w.Read("observed", observed), d: w.Read("desired", desired)}
	w.subjectOf(k, p.o, p.d)
	w.intent(p.t, p.d)
	if w.unrecorded = len(lastApplied) == 0; !w.unrecorded {
		p.l = w.Read("lastApplied", lastApplied)
		w.intent(p.t, p.l)
	}
	var merged any
	switch {
	case w.Err != nil:
	case len(observed) == 0:
		merged = w.Export(w.fresh(p.d))
	default:
		merged = w.Export(w.descend(p))
	}
	if w.Err != nil {
		return nil, fmt.Errorf("merge: %w", w.Err)
	}
	return merged.(map[string]any), nil
}

// Plan decides what to write so that observed holds desired. A nil observed makes a create.
//
// The objects may be typed, with or without their TypeMeta, or unstructured; with an interface for T, one of each.
// Neither is changed. The result's object has observed's type.
func Plan[T runtime.Object](m *Merger, observed, desired T) (Result[T], error) {
	return run(m, observed, desired, false)
}

// Learn ends the loop that arises when a webhook rewrites a value of ours or the server prunes a field. Call it with
// the server's reply to a write of desired. Its result lists each difference under [Result.Rewritten], and changes only
// the record. Once that is written, [Plan] lets those differences stand until either side of one changes.
//
// A sensitive value is listed but not learned, since the record would have to hold a hash of it.
func Learn[T runtime.Object](m *Merger, stored, desired T) (Result[T], error) {
	if typednil.Is(stored) {
		return Result[T]{}, errors.New("merge: stored is nil")
	}
	return run(m, stored, desired, true)
}

func run[T runtime.Object](m *Merger, observed, desired T, learning bool) (Result[T], error) {
	switch {
	case m == nil || m.annotation == "":
		return Result[T]{}, errors.New("merge: the Merger does not come from New")
	case typednil.Is(desired):
		return Result[T]{}, errors.New("merge: desired is nil")
	}
	w := newWalk()
	defer w.end()
	j := job{walk: w, m: m, desired: desired}
	if !typednil.Is(observed) {
		j.observed = observed
	}
	w.rewrites.learning = learning
	object, err := j.run()
	if err = cmp.Or(w.Err, err); err != nil {
		return Result[T]{}, fmt.Errorf("merge: %w", err)
	}
	typed, ok := object.(T)
	if !ok {
		return Result[T]{}, fmt.Errorf("merge: a copy of a %T is a %T", desired, object)
	}
	return Result[T]{typed, j.outcome}, nil
}
