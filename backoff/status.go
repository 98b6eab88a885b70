package backoff

import (
	"cmp"
	"slices"

	"github.com/evenkeel-k8s/evenkeel/internal/oneline"
)

// Status is what a parent's status holds for this package, beside a list of conditions.
//
// +kubebuilder:object:generate=true
type Status struct {
	Counts `json:",inline"`

	// State is the controller's memory of recent pods. It is not meant to be read or edited.
	// +optional
	State State `json:"state,omitzero"`
}

// Counts sorts a parent's pods. Those that are being deleted, or did their work, are not counted.
//
// +kubebuilder:object:generate=true
type Counts struct {
	// Ready is the number of pods that are ready.
	// +optional
	Ready int32 `json:"ready"`
	// Pending is the number of pods that are waiting for a node, starting, or not yet ready.
	// +optional
	Pending int32 `json:"pending"`
	// Failing is the number of pods that hold a replica's place but cannot run, as in a crash loop.
	// +optional
	Failing int32 `json:"failing"`
	// Failed is the number of pods that ended in failure and are kept for debugging.
	// +optional
	Failed int32 `json:"failed"`
	// Reasons has the commonest reasons of the pods that are not ready, up to 8, commonest first.
	// +optional
	// +listType=atomic
	Reasons []ReasonCount `json:"reasons,omitempty"`
}

// ReasonCount is the number of pods in one state for one reason.
type ReasonCount struct {
	// State is Pending, Failing or Failed.
	State string `json:"state"`
	// Reason is a word such as Unschedulable or CrashLoopBackOff.
	Reason string `json:"reason"`
	// Count is the number of pods.
	Count int32 `json:"count"`
}

const (
	statePending = "Pending"
	stateFailing = "Failing"
	stateFailed  = "Failed"

	maxReasons = 8
)

func countPods(active, kept []*member) Counts {
	var counts Counts
	byReason := map[ReasonCount]int32{}
	add := func(total *int32, state string, m *member) {
		*total++
		byReason[ReasonCount{State: state, Reason: m.reason}]++
	}
	for _, m := range active {
		switch {
		case m.ready:
			counts.Ready++
		case m.trouble == waiting:
			add(&counts.Pending, statePending, m)
		default:
			add(&counts.Failing, stateFailing, m)
		}
	}
	for _, m := range kept {
		if !m.succeeded {
			add(&counts.Failed, stateFailed, m)
		}
	}
	for r, n := range byReason {
		counts.Reasons = append(counts.Reasons, ReasonCount{State: r.State, Reason: oneline.Of(r.Reason, maxReason), Count: n})
	}
	slices.SortFunc(counts.Reasons, func(a, b ReasonCount) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.State, b.State), cmp.Compare(a.Reason, b.Reason))
	})
	counts.Reasons = counts.Reasons[:min(len(counts.Reasons), maxReasons)]
	return counts
}

// DeepCopyInto copies c into out.
func (c *Counts) DeepCopyInto(out *Counts) {
	*out = *c
	out.Reasons = slices.Clone(c.Reasons)
}

// DeepCopy returns a copy of c that shares no memory with it.
func (c *Counts) DeepCopy() *Counts {
	if c == nil {
		return nil
	}
	out := new(Counts)
	c.DeepCopyInto(out)
	return out
}

// DeepCopyInto copies s into out.
func (s *Status) DeepCopyInto(out *Status) {
	s.Counts.DeepCopyInto(&out.Counts)
	s.State.DeepCopyInto(&out.State)
}

// DeepCopy returns a copy of s that shares no memory with it.
func (s *Status) DeepCopy() *Status {
	if s == nil {
		return nil
	}
	out := new(Status)
	s.DeepCopyInto(out)
	return out
}
