package stop

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/evenkeel-k8s/evenkeel/internal/restart"
	"github.com/evenkeel-k8s/evenkeel/sidecar"
)

// Strategy is a way to stop a sidecar. [Endpoint], [Signal], [Exec] and [Image] make one, and [New] reports any that
// is invalid, as the zero Strategy is.
type Strategy struct {
	name   string
	method method
	err    error
	only   []string // Nil means every sidecar.
}

// For returns a copy of s that applies only to the sidecars with these names.
func (s Strategy) For(containers ...string) Strategy {
	if len(containers) == 0 {
		s.err = errors.New("no container is named in For")
	}
	s.only = slices.Clone(containers)
	return s
}

func (s *Strategy) appliesTo(container string) bool {
	return s.only == nil || slices.Contains(s.only, container)
}

// prepare checks the strategies, and returns a copy in which no two have the same name.
func prepare(strategies []Strategy) ([]Strategy, error) {
	strategies = slices.Clone(strategies)
	seen := map[string]int{}
	for i := range strategies {
		s := &strategies[i]
		if s.method == nil {
			s.err = errors.New("it is the zero Strategy")
		}
		if s.err != nil {
			return nil, fmt.Errorf("invalid Strategies[%d]: %w", i, s.err)
		}
		if seen[s.name]++; seen[s.name] > 1 {
			s.name = fmt.Sprintf("%s #%d", s.name, seen[s.name])
		}
	}
	return strategies, nil
}

type method interface {
	// obstacle says why the method can never stop c, or returns "". It depends on the pod's spec and marks only.
	obstacle(pod *corev1.Pod, c sidecar.Container) string
	// needsProcess reports whether the container must be running.
	needsProcess() bool
	// extraGrace is how much longer than usual the effect may take.
	extraGrace(pod *corev1.Pod, c sidecar.Container) time.Duration
	// apply asks the sidecar to stop. A failure is tried again, unless it is a refusal or Forbidden.
	apply(ctx context.Context, t *target) error
}

// refusal is a failure that would only happen again.
type refusal string

func (r refusal) Error() string { return string(r) }

// explain returns the reason for a failure of apply, and whether trying again is pointless.
func explain(err error) (reason string, final bool) {
	if apierrors.IsForbidden(err) {
		return plain("not permitted: " + err.Error()), true
	}
	_, refused := errors.AsType[refusal](err)
	return plain(err.Error()), refused
}

// cleanExitObstacle says why even an exit with code 0 would not end c.
func cleanExitObstacle(pod *corev1.Pod, c sidecar.Container) string {
	switch restart.OnExit(&pod.Spec, c.Spec, restart.Regular, 0) {
	case restart.Container:
		return "the container would only be restarted, even after exit code 0"
	case restart.All:
		return startsOver
	}
	return ""
}

// anyExitObstacle is cleanExitObstacle for a method that does not control the exit code.
func anyExitObstacle(pod *corev1.Pod, c sidecar.Container) string {
	if restart.MayStartOver(c.Spec) {
		return startsOver
	}
	return cleanExitObstacle(pod, c)
}

const startsOver = "the container has a RestartAllContainers rule, so its exit could run main again"
