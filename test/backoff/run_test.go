// Package backoff tests package backoff on a real API server. There is no kubelet, so the tests write pods' statuses.
package backoff

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/evenkeel-k8s/evenkeel/backoff"
	"github.com/evenkeel-k8s/evenkeel/test/backoff/pool"
	"github.com/evenkeel-k8s/evenkeel/test/internal/apiserver"
	"github.com/evenkeel-k8s/evenkeel/test/internal/kube"
)

func TestMain(m *testing.M) { apiserver.Main(m) }

// run is a pool whose passes the test makes, in fake time.
type run struct {
	*pool.Fixture
	t        testing.TB
	config   *rest.Config
	clock    *clocktesting.FakeClock
	throttle *backoff.Throttle
}

func newRun(t testing.TB, replicas int32) *run {
	r := &run{t: t, config: apiserver.Config(t), clock: clocktesting.NewFakeClock(time.Now())}
	r.Fixture = pool.New(t, r.config, kube.Namespace(t, r.config), replicas, corev1.PodSpec{
		Containers: []corev1.Container{{Name: "main", Image: "example.test/main"}},
	})
	var err error
	r.throttle, err = backoff.New(backoff.Options{Clock: r.clock})
	r.Must(err)
	return r
}

// through returns a client whose requests go by way of config.
func (r *run) through(config *rest.Config) client.WithWatch {
	c, err := client.NewWithWatch(config, client.Options{Scheme: r.Scheme(), Mapper: r.RESTMapper()})
	r.Must(err)
	return c
}

func (r *run) try(c client.Client, parent *pool.Pool) (time.Duration, error) {
	result, err := (&pool.Reconciler{Client: c, Throttle: r.throttle}).Reconcile(r.t.Context(), parent)
	return result.RequeueAfter, err
}

func (r *run) pass(c client.Client) time.Duration {
	r.t.Helper()
	wait, err := r.try(c, r.Pool())
	r.Must(err)
	return wait
}

// runFor makes a pass after each change and whenever one is due, and calls kubelet after each.
func (r *run) runFor(d time.Duration, c client.Client, kubelet func()) {
	r.t.Helper()
	for end := r.clock.Now().Add(d); r.clock.Now().Before(end); {
		before := r.Pool().ResourceVersion
		wait := r.pass(c)
		kubelet()
		if r.Pool().ResourceVersion != before {
			continue
		}
		if wait == 0 {
			wait = d
		}
		r.clock.Step(min(wait, end.Sub(r.clock.Now())))
	}
}

// setStatus returns a kubelet that gives each pending pod this status.
func (r *run) setStatus(status corev1.PodStatus) func() {
	return func() {
		for _, pod := range r.Pods() {
			if pod.Status.Phase == corev1.PodPending {
				pod.Status = *status.DeepCopy()
				r.Must(r.Status().Update(r.t.Context(), pod))
			}
		}
	}
}

var (
	rejected = corev1.PodStatus{Phase: corev1.PodFailed, Reason: "OutOfcpu", Message: "the node is full"}
	ready    = corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
)

func count(requests []string, prefix string) (n int) {
	for _, request := range requests {
		if strings.HasPrefix(request, prefix) {
			n++
		}
	}
	return n
}
