// Package selector answers the questions about label selectors that [labels.Selector] cannot: whether two overlap,
// which of many match a pod, and which of the matching pods really belong to a workload.
//
//	if witness, ok := selector.Overlap(mine, theirs); ok {
//		log.Info("Both selectors match", "labels", witness)
//	}
//
// # Algebra
//
// [Overlap], [Covers], [Equivalent] and [Satisfiable] are exact for every operator. They range over the label sets
// that the API server accepts, so "n<0" matches nothing, and every label set that they return is valid. A nil
// selector is [labels.Nothing] throughout the package.
//
// # Conversions
//
// An empty selector means everything in one API and nothing in the next. [FromLabelSelector], [FromService] and
// [FromScale] read each as its controller does. [ToString] and [ToLabelSelector] go back without turning nothing into
// everything.
//
// # Many selectors
//
// An [Index] finds the selectors that match a label set, or overlap a selector, without trying each. A [Router] uses
// it to turn an event on a pod into the owners to enqueue.
//
// # Ownership
//
// Matching is not owning. [Resolve] follows controller references to sort the matches of a selector into owned,
// foreign, orphaned and unknown. A [Claimer] adopts and releases objects as the built-in controllers do.
//
// Two selectors on different keys always overlap, though no pod may ever carry both labels. Package
// [github.com/evenkeel-k8s/evenkeel/selector/audit] reports the overlaps that real templates and pods have.
package selector
