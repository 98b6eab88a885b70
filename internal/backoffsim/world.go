// Package backoffsim runs package backoff, or a model of a ReplicaSet, against a simulated cluster.
//
// Time is virtual and all chance is seeded, so a run is the same every time, and a week takes a moment.
package backoffsim

import (
	"container/heap"
	"math/rand/v2"
	"time"
)

// World is a clock and the things that are due to happen. It is a clock.PassiveClock.
type World struct {
	// Skew is how far the controller's clock is ahead of the cluster's.
	Skew time.Duration

	rand    *rand.Rand
	elapsed time.Duration
	queue   queue
	issued  int
}

// NewWorld returns a world at time zero.
func NewWorld(seed uint64) *World { return &World{rand: rand.New(rand.NewPCG(seed, 0))} }

// Elapsed returns the time since the world began.
func (w *World) Elapsed() time.Duration { return w.elapsed }

// Now returns the time on the controller's clock.
func (w *World) Now() time.Time { return w.clusterTime().Add(w.Skew) }

// Since returns the time since t on the controller's clock.
func (w *World) Since(t time.Time) time.Duration { return w.Now().Sub(t) }

func (w *World) clusterTime() time.Time {
	return time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC).Add(w.elapsed)
}

// Chance returns true with probability p.
func (w *World) Chance(p float64) bool { return p > 0 && w.rand.Float64() < p }

// Between returns a time from least to most.
func (w *World) Between(least, most time.Duration) time.Duration {
	return least + time.Duration(w.rand.Int64N(int64(most-least)+1))
}

// After arranges for f to be called after d.
func (w *World) After(d time.Duration, f func()) {
	w.issued++
	heap.Push(&w.queue, event{at: w.elapsed + d, order: w.issued, run: f})
}

// Run lets d pass.
func (w *World) Run(d time.Duration) { w.RunUntil(d, func() bool { return false }) }

// RunUntil lets time pass until done is true or limit has passed. It returns the time taken, and whether it was done.
func (w *World) RunUntil(limit time.Duration, done func() bool) (time.Duration, bool) {
	start := w.elapsed
	for !done() {
		if len(w.queue) == 0 || w.queue[0].at > start+limit {
			w.elapsed = max(w.elapsed, start+limit) // What ran may itself have taken time.
			return limit, false
		}
		next := heap.Pop(&w.queue).(event)
		w.elapsed = next.at
		next.run()
	}
	return w.elapsed - start, true
}

type event struct {
	at    time.Duration
	order int
	run   func()
}

type queue []event

func (q queue) Len() int      { return len(q) }
func (q queue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q *queue) Push(e any)   { *q = append(*q, e.(event)) }

func (q queue) Less(i, j int) bool {
	return q[i].at < q[j].at || q[i].at == q[j].at && q[i].order < q[j].order
}

func (q *queue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}

// A watch delivers changes late, but in order.
type watch struct {
	world *World
	last  time.Duration
}

func (w *watch) deliver(delay time.Duration, f func()) {
	w.last = max(w.last, w.world.elapsed+delay)
	w.world.After(w.last-w.world.elapsed, f)
}
