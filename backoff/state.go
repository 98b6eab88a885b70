package backoff

import (
	"encoding/json"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// stateVersion changes only if a field changes its meaning, and every later release must then read both.
const stateVersion = 1

// State is the throttle's memory of one parent. Its size is bounded, and usually a few hundred bytes of JSON. Store it
// and hand it back unchanged. State that is zero, damaged or of an unknown version is rebuilt from the pods.
//
// +kubebuilder:object:generate=true
type State struct {
	// Version is that of this format.
	// +optional
	Version int32 `json:"version,omitempty"`
	// Time is when the state was made.
	// +optional
	Time metav1.MicroTime `json:"time,omitzero"`
	// Revision is a hash of the template's revision.
	// +optional
	Revision string `json:"revision,omitempty"`
	// Active is how many pods held a replica's place.
	// +optional
	Active int32 `json:"active,omitempty"`
	// Short is true if those were too few.
	// +optional
	Short bool `json:"short,omitempty"`

	// Next is the serial number of the next pod.
	// +optional
	Next int64 `json:"next,omitempty"`
	// Ledger has a letter for each of the last 1024 serial numbers or fewer, with runs written as a count and a letter.
	// +optional
	Ledger string `json:"ledger,omitempty"`
	// Cohorts holds when the pods with the letters a, b, c and so on were first seen.
	// +optional
	// +listType=atomic
	Cohorts []metav1.MicroTime `json:"cohorts,omitempty"`
	// Overflow is when the youngest live pod that no longer fits in the ledger was first seen.
	// +optional
	Overflow metav1.MicroTime `json:"overflow,omitzero"`
	// Awaited is when the wait for unseen pods began.
	// +optional
	Awaited metav1.MicroTime `json:"awaited,omitzero"`
	// Lapses is how many such waits in a row were in vain.
	// +optional
	Lapses int32 `json:"lapses,omitempty"`
	// Sending is not 0 while creates are being sent, and counts the tries. If it stays so, they may not have been.
	// +optional
	Sending int32 `json:"sending,omitempty"`

	// Credit is how many pods may be made on the strength of others that lasted.
	// +optional
	Credit int32 `json:"credit,omitempty"`
	// Owed is how many pods may be made whatever has failed.
	// +optional
	Owed int32 `json:"owed,omitempty"`
	// Created is when pods were last asked for.
	// +optional
	Created metav1.MicroTime `json:"created,omitzero"`
	// Refused is when a create last failed.
	// +optional
	Refused metav1.MicroTime `json:"refused,omitzero"`
	// Rested is when the last of the pods that ended young may be replaced.
	// +optional
	Rested metav1.MicroTime `json:"rested,omitzero"`

	// Strikes rises with each failure, and falls with each pod that lasts.
	// +optional
	Strikes int32 `json:"strikes,omitempty"`
	// LifetimeSeconds is how long the pods that failed had lasted.
	// +optional
	LifetimeSeconds int32 `json:"lifetimeSeconds,omitempty"`
	// Probe is the number of the next probe, or 0 if pods are not being made one at a time.
	// +optional
	Probe int32 `json:"probe,omitempty"`
	// Since is when probing began or the template changed. Pods seen earlier prove nothing about new ones.
	// +optional
	Since metav1.MicroTime `json:"since,omitzero"`
	// Reason is that of the last failure.
	// +optional
	Reason string `json:"reason,omitempty"`
	// Message describes the last failure.
	// +optional
	Message string `json:"message,omitempty"`
}

// DeepCopyInto copies s into out.
func (s *State) DeepCopyInto(out *State) {
	*out = *s
	out.Cohorts = slices.Clone(s.Cohorts)
}

// DeepCopy returns a copy of s that shares no memory with it.
func (s *State) DeepCopy() *State {
	if s == nil {
		return nil
	}
	out := new(State)
	s.DeepCopyInto(out)
	return out
}

// UnmarshalJSON reads what is no state as the zero one, which is rebuilt from the pods. An error would keep an informer
// from listing any parent, and the server admits some such values, such as a time with no fraction of a second.
func (s *State) UnmarshalJSON(data []byte) error {
	type fields State
	if *s = (State{}); json.Unmarshal(data, (*fields)(s)) != nil {
		*s = State{}
	}
	return nil
}

// usable reports whether this release could have written s, times and ledger aside.
func (s *State) usable() bool {
	return s.Version == stateVersion && !s.Time.IsZero() &&
		s.Next >= 0 && s.Next <= 2*maxSerial && len(s.Cohorts) <= maxCohorts &&
		min(s.Active, s.Lapses, s.Sending, s.Credit, s.Owed, s.Strikes, s.LifetimeSeconds, s.Probe) >= 0 &&
		s.Lapses < maxLapses && s.Strikes <= maxStrikes && s.Probe <= maxProbe && s.lifetime() <= horizon &&
		len(s.Reason) <= maxReason && len(s.Message) <= maxMessage
}

// setClock moves the state to a clock that reads now, and reports whether it had to. If the clock was set back, all
// times go back with it, so that no wait grows. No time may be later than the state itself, but for Rested.
func (s *State) setClock(now time.Time, turnover time.Duration) (moved bool) {
	made := s.Time.Time
	move := func(t *metav1.MicroTime, limit time.Time) {
		if t.After(limit) {
			t.Time, moved = limit, true
		}
		if made.After(now) && !t.IsZero() {
			t.Time, moved = now.Add(t.Sub(made)), true
		}
	}
	for _, t := range []*metav1.MicroTime{&s.Time, &s.Overflow, &s.Awaited, &s.Created, &s.Refused, &s.Since} {
		move(t, made)
	}
	for i := range s.Cohorts {
		move(&s.Cohorts[i], made)
	}
	move(&s.Rested, made.Add(turnover))
	return moved
}

func (s *State) lifetime() time.Duration { return time.Duration(s.LifetimeSeconds) * time.Second }

// stored returns t as it will be after a trip through the server.
func stored(t time.Time) metav1.MicroTime {
	return metav1.NewMicroTime(t.UTC().Truncate(time.Microsecond))
}
