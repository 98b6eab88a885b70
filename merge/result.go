package merge

import (
	"encoding/json"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
)

// Result is what [Plan] decided. It shares nothing that can change with Plan's inputs, except that [Result.Object]
// returns observed itself when nothing has changed. The slices that it returns are its own: do not change them.
type Result[T runtime.Object] struct {
	object T
	outcome
}

// outcome is the part of a result that does not depend on the object's type.
type outcome struct {
	changed   bool
	changes   []Change
	rewritten []Change
	patch     []operation
	record    RecordState
	omitted   []string
}

// Changed reports whether a write is needed.
func (r Result[T]) Changed() bool { return r.changed }

// RecordOnly reports whether the write would change nothing but the record.
func (r Result[T]) RecordOnly() bool { return r.patch != nil && len(r.changes) == 0 }

// Object returns the merged object, with its record. If nothing has changed it is observed, and is read-only.
func (r Result[T]) Object() T { return r.object }

// Patch returns a JSON patch (types.JSONPatchType) from observed to [Result.Object]. It is nil for a create, and when
// nothing has changed. Prefer it to an update: it cannot erase fields that observed's Go type lacks or a cache dropped.
//
// The server refuses it if the object has changed since it was observed, or holds more than observed showed where that
// matters: with a Conflict, or as Invalid if an operation no longer applies. Read the object and plan again.
func (r Result[T]) Patch() []byte {
	if r.patch == nil {
		return nil
	}
	patch, _ := json.Marshal(r.patch) // it holds only what a tree can
	return patch
}

// Changes lists the differences between observed and [Result.Object], the record aside.
// For a create, it lists the top-level fields.
func (r Result[T]) Changes() []Change { return r.changes }

// Diff returns [Result.Changes] as lines of text that are safe to print.
func (r Result[T]) Diff() string {
	var diff strings.Builder
	for _, change := range r.changes {
		change.writeTo(&diff)
	}
	return diff.String()
}

// Rewritten lists the differences from desired that are let stand because the server makes them; see [Learn].
// In each, Old is what the server holds and New is what desired asks for.
func (r Result[T]) Rewritten() []Change { return r.rewritten }

// Record says what was known of the fields last applied.
func (r Result[T]) Record() RecordState { return r.record }

// Omitted lists the paths that the old or the new record leaves out for lack of room. Nothing counts as dropped there.
func (r Result[T]) Omitted() []string { return r.omitted }
