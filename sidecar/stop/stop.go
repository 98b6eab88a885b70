package stop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/evenkeel-k8s/evenkeel/sidecar"
)

// Options configure a [Stopper]. The zero Options are ready to use.
type Options struct {
	// Strategies are tried on each sidecar in this order. The default is [Endpoint], then [Signal] with SIGTERM.
	Strategies []Strategy
	// Grace is how long a strategy has to take effect before the next is tried. The default is 10 seconds.
	// A known injector's drain time is added for [Endpoint], and the pod's termination grace period for [Image].
	Grace time.Duration
	// Timeout limits each action on a sidecar. The default is 5 seconds.
	Timeout time.Duration
	// Clock measures Grace. The default is the real one.
	Clock clock.PassiveClock
}

// Stopper stops sidecars. It holds no state about pods, and is safe for concurrent use.
type Stopper struct {
	api     *api
	planner planner
	timeout time.Duration
	clock   clock.PassiveClock
}

// New returns a Stopper that reaches the cluster through config. It makes no request.
func New(config *rest.Config, opts Options) (*Stopper, error) {
	if config == nil {
		return nil, errors.New("stop: the rest.Config is nil")
	}
	if opts.Grace < 0 || opts.Timeout < 0 {
		return nil, fmt.Errorf("stop: Grace (%v) and Timeout (%v) must not be negative", opts.Grace, opts.Timeout)
	}
	if len(opts.Strategies) == 0 {
		opts.Strategies = []Strategy{Endpoint(), Signal(corev1.SIGTERM)}
	}
	strategies, err := prepare(opts.Strategies)
	if err != nil {
		return nil, fmt.Errorf("stop: %w", err)
	}
	api, err := newAPI(config)
	if err != nil {
		return nil, fmt.Errorf("stop: %w", err)
	}
	return &Stopper{
		api:     api,
		planner: planner{strategies: strategies, grace: cmp.Or(opts.Grace, 10*time.Second)},
		timeout: cmp.Or(opts.Timeout, 5*time.Second),
		clock:   cmp.Or[clock.PassiveClock](opts.Clock, clock.RealClock{}),
	}, nil
}

// maxConflicts is how often one call starts over because the pod changed under it.
const maxConflicts = 5

// Stop takes the next step towards ending each sidecar that keeps pod alive, and returns without waiting for the
// effect. The pod may come from a cache, and is not changed. When no step is due, as while main runs, Stop makes no
// request; otherwise it returns when its requests are answered, or after [Options.Timeout] for one that is not. Call it
// again when the pod changes, and after [Result.RequeueAfter].
//
// A strategy that is refused or cannot work gives way to the next within the same call, and is reported in the result.
// An error means that main does not fit the pod, that ctx ended, or that the pod could not be read or annotated for a
// reason other than permission. A pod that is gone, or replaced by a namesake, has nothing to stop.
func (s *Stopper) Stop(ctx context.Context, pod *corev1.Pod, main sidecar.Main) (Result, error) {
	view := sidecar.Classify(pod, main)
	if !view.MainDone() {
		return Result{}, view.Err()
	}
	p := s.planner.plan(pod, view, nil, s.clock.Now())
	if len(p.due) == 0 {
		return p.result, nil
	}
	if pod.UID == "" {
		return Result{}, fmt.Errorf("stop: pod %s/%s has no UID, so it cannot be told from a namesake", pod.Namespace, pod.Name)
	}
	result, err := s.run(ctx, pod, main)
	switch {
	case errors.Is(err, errGone):
		return Result{}, nil
	case apierrors.IsForbidden(err):
		return p.refused("every strategy needs get and patch on the pod: " + err.Error()), nil
	case err != nil:
		return Result{}, fmt.Errorf("stop: pod %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	return result, nil
}

// run plans from the server's copy of the pod, records the plan there, acts on it, and repeats until the results are
// recorded too and nothing more is due. The record is written only over the version that it was planned from, so of two
// racing calls, one acts.
func (s *Stopper) run(ctx context.Context, pod *corev1.Pod, main sidecar.Main) (Result, error) {
	var taken []*action
	var settled *Result // Kept, since a sidecar that obeys at once is missing from later plans.
	live, err := s.api.get(ctx, pod)
	for conflicts := 0; err == nil; {
		view := sidecar.Classify(live, main)
		if err := view.Err(); err != nil {
			return Result{}, err
		}
		p := s.planner.plan(live, view, taken, s.clock.Now())
		if len(p.due) > 0 {
			settled = nil
		} else if settled == nil && p.result.has(Asked) {
			settled = &p.result
		}
		if !p.changed {
			return *cmp.Or(settled, &p.result), nil
		}
		live, err = s.api.annotate(ctx, live, recordAnnotation, p.record.String())
		if apierrors.IsConflict(err) && conflicts < maxConflicts {
			conflicts++
			live, err = s.api.get(ctx, pod)
		} else if err == nil {
			for _, a := range taken {
				a.recorded = true
			}
			s.act(ctx, live, main, p.due)
			taken, err = append(taken, p.due...), ctx.Err()
		}
	}
	return Result{}, err
}

// act takes the actions side by side, so that one slow sidecar does not hold up the others, and notes their failures.
func (s *Stopper) act(ctx context.Context, pod *corev1.Pod, main sidecar.Main, actions []*action) {
	var wg sync.WaitGroup
	for _, a := range actions {
		wg.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, s.timeout)
			defer cancel()
			a.err = a.strategy.method.apply(ctx, &target{api: s.api, pod: pod, main: main, container: a.container})
			klog.FromContext(ctx).V(2).Info("Asked a sidecar to stop",
				"pod", klog.KObj(pod), "container", a.container.Name, "strategy", a.strategy.name, "err", a.err)
		})
	}
	wg.Wait()
}

// target is a sidecar to act on.
type target struct {
	api       *api
	pod       *corev1.Pod
	main      sidecar.Main
	container sidecar.Container
}

// confirm returns an error unless the server still has this very pod, with this sidecar to be stopped.
func (t *target) confirm(ctx context.Context) error {
	live, err := t.api.get(ctx, t.pod)
	if err != nil {
		return err
	}
	toStop := slices.Collect(sidecar.Classify(live, t.main).ToStop())
	if !slices.ContainsFunc(toStop, func(c sidecar.Container) bool { return c.Name == t.container.Name }) {
		return errors.New("the container is no longer to be stopped")
	}
	return nil
}
