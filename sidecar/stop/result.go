package stop

import (
	"slices"
	"strings"
	"time"
)

// Result says where each sidecar that keeps the pod alive stands. The zero Result means that there is none.
type Result struct {
	// Sidecars are in the order of the pod's spec.
	Sidecars []Report
	// RequeueAfter is when to call again even if the pod has not changed. It is 0 if time alone will change nothing.
	RequeueAfter time.Duration
}

// Stuck reports whether some sidecar has outlasted every strategy, so that the pod is not going to end by itself.
func (r Result) Stuck() bool { return r.has(Stuck) }

func (r Result) has(state State) bool {
	return slices.ContainsFunc(r.Sidecars, func(s Report) bool { return s.State == state })
}

// String describes the result on one line, for an event or a condition.
func (r Result) String() string {
	if len(r.Sidecars) == 0 {
		return "no sidecar to stop"
	}
	parts := make([]string, len(r.Sidecars))
	for i, s := range r.Sidecars {
		parts[i] = s.String()
	}
	return strings.Join(parts, "; ")
}

// State is where a sidecar stands.
type State string

const (
	// Asked means that this call asked the sidecar to stop.
	Asked State = "Asked"
	// Waiting means that a strategy is within its grace period, or that the sidecar must run before one can be tried.
	Waiting State = "Waiting"
	// LeftAlone means that the sidecar's own driver stops it.
	LeftAlone State = "LeftAlone"
	// Stuck means that no strategy is left. Those that were tried are tried again after a pause, which grows from a
	// minute to an hour, in case a permission has been granted or a node has come back.
	Stuck State = "Stuck"
)

// Report is about one sidecar.
type Report struct {
	Container string
	State     State
	// Strategy names the strategy under way, if there is one.
	Strategy string
	// Detail adds to State in words, and may be empty.
	Detail string
	// Skipped lists the strategies that were passed over or given up, in order.
	Skipped []Skip
}

// Skip says in words why a strategy does not stop a sidecar.
type Skip struct{ Strategy, Reason string }

// String describes the report on one line.
func (r Report) String() string {
	var b strings.Builder
	b.WriteString(r.Container + ": ")
	switch r.State {
	case Asked:
		b.WriteString("asked to stop")
	case LeftAlone:
		b.WriteString("left alone")
	case Stuck:
		b.WriteString("cannot be stopped")
	default:
		b.WriteString("waiting to be stopped")
	}
	if r.Strategy != "" {
		b.WriteString(" by " + r.Strategy)
	}
	if r.Detail != "" {
		b.WriteString(": " + r.Detail)
	}
	for _, skip := range r.Skipped {
		b.WriteString(" (" + skip.Strategy + ": " + skip.Reason + ")")
	}
	return b.String()
}
