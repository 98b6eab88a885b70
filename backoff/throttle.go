package backoff

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/clock"
)

// Options configures a [Throttle]. The zero value is ready to use.
type Options struct {
	// Policy paces the probes. The default is a zero [Exponential].
	Policy Policy
	// Budget, if set, bounds the retries of all parents together.
	Budget *Budget
	// Burst is how many pods are made before any has shown that it lasts. The default is 10.
	Burst int
	// Turnover bounds how fast pods that end young are replaced, even if they finish their work: on average, each
	// replica once in this time. The default is 10 seconds.
	Turnover time.Duration
	// KeepFinished is how many finished pods, the last to end, are kept for debugging. Nil means 3.
	KeepFinished *int
	// Succeeded reports whether a pod has done its work. Set it if the phase can mislead, as when a stopped sidecar
	// fails the pod. By default the phase must be Succeeded, and the restart policy other than Always. It is asked about
	// pods that have finished, are being deleted or seem to be failing, but a pod that was drained, preempted or the like
	// is never a success. It must not change pod.
	Succeeded func(pod *corev1.Pod) bool

	// Recorder, if set, gets events on the parent from [Throttle.Reconcile].
	Recorder Recorder
	// Clock gives [Throttle.Reconcile] the time. The default is the real one.
	Clock clock.PassiveClock
}

// Recorder is client-go's events.EventRecorder, declared here so that this package need not import a client.
type Recorder interface {
	Eventf(regarding, related runtime.Object, eventType, reason, action, note string, args ...any)
}

// A Throttle decides how many pods to make, for any number of parents. It remembers nothing about them, and is safe
// for concurrent use. Its zero value is invalid: use [New].
type Throttle struct {
	opts Options // With the defaults filled in.
}

// New returns a throttle, or an error that names the option which is invalid.
func New(opts Options) (*Throttle, error) {
	if opts.Policy == nil {
		opts.Policy = Exponential{}
	}
	if opts.Succeeded == nil {
		opts.Succeeded = ranToItsEnd
	}
	if opts.Clock == nil {
		opts.Clock = clock.RealClock{}
	}
	opts.Burst = cmp.Or(opts.Burst, 10)
	opts.Turnover = cmp.Or(opts.Turnover, 10*time.Second)
	opts.KeepFinished = new(*cmp.Or(opts.KeepFinished, new(3)))

	switch {
	case opts.Burst < 0 || opts.Burst > window:
		return nil, fmt.Errorf("backoff: Options.Burst is %d, want from 1 to %d", opts.Burst, window)
	case opts.Turnover < 0 || opts.Turnover > maxPace:
		return nil, fmt.Errorf("backoff: Options.Turnover is %v, want more than 0 and at most %v", opts.Turnover, maxPace)
	case *opts.KeepFinished < 0:
		return nil, fmt.Errorf("backoff: Options.KeepFinished is %d, want at least 0", *opts.KeepFinished)
	case opts.Budget != nil && opts.Budget.burst == 0:
		return nil, errors.New("backoff: Options.Budget was not made by NewBudget")
	}
	if err := checkPolicy(opts.Policy); err != nil {
		return nil, fmt.Errorf("backoff: Options.Policy: %w", err)
	}
	return &Throttle{opts: opts}, nil
}

// ranToItsEnd is false for a server, which reaches Succeeded only by being stopped.
func ranToItsEnd(pod *corev1.Pod) bool {
	policy := pod.Spec.RestartPolicy
	return pod.Status.Phase == corev1.PodSucceeded &&
		(policy == corev1.RestartPolicyNever || policy == corev1.RestartPolicyOnFailure)
}
