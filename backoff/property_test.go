package backoff_test

import (
	"flag"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/evenkeel-k8s/evenkeel/backoff"
	sim "github.com/evenkeel-k8s/evenkeel/internal/backoffsim"
)

var histories = flag.Int("histories", 200, "how many seeds the property tests try")

// TestBoundAndRecoveryUnderRandomFaults dooms every pod in some way, lets all manner of things go wrong for up to an
// hour, and then lifts the cause.
func TestBoundAndRecoveryUnderRandomFaults(t *testing.T) {
	property := rapid.Custom(func(t *rapid.T) history {
		return history{
			Seed:     rapid.Uint64().Draw(t, "seed"),
			Replicas: rapid.IntRange(1, 120).Draw(t, "replicas"),
			Faults: sim.Faults{
				CacheDelay: time.Duration(rapid.IntRange(0, 2500).Draw(t, "delay")) * time.Millisecond,
				LostWrite:  rapid.Float64Range(0, 0.2).Draw(t, "lost"),
				Kill:       rapid.Float64Range(0, 0.1).Draw(t, "kill"),
				Latency:    time.Duration(rapid.IntRange(0, 200).Draw(t, "latency")) * time.Millisecond,
			},
			Steps: rapid.SliceOfN(rapid.Custom(func(t *rapid.T) step {
				return step{
					Wait:   time.Duration(rapid.IntRange(0, 180).Draw(t, "wait")) * time.Second,
					Mishap: rapid.IntRange(0, len(mishaps)-1).Draw(t, "mishap"),
					End:    rapid.SampledFrom([]sim.End{sim.Refused, sim.Rejected, sim.Crashed, sim.Evicted, sim.Drained, sim.Vanished}).Draw(t, "end"),
				}
			}), 1, 20).Draw(t, "steps"),
		}
	})
	for seed := range *histories {
		h := property.Example(seed)
		if h.check(t); t.Failed() {
			t.Fatalf("history %d: %+v", seed, h)
		}
	}
}

type history struct {
	Seed     uint64
	Replicas int
	Faults   sim.Faults
	Steps    []step
}

type step struct {
	Wait   time.Duration
	Mishap int
	End    sim.End
}

// burst and ramp are what a fresh start may cost in pods: the first 10, and the probes that come before the cap.
const burst, ramp = 10, 5

// mishaps each return how many more pods they may cost.
var mishaps = []func(*run) int{
	func(r *run) int { r.Resync(); return 0 },
	func(r *run) int { r.Stop(r.Between(0, 25*time.Second)); return 0 },
	func(r *run) int { deleteAll(r); return 0 },
	func(r *run) int { r.Skew -= r.Between(0, 100*time.Hour); r.Resync(); return 0 },
	func(r *run) int { r.Revise(); return burst + ramp },
	func(r *run) int { r.replicas += int(r.Between(0, 50)); r.Scale(int32(r.replicas)); return burst },

	// These can hide an early death, so that the pods of one burst seem to have lasted.
	func(r *run) int { r.Skew += r.Between(0, 100*time.Hour); r.Resync(); return 6*burst + ramp },
	func(r *run) int { r.Freeze(r.Between(0, 2*time.Minute)); return 6*burst + ramp },

	func(r *run) int {
		r.SetStatus(sim.Status{})
		r.stateLost = true
		return burst + ramp
	},
	func(r *run) int {
		status := r.Status()
		r.After(r.Between(0, time.Minute), func() { r.SetStatus(status) })
		r.stateLost = true
		return burst + ramp
	},
}

func (h history) check(t *testing.T) {
	r := start(t, h.Seed, h.Faults, h.Replicas, rejected)
	allowed := 2*burst + ramp // The first pods that vanish unseen get the benefit of the doubt.
	for _, s := range h.Steps {
		r.become(ending(s.End, 50*time.Millisecond, 2*time.Second))
		r.Run(s.Wait)
		allowed += mishaps[s.Mishap](r)
	}
	r.Run(3 * time.Minute)
	if allowed += int(r.Elapsed()/(4*time.Minute)) + 1; len(r.Created) > allowed {
		t.Errorf("made %d doomed pods in %v, want at most %d", len(r.Created), r.Elapsed(), allowed)
	}

	r.become(healthy)
	if took := r.fill(); took > 8*time.Minute {
		t.Errorf("full strength after %v", took)
	}
	r.Faults = sim.Faults{}
	r.Run(10 * time.Minute)
	saves := r.Saves
	r.Resync()
	r.Run(time.Hour)
	if status := r.Status(); r.Saves != saves || int(status.Pods.Ready) != r.replicas || r.condition().Reason != "NotThrottled" {
		t.Errorf("not at rest with %d pods: %d more writes, %+v", r.replicas, r.Saves-saves, status)
	}
	if n := len(r.Pods()) - r.replicas; n > 3 || r.StateSize > 3000 {
		t.Errorf("%d finished pods are left, and the state took %d bytes", n, r.StateSize)
	}
}

// TestWorkersUnderRandomFaults gives every pod a fate of its own, and scales the pool up and down.
func TestWorkersUnderRandomFaults(t *testing.T) {
	for seed := range uint64(*histories / 10) {
		w := sim.NewWorld(seed)
		const most = 20
		p := w.Evenkeel(newThrottle(t, backoff.Options{Clock: w}), most, func() sim.Fate {
			ends := []sim.End{sim.Finished, sim.Finished, sim.Finished, sim.Refused, sim.Rejected, sim.Crashed, sim.Drained, sim.Vanished}
			return sim.Fate{End: ends[w.Between(0, time.Duration(len(ends)-1))], After: w.Between(0, 20*time.Second)}
		})
		p.Faults = sim.Faults{CacheDelay: 3 * time.Second, LostWrite: 0.1, Kill: 0.05}
		for range 10 {
			w.Run(w.Between(0, time.Minute))
			if w.Chance(0.3) {
				p.Freeze(w.Between(0, 2*time.Minute))
			}
			p.Scale(int32(w.Between(0, most)))
		}
		if limit := most * (2 + int(w.Elapsed()/(10*time.Second))); len(p.Created) > limit || p.Peak > most {
			t.Errorf("seed %d: made %d pods, want at most %d; had %d at once", seed, len(p.Created), limit, p.Peak)
		}
		p.Fate = func() sim.Fate { return sim.Fate{} }
		p.Scale(most)
		if w.Run(10 * time.Minute); p.Active() != most {
			t.Errorf("seed %d: stalled at %d pods: %+v", seed, p.Active(), p.Status())
		}
	}
}
