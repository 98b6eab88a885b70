package backoff

import (
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func newBudget(t *testing.T, burst int) (b *Budget, at func(seconds float64) time.Time) {
	b, err := NewBudget(time.Second, burst)
	if err != nil {
		t.Fatal(err)
	}
	return b, func(seconds float64) time.Time { return time.Unix(1e9, int64(seconds*1e9)) }
}

func TestBudgetServesTheLongestWaitFirst(t *testing.T) {
	b, at := newBudget(t, 2)
	for i, c := range []struct {
		key        string
		since, now float64
		ask, want  int
	}{
		{"greedy", 0, 0, 5, 2},
		{"patient", -50, 0, 1, 0},
		{"greedy", 0, 1.5, 3, 0}, // The one token is held for patient.
		{"patient", -50, 1.5, 1, 1},
		{"deleted", -60, 1.5, 1, 0},
		{"greedy", 0, 2.5, 3, 0},
		{"greedy", 0, 20, 3, 2}, // Nobody waits for ever for a parent that is gone.
		{"greedy", 20, -5000, 1, 0},
		{"greedy", 20, -4999, 1, 1}, // Nor for a clock that was set back.
	} {
		got, turn := b.take(c.key, at(c.since), c.ask, at(c.now))
		if got != c.want || got < c.ask && (!turn.After(at(c.now)) || turn.After(at(c.now+3))) {
			t.Fatalf("step %d, %+v: got %d, and a turn after %v", i, c, got, turn.Sub(at(c.now)))
		}
	}
}

func TestBudgetKeepsItsWord(t *testing.T) {
	b, at := newBudget(t, 1)
	b.take("a", at(0), 2, at(0))
	_, first := b.take("b", at(0), 1, at(0))
	if _, again := b.take("b", at(0), 1, at(0.3)); !again.Equal(first) {
		t.Errorf("the turn moved from %v to %v, which would change the status", first, again)
	}
}

func TestBudgetIsSafeForConcurrentUse(t *testing.T) {
	b, at := newBudget(t, 10)
	var total atomic.Int32
	var wg sync.WaitGroup
	for i := range 50 {
		wg.Go(func() {
			n, _ := b.take(strconv.Itoa(i), at(0), 1, at(0))
			total.Add(int32(n))
		})
	}
	if wg.Wait(); total.Load() != 10 {
		t.Errorf("granted %d, want 10", total.Load())
	}
}

func TestInvalidBudget(t *testing.T) {
	if _, err := NewBudget(0, 1); err == nil {
		t.Error("no error for an interval of 0")
	}
	if _, err := NewBudget(time.Second, 0); err == nil {
		t.Error("no error for a burst of 0")
	}
}
