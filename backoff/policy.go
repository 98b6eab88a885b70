package backoff

import (
	"cmp"
	"fmt"
	"math"
	"reflect"
	"time"
)

// A Policy sets the pace of probes, once new pods have failed so often that they are made one at a time.
type Policy interface {
	// Pace must give the same answer to the same streak, and be safe for concurrent use.
	Pace(Streak) Pace
}

// PolicyFunc adapts a function to [Policy].
type PolicyFunc func(Streak) Pace

// Pace calls f.
func (f PolicyFunc) Pace(s Streak) Pace { return f(s) }

// Streak describes a run of failures.
type Streak struct {
	// Probes is how many probes have been made in it.
	Probes int
	// Lifetime is how long the pods that failed had lasted, up to 2 minutes.
	Lifetime time.Duration
	// Reason is that of the last failure: a [Diagnosis.Reason], FailedCreate, Vanished or NeverSeen.
	Reason string
	// Random is in [0, 1). It is fixed for one probe of one parent, and differs between probes and between parents.
	Random float64
}

// Pace is a policy's answer. Both times must be from a second to a day, so that no policy floods or gives up: [New]
// refuses a policy that it finds outside that range, and any later answer is brought within it.
type Pace struct {
	// Delay is the time from the last create to the next probe.
	Delay time.Duration
	// Survival is how long a probe must last to end the streak. It must also outlive the pods that failed.
	Survival time.Duration
}

const (
	minPace = time.Second
	maxPace = 24 * time.Hour
)

// Exponential is the default [Policy]. Zero fields take their defaults, with which a workload makes about 14 probes an
// hour, and is at full strength within 6 minutes of the cause passing.
type Exponential struct {
	// Initial is the delay before the first probe. The default is 5 seconds, or Max if that is less.
	Initial time.Duration
	// Factor multiplies each delay to give the next. It is at least 1. The default is 3.
	Factor float64
	// Max caps the delay. The default is 4.5 minutes, or Initial if that is more. When pods fail so late that a probe
	// must outlast Survival, the extra time comes off the cap, down to half of it, so that recovery is no later.
	Max time.Duration
	// Jitter is the largest part of a delay that is taken off at random, below 1. Nil means 0.1.
	Jitter *float64
	// Survival is how long a probe must last. The default is 30 seconds.
	Survival time.Duration
}

func (e Exponential) withDefaults() Exponential {
	e.Max = cmp.Or(e.Max, max(270*time.Second, e.Initial))
	e.Initial = cmp.Or(e.Initial, min(5*time.Second, e.Max))
	e.Factor = cmp.Or(e.Factor, 3)
	e.Jitter = cmp.Or(e.Jitter, new(0.1))
	e.Survival = cmp.Or(e.Survival, 30*time.Second)
	return e
}

// validate returns an error that names a field which is out of range.
func (e Exponential) validate() error {
	switch e = e.withDefaults(); {
	case !(e.Factor >= 1) || math.IsInf(e.Factor, 0):
		return fmt.Errorf("Exponential.Factor is %v, want a number of at least 1", e.Factor)
	case !(*e.Jitter >= 0 && *e.Jitter < 1):
		return fmt.Errorf("Exponential.Jitter is %v, want at least 0 and less than 1", *e.Jitter)
	case e.Max >= minPace && e.Max < e.Initial:
		return fmt.Errorf("Exponential.Max is %v, want at least Initial, %v", e.Max, e.Initial)
	}
	return cmp.Or(
		checkPace("Exponential.Max", e.Max),
		checkPace("Exponential.Initial", e.Initial),
		checkPace("Exponential.Survival", e.Survival),
	)
}

// Pace implements [Policy].
func (e Exponential) Pace(s Streak) Pace {
	e = e.withDefaults()
	limit := max(e.Max-max(outlive(s.Lifetime)-e.Survival, 0), e.Max/2, e.Initial)
	delay := min(float64(e.Initial)*math.Pow(e.Factor, float64(s.Probes)), float64(limit))
	return Pace{Delay: max(time.Duration(delay*(1-*e.Jitter*s.Random)), minPace), Survival: e.Survival}
}

// outlive returns the age at which a pod has clearly done better than pods that lasted for lifetime.
func outlive(lifetime time.Duration) time.Duration { return lifetime + lifetime/4 + 3*time.Second }

func checkPace(name string, d time.Duration) error {
	if d < minPace || d > maxPace {
		return fmt.Errorf("%s is %v, want from %v to %v", name, d, minPace, maxPace)
	}
	return nil
}

// checkPolicy tries the policy on streaks that are long enough to overflow a doubling delay.
func checkPolicy(policy Policy) error {
	if v := reflect.ValueOf(policy); (v.Kind() == reflect.Pointer || v.Kind() == reflect.Func) && v.IsNil() {
		return fmt.Errorf("it is a nil %T", policy)
	}
	if v, ok := policy.(interface{ validate() error }); ok {
		if err := v.validate(); err != nil {
			return err
		}
	}
	for probes := range 100 {
		pace := policy.Pace(Streak{Probes: probes, Reason: "Error", Random: 0.5})
		if err := cmp.Or(checkPace("Delay", pace.Delay), checkPace("Survival", pace.Survival)); err != nil {
			return fmt.Errorf("after %d probes, %w", probes, err)
		}
	}
	return nil
}
