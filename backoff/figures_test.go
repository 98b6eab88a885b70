package backoff_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/evenkeel-k8s/evenkeel/backoff"
	sim "github.com/evenkeel-k8s/evenkeel/internal/backoffsim"
)

// TestFigures takes the simulated figures of docs/figures.md, which -v prints. Each is the worst of its seeds.
func TestFigures(t *testing.T) {
	const week = 7 * 24 * time.Hour

	t.Run("10 rejected", func(t *testing.T) {
		t.Parallel()
		var minute, hour int
		for seed := range uint64(50) {
			r := start(t, seed, sim.Rough(), 10, rejected)
			r.Run(time.Hour)
			minute, hour = max(minute, r.CreatedBy(time.Minute)), max(hour, len(r.Created))
		}
		atMost(t, "pods in 60 s", minute, 20)
		atMost(t, "pods in an hour", hour, 30)
	})

	t.Run("a week", func(t *testing.T) {
		t.Parallel()
		r := start(t, 1, sim.Rough(), 10, rejected)
		r.Run(week + time.Hour)
		if probes := len(r.Created) - r.CreatedBy(week); probes < 10 || probes > 16 {
			t.Errorf("%d probes in the hour after a week", probes)
		} else {
			t.Logf("probes in the hour after a week: %d", probes)
		}
		atMost(t, "pods left", len(r.Pods()), 4)
		atMost(t, "bytes of state", r.StateSize, 600)
	})

	t.Run("1000 rejected", func(t *testing.T) {
		t.Parallel()
		var minute int
		for seed := range uint64(50) {
			r := start(t, seed, sim.Rough(), 1000, rejected)
			r.Run(time.Minute)
			minute = max(minute, len(r.Created))
		}
		atMost(t, "pods in 60 s", minute, 100)
	})

	for replicas, seeds := range map[int]uint64{10: 50, 1000: uint64(*histories / 20)} {
		t.Run(fmt.Sprint("the cause passes/", replicas), func(t *testing.T) {
			t.Parallel()
			var worst time.Duration
			for seed := range seeds {
				r := start(t, seed, sim.Rough(), replicas, rejected)
				r.Run(time.Hour)
				// The worst moment is just after a probe.
				made := len(r.Created)
				r.RunUntil(time.Hour, func() bool { return len(r.Created) > made })
				r.become(healthy)
				worst = max(worst, r.fill())
			}
			atMost(t, "time to full strength", worst, 6*time.Minute)
		})

		for name, f := range map[string]sim.Fate{
			"healthy":        {},
			"slow to ready":  {Ready: 5 * time.Minute},
			"awaiting nodes": {Scheduled: 5 * time.Minute},
		} {
			t.Run(fmt.Sprint(name, "/", replicas), func(t *testing.T) {
				t.Parallel()
				var worst, peer time.Duration
				faults := sim.Rough()
				faults.Latency = sim.ReplicaSetLatency
				for seed := range seeds {
					r := start(t, seed, faults, replicas, always(f))
					set := r.ReplicaSet(int32(replicas), r.Fate)
					r.Run(3 * time.Minute)
					if len(r.Created) != replicas || len(set.Created) != replicas {
						t.Fatalf("seed %d: made %d pods, and the ReplicaSet %d", seed, len(r.Created), len(set.Created))
					}
					worst, peer = max(worst, r.Created[replicas-1]), set.Created[replicas-1]
				}
				t.Logf("the ReplicaSet has all after %v", peer)
				atMost(t, "all made after", worst, peer+30*time.Second)
			})
		}
	}

	t.Run("the template changes", func(t *testing.T) {
		t.Parallel()
		var first, all time.Duration
		for seed := range uint64(50) {
			r := start(t, seed, sim.Rough(), 10, rejected)
			r.Run(time.Hour)
			r.become(healthy)
			r.Revise()
			made := len(r.Created)
			took, _ := r.RunUntil(time.Hour, func() bool { return len(r.Created) > made })
			first, all = max(first, took), max(all, took+r.fill())
		}
		atMost(t, "first pod after", first, 10*time.Second)
		atMost(t, "all pods after", all, 30*time.Second)

		r := start(t, 1, sim.Faults{}, 10, rejected)
		r.Run(time.Hour)
		r.Revise()
		made := len(r.Created)
		took, _ := r.RunUntil(time.Hour, func() bool { return len(r.Created) > made })
		atMost(t, "with no faults, first pod after", took, 20*time.Millisecond)
	})

	t.Run("1000 workloads share a budget", func(t *testing.T) {
		t.Parallel()
		const parents, burst = 1000, 20
		budget, err := backoff.NewBudget(time.Second, burst)
		if err != nil {
			t.Fatal(err)
		}
		w := sim.NewWorld(1)
		throttle := newThrottle(t, backoff.Options{Clock: w, Budget: budget})
		var all []*sim.Parent
		for range parents {
			p := w.Evenkeel(throttle, 1, func() sim.Fate { return rejected(w) })
			p.Faults = sim.Rough()
			all = append(all, p)
		}
		w.Run(30 * time.Minute)
		well := w.Evenkeel(throttle, 100, func() sim.Fate { return sim.Fate{} })
		w.Run(30 * time.Minute)

		var total int
		var counts []int
		for _, p := range all {
			total, counts = total+len(p.Created), append(counts, len(p.Created))
		}
		atMost(t, "pods in an hour, each parent's first included", total, parents+burst+3600)
		atMost(t, "retries that went unused", parents+burst+3600-total, 200)
		t.Logf("pods for one parent: %d to %d", slices.Min(counts), slices.Max(counts))
		if slices.Min(counts) < 3 || slices.Max(counts) > 6 {
			t.Error("the shares are not even")
		}
		atMost(t, "a healthy parent has its 100 pods after", well.Created[99]-30*time.Minute, 15*time.Second)
	})
}
