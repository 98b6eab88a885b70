package backoff_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-k8s/evenkeel/backoff"
	sim "github.com/evenkeel-k8s/evenkeel/internal/backoffsim"
)

// run is one parent in a world of its own.
type run struct {
	*sim.World
	*sim.Parent
	t        testing.TB
	replicas int
	// stateLost excuses an overshoot: with neither the state nor the cache, nothing says that a pod was made.
	stateLost bool
}

func newThrottle(t interface{ Fatal(...any) }, opts backoff.Options) *backoff.Throttle {
	throttle, err := backoff.New(opts)
	if err != nil {
		t.Fatal(err)
	}
	return throttle
}

// start runs the default throttle. However the test goes, the parent must never have had too many pods.
func start(t testing.TB, seed uint64, faults sim.Faults, replicas int, f fate) *run {
	w := sim.NewWorld(seed)
	r := &run{World: w, t: t, replicas: replicas}
	r.Parent = w.Evenkeel(newThrottle(t, backoff.Options{Clock: w}), int32(replicas), nil)
	r.Faults = faults
	r.become(f)
	t.Cleanup(func() {
		if r.Overshoots > 0 && !r.stateLost {
			t.Errorf("seed %d: %d creates went beyond the replicas", seed, r.Overshoots)
		}
	})
	return r
}

func (r *run) become(f fate) { r.Fate = func() sim.Fate { return f(r.World) } }

// fill returns how long it takes until every replica has a pod that goes on to last.
func (r *run) fill() time.Duration {
	r.t.Helper()
	from := r.Elapsed()
	for {
		if _, ok := r.RunUntil(time.Hour, func() bool { return r.Active() == r.replicas }); !ok {
			r.t.Fatalf("stalled at %d of %d pods: %+v", r.Active(), r.replicas, r.Status())
		}
		took := r.Elapsed() - from
		if _, fell := r.RunUntil(3*time.Minute, func() bool { return r.Active() < r.replicas }); !fell {
			return took
		}
	}
}

func (r *run) condition() metav1.Condition {
	return *meta.FindStatusCondition(r.Status().Conditions, backoff.ConditionThrottled)
}

func (r *run) endSome(n int, end sim.End) {
	running := slices.DeleteFunc(r.Pods(), func(pod *corev1.Pod) bool { return backoff.Diagnose(pod).Replace })
	for _, pod := range running[:n] {
		r.End(pod, end)
	}
}

func atMost[N int | time.Duration](t testing.TB, what string, got, limit N) {
	t.Helper()
	if got > limit {
		t.Errorf("%s: %v, want at most %v", what, got, limit)
	} else {
		t.Logf("%s: %v", what, got)
	}
}

type fate func(*sim.World) sim.Fate

func always(f sim.Fate) fate { return func(*sim.World) sim.Fate { return f } }

func healthy(*sim.World) sim.Fate { return sim.Fate{} }

func rejected(w *sim.World) sim.Fate {
	return sim.Fate{End: sim.Rejected, After: w.Between(100*time.Millisecond, 2*time.Second)}
}

func ending(end sim.End, least, most time.Duration) fate {
	return func(w *sim.World) sim.Fate { return sim.Fate{End: end, After: w.Between(least, most)} }
}

func mixed(p float64, bad, good fate) fate {
	return func(w *sim.World) sim.Fate {
		if w.Chance(p) {
			return bad(w)
		}
		return good(w)
	}
}

// late has the cache's delay and no other fault.
var late = sim.Faults{CacheDelay: time.Second}

func TestEveryKindOfFailureIsThrottledAndRecovers(t *testing.T) {
	for name, c := range map[string]struct {
		fate fate
		// Creates in an hour, beyond the probes, for 10 and for 1,000 replicas.
		small, large int
	}{
		"rejected":                  {rejected, 10, 10},
		"refused":                   {always(sim.Fate{End: sim.Refused}), 3, 3},
		"exits at once":             {ending(sim.Crashed, time.Second, 2*time.Second), 10, 10},
		"runs 8 s and fails":        {ending(sim.Crashed, 8*time.Second, 8*time.Second), 15, 70},
		"runs 20 s and fails":       {ending(sim.Crashed, 20*time.Second, 20*time.Second), 15, 1020},
		"runs 55 s and fails":       {ending(sim.Crashed, 55*time.Second, 55*time.Second), 20, 1020},
		"runs 100 s and fails":      {ending(sim.Crashed, 100*time.Second, 100*time.Second), 25, 1025},
		"fails at any time":         {ending(sim.Crashed, time.Second, time.Minute), 45, 1100},
		"evicted by the kubelet":    {ending(sim.Evicted, 40*time.Second, 45*time.Second), 20, 1020},
		"evicted by a taint":        {ending(sim.Drained, 100*time.Millisecond, time.Second), 10, 10},
		"deleted after 10 s":        {ending(sim.Vanished, 10*time.Second, 10*time.Second), 25, 100},
		"deleted before it is seen": {ending(sim.Vanished, 0, 0), 25, 25},
		"rejected by a new node": {
			always(sim.Fate{Scheduled: 100 * time.Second, End: sim.Rejected, After: 101 * time.Second}), 25, 1025,
		},
	} {
		for replicas, limit := range map[int]int{10: c.small, 1000: c.large} {
			t.Run(fmt.Sprint(name, "/", replicas), func(t *testing.T) {
				t.Parallel()
				r := start(t, 1, late, replicas, c.fate)
				r.Run(time.Hour)
				atMost(t, "creates in an hour", r.Requests, limit+20)
				r.become(healthy)
				atMost(t, "time to full strength", r.fill(), 6*time.Minute)
			})
		}
	}
}

func TestLateFailuresBeyondTheLedgerMakeNoFlood(t *testing.T) {
	r := start(t, 1, sim.Faults{}, 3000, ending(sim.Crashed, 45*time.Second, 45*time.Second))
	r.Run(time.Hour)
	atMost(t, "pods", len(r.Created), 3500)
}

// At client-go's default rate limit, a large batch takes longer to send than an unseen pod is waited for.
func TestASlowClientIsNoFailure(t *testing.T) {
	r := start(t, 1, sim.Faults{CacheDelay: 2 * time.Second, Latency: time.Second / 5}, 1000, healthy)
	atMost(t, "time to full strength", r.fill(), 230*time.Second)
	if state := r.Status().Pods.State; r.Requests != 1000 || state.Strikes != 0 {
		t.Errorf("%d creates, and %+v", r.Requests, state)
	}
}

func TestProvenPodsAreReplacedAtOnce(t *testing.T) {
	for name, c := range map[string]struct {
		end           sim.End
		age           time.Duration
		replicas, hit int
	}{
		"drained":           {sim.Drained, 45 * time.Second, 10, 10},
		"deleted":           {sim.Vanished, 45 * time.Second, 10, 10},
		"many drained":      {sim.Drained, time.Minute, 1000, 600},
		"evicted after all": {sim.Evicted, 24 * time.Hour, 100, 100},
		"beyond the ledger": {sim.Drained, 5 * time.Minute, 3000, 900},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, 1, sim.Faults{}, c.replicas, healthy)
			r.Run(c.age)
			r.endSome(c.hit, c.end)
			atMost(t, "time to full strength", r.fill(), 200*time.Millisecond)
			if state := r.Status().Pods.State; state.Strikes != 0 {
				t.Errorf("the loss was counted as a failure: %+v", state)
			}
		})
	}

	t.Run("between probes", func(t *testing.T) {
		r := start(t, 1, sim.Faults{}, 10, healthy)
		r.Run(time.Hour)
		r.become(rejected)
		r.Scale(20)
		r.Run(10 * time.Minute)
		before := len(r.Created)
		r.endSome(4, sim.Drained)
		r.Run(time.Minute)
		if got := len(r.Created) - before; got != 4 || r.CreatedBy(r.Elapsed()-59*time.Second) != before+4 {
			t.Errorf("4 proven pods were replaced by %d, want 4 within a second", got)
		}
	})
}

func TestOldSuccessBuysNoFlood(t *testing.T) {
	r := start(t, 1, late, 500, healthy)
	r.Run(time.Hour)
	r.become(rejected)
	r.Scale(2000)
	r.Run(time.Minute)
	atMost(t, "doomed pods", len(r.Created)-500, 20)
}

func TestOneBadNodeDoesNotStallTheRest(t *testing.T) {
	for name, c := range map[string]struct {
		fate     fate
		replicas int
		limit    time.Duration
	}{
		"one in 10 rejects":       {mixed(0.1, rejected, healthy), 300, 40 * time.Second},
		"one in 3 rejects":        {mixed(0.33, rejected, healthy), 300, time.Minute},
		"one in 3, few replicas":  {mixed(0.33, rejected, healthy), 10, 30 * time.Second},
		"one in 10 evicts, later": {mixed(0.1, ending(sim.Evicted, 20*time.Second, 30*time.Second), healthy), 300, 3 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var worst time.Duration
			for seed := range uint64(5) {
				worst = max(worst, start(t, seed, late, c.replicas, c.fate).fill())
			}
			atMost(t, "time to full strength", worst, c.limit)
		})
	}
}

func TestWorkers(t *testing.T) {
	t.Run("are replaced at once after long work", func(t *testing.T) {
		r := start(t, 1, sim.Faults{}, 10, ending(sim.Finished, 30*time.Second, 30*time.Second))
		r.Run(time.Hour)
		atMost(t, "pieces of work short of 1,200", 1200-len(r.Created), 10)
	})
	t.Run("are replaced at a bounded rate after short work", func(t *testing.T) {
		r := start(t, 1, sim.Faults{}, 10, ending(sim.Finished, 0, 0))
		r.Run(10 * time.Minute)
		if got := len(r.Created); got < 590 || got > 620 {
			t.Errorf("made %d pods, want one for each replica every 10 seconds", got)
		}
		if c := r.condition(); c.Reason != "Turnover" {
			t.Errorf("condition: %+v", c)
		}
		atMost(t, "pods left", len(r.Pods()), 4)
	})
	t.Run("keep working when a fifth of the work fails", func(t *testing.T) {
		work := mixed(0.2, ending(sim.Crashed, time.Second, time.Minute), ending(sim.Finished, time.Second, time.Minute))
		r := start(t, 1, late, 10, work)
		r.Run(time.Hour)
		atMost(t, "pieces of work short of 1,150", 1150-len(r.Created), 115)
	})
	t.Run("stop when all work starts to fail", func(t *testing.T) {
		r := start(t, 1, late, 100, ending(sim.Finished, 10*time.Second, 30*time.Second))
		r.Run(5 * time.Minute)
		before := len(r.Created)
		r.become(rejected)
		r.Run(time.Hour)
		atMost(t, "doomed pods", len(r.Created)-before, 300)
	})
}

func TestStuckPodsAreReplacedOnlyByANewTemplate(t *testing.T) {
	r := start(t, 1, late, 10, always(sim.Fate{End: sim.BadImage}))
	r.Run(time.Hour)
	if counts := r.Status().Pods.Counts; len(r.Created) != 10 || counts.Failing != 10 {
		t.Fatalf("made %d pods, and reported %+v", len(r.Created), counts)
	}
	r.become(healthy)
	r.Revise()
	r.Run(10 * time.Second)
	if counts := r.Status().Pods.Counts; len(r.Created) != 20 || counts.Ready != 10 {
		t.Fatalf("after the repair, made %d pods in all, and reported %+v", len(r.Created), counts)
	}
	r.Revise()
	r.Run(time.Hour)
	if r.Stopped != 10 {
		t.Errorf("stopped %d pods, want only the 10 that were stuck", r.Stopped)
	}
}

func TestScaleDown(t *testing.T) {
	for seed := range uint64(20) {
		starting := func(w *sim.World) sim.Fate { return sim.Fate{Ready: w.Between(0, 8*time.Second)} }
		r := start(t, seed, sim.Faults{CacheDelay: 3 * time.Second}, 10, starting)
		r.Run(5 * time.Second)
		r.Scale(4)
		r.Run(time.Minute)
		if state := r.Status().Pods.State; r.Stopped != 6 || len(r.Created) != 10 || state.Strikes != 0 {
			t.Errorf("seed %d: made %d pods and stopped %d, want 10 and 6, and no strike: %+v", seed, len(r.Created), r.Stopped, state)
		}
	}
}

func TestScalingToZeroAndBackIsNoWayRoundTheThrottle(t *testing.T) {
	r := start(t, 1, late, 10, rejected)
	for range 100 {
		r.Run(20 * time.Second)
		r.Scale(0)
		r.Run(16 * time.Second)
		r.Scale(10)
	}
	atMost(t, "pods in an hour", len(r.Created), 30)

	r.Scale(0)
	r.Run(time.Hour)
	r.become(healthy)
	r.Scale(10)
	atMost(t, "time to full strength after a long rest", r.fill(), 2*time.Second)
}

func TestARevisionThatKeepsChangingMakesNoFlood(t *testing.T) {
	for _, fate := range []sim.Fate{{End: sim.Rejected}, {End: sim.BadImage}, {Scheduled: time.Hour}} {
		r := start(t, 1, sim.Faults{}, 10, always(fate))
		for range 600 {
			r.Run(100 * time.Millisecond)
			r.Revise()
		}
		atMost(t, fmt.Sprintf("%+v: pods in a minute", fate), len(r.Created), 80)
	}
}

func TestNoWriteAtRest(t *testing.T) {
	for name, prepare := range map[string]func(*run){
		"healthy": func(*run) {},
		"stuck":   func(r *run) { r.become(always(sim.Fate{End: sim.BadImage})) },
		"recovered": func(r *run) {
			r.become(rejected)
			r.Run(time.Hour)
			r.become(healthy)
		},
		"with a bad node": func(r *run) { r.become(mixed(0.2, always(sim.Fate{End: sim.Rejected}), healthy)) },
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, 1, sim.Faults{}, 40, healthy)
			prepare(r)
			r.RunUntil(time.Hour, func() bool { return r.Active() == 40 })
			if name == "with a bad node" {
				r.Run(10 * time.Second)
			}
			r.Run(1100 * time.Millisecond) // The last pods start.
			before := r.Saves
			for wait := time.Second; wait < 1000*time.Hour; wait *= 2 {
				r.Resync()
				r.Run(wait)
			}
			if r.Saves != before || r.Active() != 40 || r.condition().Status != metav1.ConditionFalse {
				t.Errorf("%d writes at rest, with %d pods: %+v", r.Saves-before, r.Active(), r.Status())
			}
		})
	}

	t.Run("between probes", func(t *testing.T) {
		r := start(t, 1, sim.Faults{}, 10, rejected)
		r.Run(time.Hour)
		made := len(r.Created)
		r.RunUntil(time.Hour, func() bool { return len(r.Created) > made })
		r.Run(5 * time.Second)
		before, c := r.Saves, r.condition()
		for range 200 {
			r.Resync()
			r.Run(time.Second)
		}
		r.RunUntil(time.Hour, func() bool { return len(r.Created) > made+1 })
		if r.Saves != before+2 {
			t.Errorf("%d writes, want only the two of the next probe", r.Saves-before)
		}
		promised := func(at time.Time) bool { return strings.Contains(c.Message, at.Format(time.RFC3339)) }
		if c.Reason != "BackingOff" || !strings.Contains(c.Message, "SysctlForbidden") ||
			!promised(r.Now()) && !promised(r.Now().Add(time.Second)) {
			t.Errorf("the probe came at %v, after the condition %+v", r.Now(), c)
		}
	})
}

func TestAStaleCacheCausesNoOvershoot(t *testing.T) {
	for _, frozen := range []time.Duration{10 * time.Second, 90 * time.Second, 5 * time.Minute} {
		r := start(t, 1, late, 8, healthy)
		r.Freeze(frozen)
		r.Run(frozen + time.Minute)
		if len(r.Created) != 8 || r.Status().Pods.Ready != 8 {
			t.Errorf("frozen for %v: made %d pods, want 8: %+v", frozen, len(r.Created), r.Status())
		}
	}
}

func TestALateCacheMakesNoPodLookProven(t *testing.T) {
	r := start(t, 1, sim.Faults{}, 1000, rejected)
	for range 30 {
		r.Freeze(20 * time.Second)
		r.Run(20 * time.Second)
	}
	atMost(t, "pods", len(r.Created), 20)
}

func TestCreatesThatNeverHappenedAreMadeGood(t *testing.T) {
	r := start(t, 1, sim.Faults{Kill: 1}, 10, healthy)
	r.RunUntil(time.Second, func() bool { return r.Kills > 0 })
	r.Kill = 0
	if len(r.Created) != 0 {
		t.Fatal("the controller was not killed between its write and its creates")
	}
	atMost(t, "time to full strength", r.fill(), 6*time.Second)
}

func TestMishapsCauseNeitherFloodNorStall(t *testing.T) {
	edit := func(f func(*backoff.State)) func(*run) {
		return func(r *run) {
			status := r.Status()
			f(&status.Pods.State)
			r.SetStatus(status)
		}
	}
	future := metav1.NewMicroTime(time.Date(9000, 1, 1, 0, 0, 0, 0, time.UTC))
	for name, mishap := range map[string]func(*run){
		"zero state":      edit(func(s *backoff.State) { *s = backoff.State{} }),
		"later version":   edit(func(s *backoff.State) { s.Version = 99 }),
		"garbled ledger":  edit(func(s *backoff.State) { s.Ledger = "99999999999999999999z\x00" }),
		"negative counts": edit(func(s *backoff.State) { s.Probe, s.Next = -5, -1 }),
		"huge credit":     edit(func(s *backoff.State) { s.Credit = 1 << 30 }),
		"future times": edit(func(s *backoff.State) {
			s.Created, s.Refused, s.Rested, s.Since, s.Awaited = future, future, future, future, future
		}),
		"future state":     edit(func(s *backoff.State) { s.Time = future }),
		"clock set back":   func(r *run) { r.Skew -= 1000 * time.Hour },
		"clock set ahead":  func(r *run) { r.Skew += 1000 * time.Hour },
		"long outage":      func(r *run) { r.Stop(4 * time.Minute) },
		"failed pods gone": func(r *run) { deleteAll(r) },
		"old state restored": func(r *run) {
			status := r.Status()
			r.After(6*time.Minute, func() { r.SetStatus(status) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, 1, late, 100, rejected)
			for range 6 {
				r.Run(10 * time.Minute)
				mishap(r)
				r.Resync()
			}
			atMost(t, "pods in an hour", len(r.Created), 35)
			r.become(healthy)
			atMost(t, "time to full strength", r.fill(), 6*time.Minute)
		})
	}

	t.Run("state that is always lost", func(t *testing.T) {
		r := start(t, 1, late, 100, rejected)
		for range 1200 {
			r.Run(3 * time.Second)
			r.SetStatus(sim.Status{})
		}
		atMost(t, "pods in an hour", len(r.Created), 50)
	})
}

func deleteAll(r *run) {
	for _, pod := range r.Pods() {
		r.End(pod, sim.Vanished)
	}
}
