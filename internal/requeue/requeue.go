// Package requeue combines the waits that a reconciler returns, in which zero means never.
package requeue

import "time"

// Soonest returns the shortest of the waits that are above zero, or zero if none is.
func Soonest(waits ...time.Duration) (soonest time.Duration) {
	for _, wait := range waits {
		if wait > 0 && (soonest == 0 || wait < soonest) {
			soonest = wait
		}
	}
	return soonest
}
