// Package merge decides whether a live object needs a write to match a desired one, and what to write.
// It makes no request; package [github.com/evenkeel-k8s/evenkeel/merge/apply] does the writing.
//
//	m, err := merge.New("example.com/applied", merge.Options{})
//	...
//	result, err := merge.Plan(m, observed, desired)
//	if result.Changed() {
//		deployments.Patch(ctx, name, types.JSONPatchType, result.Patch(), metav1.PatchOptions{})
//	}
//
// The merge is three-way: an annotation holds a record of what was last applied.
//
// # What a merge does
//
// In order of precedence:
//
//  1. Status, the server's own metadata and ignored paths are never written.
//  2. What desired sets is written, unless observed holds it in another spelling. Nulls, empty lists and a Go struct's
//     zero values set nothing; a pointer's zero value and an empty value in a map do.
//  3. Choosing an alternative removes its rivals, whoever set them.
//  4. A grant that desired defines (a role's rules, a binding, a NetworkPolicy) holds nothing else but defaults.
//  5. What we set before and no longer do is removed, unless someone has changed it since or another controller's record
//     has it too. spec.replicas is never removed.
//  6. Everything else stays.
//
// List items are paired by the keys in the kind's schema, or by a guess, and then by their contents. No key is assumed
// to be unique or present. A list of scalars is replaced whole unless it is a set.
//
// # What is not promised
//
// A merge adds no defaults and does not validate: the server may refuse the result. Where a webhook rewrites a value of
// ours, Plan alone asks for a write on every pass; see [Learn].
//
// Objects may nest 1,000 levels deep, and hold two million values together with the record.
package merge
