package backoff

import (
	"fmt"
	"sync"
	"time"
)

// A Budget bounds the retries of all the parents that share it: in any period, they make at most burst of them, and
// one more for each interval. A retry is a pod made after a failure, unless it replaces a proven pod or was earned by
// one that lasted. So healthy workloads never wait behind failing ones.
//
// The parent that has gone longest without a create is served first, which starves none. That order comes from each
// parent's [State], so it outlasts a restart; the allowance is kept in memory, and is full after one.
//
// A Budget is safe for concurrent use. Its zero value is invalid: use [NewBudget].
type Budget struct {
	interval time.Duration
	burst    int

	mu      sync.Mutex // Guards the rest.
	tokens  float64
	filled  time.Time // When tokens was last brought up to date.
	waiters []waiter
}

type waiter struct {
	key   string
	since time.Time // Its last create, which is its place in the line.
	turn  time.Time // When it was told to come back.
}

// patience is how long a place is held for a parent that misses its turn, as one that was deleted does. A parent that
// comes later gets its old place back.
const patience = 10 * time.Second

// NewBudget returns a budget of one retry for each interval, of which up to burst can be saved up.
func NewBudget(interval time.Duration, burst int) (*Budget, error) {
	if interval <= 0 || interval > maxPace {
		return nil, fmt.Errorf("backoff: the budget's interval is %v, want more than 0 and at most %v", interval, maxPace)
	}
	if burst < 1 {
		return nil, fmt.Errorf("backoff: the budget's burst is %d, want at least 1", burst)
	}
	return &Budget{interval: interval, burst: burst, tokens: float64(burst)}, nil
}

// take grants up to n retries. If it grants fewer, the parent should ask again at turn.
func (b *Budget) take(key string, since time.Time, n int, now time.Time) (granted int, turn time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.fill(now)

	ahead, others := 0, b.waiters[:0]
	for _, w := range b.waiters {
		switch {
		case w.key == key:
			turn = w.turn
		case now.Sub(w.turn) <= patience:
			others = append(others, w)
			if w.since.Before(since) || w.since.Equal(since) && w.key < key {
				ahead++
			}
		}
	}
	b.waiters = others

	granted = min(max(int(b.tokens)-ahead, 0), n)
	b.tokens -= float64(granted)
	if granted == n {
		return granted, time.Time{}
	}
	if granted > 0 {
		since, ahead = now, len(others)
	}
	// A turn that is still to come stands, since the parent has put it in its condition.
	if granted > 0 || !turn.After(now) {
		wait := min((float64(ahead+1)-b.tokens)*float64(b.interval), float64(maxPace))
		turn = now.Add(time.Duration(wait) + time.Millisecond)
	}
	b.waiters = append(b.waiters, waiter{key: key, since: since, turn: turn})
	return granted, turn
}

func (b *Budget) fill(now time.Time) {
	switch elapsed := now.Sub(b.filled); {
	case elapsed > 0:
		b.tokens = min(b.tokens+float64(elapsed)/float64(b.interval), float64(b.burst))
		b.filled = now
	case elapsed < -patience: // The clock was set back. Concurrent callers are out of order by less.
		b.filled, b.waiters = now, nil
	}
}

// refund returns retries that were not made, so that a parent whose state cannot be saved does not drain the budget.
func (b *Budget) refund(n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.tokens = min(b.tokens+float64(n), float64(b.burst))
}
