package backoff

import (
	"errors"
	"fmt"
	"iter"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Input is what [Throttle.Decide] needs to know. Nothing in it is changed.
type Input struct {
	// Key tells this parent from all others, for pod names, jitter and the [Budget]. Its UID will do. It is required.
	Key string
	// Replicas is how many pods are wanted.
	Replicas int32
	// Pods is all the parent's pods, finished and terminating ones included, in any order. It may come from a cache.
	Pods []*corev1.Pod
	// Revision is any string that changes when the template does.
	Revision string
	// State is the last state that was saved, and zero at first.
	State State
	// Now is the time. It is required.
	Now time.Time
}

// Decision is what to do now. Save State first, guarded by the parent's resourceVersion, and do nothing more if that
// fails. The pods in it are those of the [Input], and are read-only.
type Decision struct {
	// Create is how many pods to create. Get them from [Decision.Pods].
	Create int
	// Delete is the finished pods that are not kept for debugging.
	Delete []*corev1.Pod
	// Surplus is the unfinished pods to delete: those of an earlier revision that are stuck, cannot be scheduled or have
	// not started in 30 seconds, and any beyond Replicas. The latter are picked in this order: unscheduled, not started,
	// not ready, lowest pod-deletion-cost, newest.
	Surplus []*corev1.Pod
	// RequeueAfter is when to decide again if nothing changes sooner. Zero means that there is no need.
	RequeueAfter time.Duration

	// Status holds the counts and the new State. It equals the last one if there is nothing new.
	Status
	// Condition has the type [ConditionThrottled], and no transition time or generation.
	Condition metav1.Condition

	throttle *Throttle
	input    Input
	serials  []int64 // Of the pods to create.
	sent     int32   // How many times they have been tried before.
	retries  int     // How many of them the budget paid for.
}

// Decide returns what to do about one parent's pods, in time linear in their number. It does no I/O, and is a pure
// function unless the throttle has a [Budget], which it draws on. It fails only on invalid input.
func (t *Throttle) Decide(in Input) (Decision, error) {
	switch {
	case t.opts.Policy == nil:
		return Decision{}, errNotNew
	case in.Key == "":
		return Decision{}, errors.New("backoff: Input.Key is empty")
	case in.Replicas < 0:
		return Decision{}, fmt.Errorf("backoff: Replicas is %d, want at least 0", in.Replicas)
	case in.Now.IsZero():
		return Decision{}, errors.New("backoff: Input.Now is not set")
	}
	return t.begin(in).finish(), nil
}

var errNotNew = errors.New("backoff: the Throttle was not made by New")

// Pods yields the pods to create, each a new copy of template with a name and an annotation by which later decisions
// know it. The name begins with the template's GenerateName. Keep both, and take AlreadyExists for success.
func (d Decision) Pods(template *corev1.Pod) iter.Seq[*corev1.Pod] {
	return func(yield func(*corev1.Pod) bool) {
		for _, serial := range d.serials {
			pod := template.DeepCopy()
			stamp(pod, d.input.Key, serial, d.State.Revision)
			if !yield(pod) {
				return
			}
		}
	}
}

// CreateFailed returns the decision that takes the place of d when the first created of its pods were made, the next
// failed with err, and the rest were not tried. That decision creates nothing, and its state should be saved too.
// If it is not, the pods that were not made are missed after a minute. With no error or no pod left, the result is d.
func (d Decision) CreateFailed(created int, err error) Decision {
	if err == nil || created < 0 || created >= len(d.serials) {
		return d
	}
	in := d.input
	in.State = d.State
	p := d.throttle.begin(in)
	p.refuse(d.serials[created:], err)
	return p.finish()
}

// A pass is the work of one decision.
type pass struct {
	throttle *Throttle
	opts     *Options
	in       Input
	now      time.Time
	pods     census

	// The new state. Its Time is that of the last state until the pass ends, and its ledger is in the next field.
	State
	ledger ledger
	// news means that the state must be saved even if the ledger is unchanged.
	news bool

	sent    int32     // How many times the creates that are due again have been tried.
	earned  int       // Credit earned in this pass, which the budget does not charge for.
	onTrial int       // Pods that have yet to last long enough.
	verdict time.Time // When the first of them will have.
	review  time.Time // When an outdated pod will have had its chance to start.
}

// begin brings the state up to date with the pods.
func (t *Throttle) begin(in Input) *pass {
	p := &pass{throttle: t, opts: &t.opts, in: in, now: stored(in.Now).Time}
	revision := hashRevision(in.Revision)
	p.pods = takeCensus(in.Pods, revision, t.opts.Succeeded)
	if !p.restore() {
		p.rebuild(revision)
	}
	if p.Revision != revision {
		p.revise(revision)
	}
	p.observe()
	return p
}

// finish decides what to create and delete.
func (p *pass) finish() Decision {
	d := Decision{throttle: p.throttle, input: p.in, sent: p.sent}
	kept := p.prune(&d)
	p.shed(&d)
	d.Counts = countPods(p.pods.active, kept)

	h := p.grant(&d)
	p.await()
	d.Condition = p.condition(h)
	again := earliest(h.until, p.review)
	if p.ledger.unseen() > 0 {
		again = earliest(again, earliest(p.now.Add(settle), p.Awaited.Add(expiry)))
	}
	if p.Sending > 0 {
		again = earliest(again, p.Created.Add(pause))
	}
	if !again.IsZero() {
		d.RequeueAfter = max(again.Sub(p.now), time.Millisecond)
	}

	p.Active = int32(len(p.pods.active) - len(d.Surplus))
	p.Short = p.Active < p.in.Replicas
	d.State = p.conclude()
	return d
}

// conclude returns the last state if nothing but time has passed. What follows from time alone is worked out again
// by the next pass, so that a parent at rest needs no write.
func (p *pass) conclude() State {
	last := &p.in.State
	p.ledger.store(&p.State)
	if !p.news && p.Ledger == last.Ledger && p.Next == last.Next && p.Active == last.Active && p.Short == last.Short &&
		p.Probe == last.Probe {
		return *last.DeepCopy()
	}
	bar := p.bar()
	p.ledger.compact(p.now, p.now.Add(-2*max(horizon, bar)), bar)
	p.ledger.store(&p.State)
	p.Time = stored(p.now)
	if !p.Rested.After(p.now.Add(-p.opts.Turnover)) {
		p.Rested = metav1.MicroTime{}
	}
	if !p.Refused.After(p.now.Add(-pause)) {
		p.Refused = metav1.MicroTime{}
	}
	return p.State
}

// earliest takes the zero time for never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
