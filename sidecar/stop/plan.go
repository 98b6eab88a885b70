package stop

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-k8s/evenkeel/internal/requeue"
	"github.com/evenkeel-k8s/evenkeel/sidecar"
)

const (
	// retryDelay is the time between tries of a strategy whose failure may pass.
	retryDelay = 2 * time.Second
	// The pause before a new round on a stuck sidecar is as long as all rounds so far have taken, within these bounds.
	minPause, maxPause = time.Minute, time.Hour
)

// planner decides what to do about a pod. It does no I/O.
type planner struct {
	strategies []Strategy
	grace      time.Duration
}

// action is one use of a strategy.
type action struct {
	container sidecar.Container
	strategy  *Strategy
	err       error // Set once it has been taken.
	recorded  bool  // Its result has been written to the pod.
}

// plan is the next step for one pod.
type plan struct {
	planner
	pod   *corev1.Pod
	now   time.Time
	taken []*action // By this call to Stop, which repeats none of them.

	due     []*action
	record  record // With the results of taken, and with due as begun.
	changed bool   // The record differs from the pod's.
	result  Result // True once due has been done.
}

func (pl planner) plan(pod *corev1.Pod, view sidecar.View, taken []*action, now time.Time) plan {
	p := plan{planner: pl, pod: pod, now: now.UTC(), taken: taken}
	for c := range view.ToStop() {
		if p.record.Sidecars == nil {
			p.record = readRecord(pod, now)
			p.noteResults()
		}
		p.result.Sidecars = append(p.result.Sidecars, p.decide(c))
	}
	return p
}

func (p *plan) noteResults() {
	for _, done := range p.taken {
		h := p.record.Sidecars[done.container.Name]
		if done.recorded || h == nil || !h.Attempts[done.strategy.name].Begun {
			continue
		}
		a := h.Attempts[done.strategy.name]
		a.Begun, a.Last = false, p.now
		if done.err != nil {
			a.Error, a.Final = explain(done.err)
		}
		h.Attempts[done.strategy.name], p.changed = a, true
	}
}

func (p *plan) decide(c sidecar.Container) Report {
	report := Report{Container: c.Name}
	if injector, _ := c.Injector(); injector.StoppedByDriver {
		report.State, report.Detail = LeftAlone, "the driver of "+injector.Name+" stops it when that is safe"
		return report
	}
	h := p.record.Sidecars[c.Name]
	if h == nil {
		h = &history{Since: p.now, Attempts: map[string]attempt{}}
	}

	var next *Strategy    // The first that is untried and can work now.
	var skipped int       // How many were skipped before next.
	var spentAt time.Time // When the last of those that were tried gave way.
	var mustRun bool      // One that is untried could work if the container were running.
	var early bool        // One that had no effect came when the container had only just started.
	for i := range p.strategies {
		s := &p.strategies[i]
		if !s.appliesTo(c.Name) {
			continue
		}
		reason := s.method.obstacle(p.pod, c)
		a, tried := h.Attempts[s.name]
		switch deadline := p.deadline(c, s, a); {
		case reason != "":
		case tried && !a.Final && p.now.Before(deadline):
			return p.carryOn(report, c, s, h, deadline)
		case tried && !a.Begun: // One that was only begun may never have reached the sidecar, so it counts as untried.
			reason, early = gaveWay(c, a, deadline), early || p.cameEarly(c, s, a)
			if deadline.After(spentAt) {
				spentAt = deadline
			}
		case s.method.needsProcess() && !running(c):
			reason, mustRun = "the container is not running: "+plain(c.StateReason()), true
		default:
			if next == nil {
				next, skipped = s, len(report.Skipped)
			}
			continue
		}
		report.Skipped = append(report.Skipped, Skip{s.name, reason})
	}

	if next != nil {
		report.Skipped = report.Skipped[:skipped]
		h.Attempts[next.name] = attempt{First: p.now, Restarts: restarts(c)}
		return p.try(report, c, next, h)
	}
	report.State = Stuck
	switch {
	case !spentAt.IsZero():
		newRound := spentAt.Add(min(max(spentAt.Sub(h.Since), minPause), maxPause))
		if (early || !p.now.Before(newRound)) && !p.took(c, nil) {
			clear(h.Attempts)
			return p.decide(c)
		}
		p.requeue(newRound)
	case mustRun:
		report.State = Waiting
		p.requeue(p.now.Add(p.grace))
	case len(report.Skipped) == 0:
		report.Detail = "no strategy is for this container"
	}
	return report
}

// carryOn deals with a strategy that is within its grace period.
func (p *plan) carryOn(report Report, c sidecar.Container, s *Strategy, h *history, deadline time.Time) Report {
	report.State, report.Strategy = Waiting, s.name
	switch a := h.Attempts[s.name]; {
	case a.Error != "":
		retry := a.Last.Add(retryDelay)
		if !p.now.Before(retry) && (running(c) || !s.method.needsProcess()) && !p.took(c, s) {
			return p.try(report, c, s, h)
		}
		if !retry.After(p.now) {
			retry = p.now.Add(retryDelay)
		}
		report.Detail = "to be tried again after: " + a.Error
		p.requeue(retry)
	case p.took(c, s):
		report.State = Asked
	}
	p.requeue(deadline)
	return report
}

// try makes s due, and records it as begun.
func (p *plan) try(report Report, c sidecar.Container, s *Strategy, h *history) Report {
	report.State, report.Strategy = Asked, s.name
	if p.took(c, s) {
		// Something removes the record as we write it. Do not spin.
		p.requeue(p.now.Add(p.grace))
		return report
	}
	a := h.Attempts[s.name]
	a.Last, a.Begun, a.Error = p.now, true, ""
	h.Attempts[s.name] = a
	p.record.Sidecars[c.Name], p.changed = h, true
	p.due = append(p.due, &action{container: c, strategy: s})
	return report
}

// deadline returns when an attempt gives way to the next strategy.
func (p *plan) deadline(c sidecar.Container, s *Strategy, a attempt) time.Time {
	switch {
	case a.Final:
		return a.Last
	case a.Error != "":
		return a.First.Add(p.grace)
	}
	return a.Last.Add(p.grace + s.method.extraGrace(p.pod, c))
}

// cameEarly reports whether an attempt reached a process that may not have been set up yet. A signal is lost on one
// that has no handler so far, so that is no ground to call the sidecar stuck.
func (p *plan) cameEarly(c sidecar.Container, s *Strategy, a attempt) bool {
	return s.method.needsProcess() && a.Error == "" && running(c) && restarts(c) == a.Restarts &&
		a.Last.Sub(c.Status.State.Running.StartedAt.Time).Abs() < p.grace
}

// gaveWay says why an attempt was given up.
func gaveWay(c sidecar.Container, a attempt, deadline time.Time) string {
	switch {
	case a.Error != "":
		return a.Error
	case !running(c):
		return "the kubelet is going to start the container again: " + plain(c.StateReason())
	case restarts(c) > a.Restarts:
		return "the container exited, and the kubelet started it again"
	}
	return fmt.Sprintf("it had no effect within %v", deadline.Sub(a.Last))
}

// took reports whether this call has used s, or any strategy if s is nil, on c.
func (p *plan) took(c sidecar.Container, s *Strategy) bool {
	return slices.ContainsFunc(p.taken, func(a *action) bool {
		return a.container.Name == c.Name && (s == nil || a.strategy == s)
	})
}

func (p *plan) requeue(at time.Time) {
	p.result.RequeueAfter = requeue.Soonest(p.result.RequeueAfter, max(at.Sub(p.now), time.Millisecond))
}

// refused returns the result when nothing that is due may be done.
func (p *plan) refused(reason string) Result {
	for i := range p.result.Sidecars {
		if r := &p.result.Sidecars[i]; r.State == Asked {
			r.State, r.Strategy, r.Detail = Stuck, "", plain(reason)
		}
	}
	p.requeue(p.now.Add(minPause))
	return p.result
}

func running(c sidecar.Container) bool {
	return c.State == sidecar.StateReady || c.State == sidecar.StateNotReady
}

func restarts(c sidecar.Container) int32 {
	if c.Status == nil {
		return 0
	}
	return c.Status.RestartCount
}
