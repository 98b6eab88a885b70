package informer

import (
	"context"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"
)

// pollInterval is how often waits look for what has no signal of its own.
const pollInterval = 10 * time.Millisecond

// poll reports whether done became true before the timeout or the end of ctx.
func poll(ctx context.Context, timeout time.Duration, done func() bool) bool {
	for deadline := time.Now().Add(timeout); !done(); {
		if time.Now().After(deadline) || !sleep(ctx, pollInterval) {
			return false
		}
	}
	return true
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// signal fills c, whose capacity is one, unless it is full.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// reflectorDelays returns the delays between a reflector's attempts, which are client-go's own.
func reflectorDelays() wait.DelayFunc {
	backoff := wait.Backoff{Duration: 800 * time.Millisecond, Cap: 30 * time.Second, Factor: 2, Jitter: 1, Steps: math.MaxInt32}
	return backoff.DelayWithReset(clock.RealClock{}, 2*time.Minute)
}

// impatientClock cuts waits short when ctx ends. A reflector that cannot reach the server for a streamed list sleeps
// for up to a minute without looking at its context.
type impatientClock struct {
	clock.RealClock
	ctx context.Context
}

// After returns only when the wait is over, which is all one to a reflector: it receives at once.
func (c impatientClock) After(d time.Duration) <-chan time.Time {
	sleep(c.ctx, d)
	return time.After(0)
}
