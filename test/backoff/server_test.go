package backoff

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/evenkeel-k8s/evenkeel/test/backoff/pool"
	"github.com/evenkeel-k8s/evenkeel/test/internal/kube"
)

func TestAnHourOfRejectionsThenRecoveryAndRest(t *testing.T) {
	r := newRun(t, 10)
	config, requests := kube.Record(r.config)
	c := r.through(config)

	r.runFor(time.Hour, c, r.setStatus(rejected))
	if made, left := count(requests.Take(), "POST"), len(r.Pods()); made < 20 || made > 30 || left != 3 {
		t.Errorf("made %d pods in an hour and left %d, want from 20 to 30, and 3", made, left)
	}
	if c := r.Condition(); c.Reason != "BackingOff" || !strings.HasSuffix(c.Message, "OutOfcpu: the node is full") {
		t.Errorf("condition: %+v", c)
	}

	r.runFor(6*time.Minute, c, r.setStatus(ready))
	if got := r.Pool().Status.Pods; got.Ready != 10 || r.Condition().Status != metav1.ConditionFalse {
		t.Fatalf("6 minutes after the cause passed: %+v", got)
	}

	r.Edit(func(spec *pool.Spec) { spec.Replicas = 4 })
	r.runFor(time.Second, c, func() {})
	if got := r.Pool().Status.Pods; got.Ready != 4 || len(r.Pods()) != 4+3 || got.State.Strikes != 0 {
		t.Errorf("after scaling down, with %d pods: %+v", len(r.Pods()), got)
	}

	requests.Take()
	for wait := time.Second; wait < 1000*time.Hour; wait *= 4 {
		r.clock.Step(wait)
		if again := r.pass(c); again != 0 {
			t.Errorf("at rest, it wants another pass in %v", again)
		}
	}
	if log := requests.Take(); count(log, "GET") != len(log) {
		t.Errorf("at rest: %v", log)
	}
}

// blind is a cache that has yet to see any pod.
func blind(c client.WithWatch) client.Client {
	return interceptor.NewClient(c, interceptor.Funcs{
		List: func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) error { return nil },
	})
}

func TestAStaleParentCreatesNothing(t *testing.T) {
	r := newRun(t, 3)
	stale := r.Pool()
	r.pass(r)
	config, requests := kube.Record(r.config)
	if wait, err := r.try(blind(r.through(config)), stale); err != nil || wait == 0 {
		t.Errorf("got %v, %v, want another pass and no error", wait, err)
	}
	if log := requests.Take(); len(log) != 1 || count(log, "PUT") != 1 {
		t.Errorf("want only the write that was refused: %v", log)
	}
}

// TestACrashAtAnyRequest cuts the first pass off before and after each of its writes. The next controller's cache is
// empty for two minutes.
func TestACrashAtAnyRequest(t *testing.T) {
	const replicas, writes = 3, 1 + 3 + 1
	errKilled := errors.New("killed")
	for cut := range 2 * writes {
		t.Run(fmt.Sprint(cut), func(t *testing.T) {
			r := newRun(t, replicas)
			dying, sent := rest.CopyConfig(r.config), 0
			dying.Wrap(func(next http.RoundTripper) http.RoundTripper {
				return kube.RoundTripper(func(request *http.Request) (*http.Response, error) {
					if request.Method != http.MethodGet {
						sent++
					}
					switch {
					case 2*sent <= cut:
						return next.RoundTrip(request)
					case 2*sent == cut+1: // It lands, but nobody hears the answer.
						if response, err := next.RoundTrip(request); err == nil {
							response.Body.Close()
						}
					}
					return nil, errKilled
				})
			})
			if _, err := r.try(r.through(dying), r.Pool()); !errors.Is(err, errKilled) {
				t.Fatalf("the pass was not cut off: %v", err)
			}

			noOvershoot := func() {
				if n := len(r.Pods()); n > replicas {
					t.Fatalf("%d pods: %+v", n, r.Pool().Status)
				}
			}
			r.runFor(3*time.Second, blind(r), noOvershoot)
			if n := len(r.Pods()); n != replicas {
				t.Errorf("%d pods after 3 s", n)
			}
			r.runFor(2*time.Minute, blind(r), noOvershoot)
			r.runFor(time.Second, r, noOvershoot)
			if got := r.Pool().Status.Pods; got.Pending != replicas {
				t.Errorf("once the cache has caught up: %+v", got)
			}
		})
	}
}

func TestAFullQuota(t *testing.T) {
	r := newRun(t, 10)
	limit := corev1.ResourceList{corev1.ResourcePods: resource.MustParse("4")}
	quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: r.Namespace, Name: "few"}, Spec: corev1.ResourceQuotaSpec{Hard: limit}}
	r.Must(r.Create(t.Context(), quota))
	// awaitAdmission waits for the server's own cache of quotas.
	awaitAdmission := func(admitted bool) {
		kube.Eventually(t, "the quota to take effect", func() bool {
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: r.Namespace, Name: "dry"}, Spec: r.Pool().Spec.Template.Spec}
			return (r.Create(t.Context(), pod, client.DryRunAll) == nil) == admitted
		})
	}
	quota.Status = corev1.ResourceQuotaStatus{Hard: limit, Used: limit}
	r.Must(r.Status().Update(t.Context(), quota))
	awaitAdmission(false)

	config, requests := kube.Record(r.config)
	r.runFor(time.Hour, r.through(config), func() {})
	if tries := count(requests.Take(), "POST"); tries < 10 || tries > 30 {
		t.Errorf("%d creates in an hour, want from 10 to 30", tries)
	}
	if c := r.Condition(); c.Reason != "BackingOff" || !strings.Contains(c.Message, "exceeded quota: few") {
		t.Errorf("condition: %+v", c)
	}

	r.Must(r.Delete(t.Context(), quota))
	awaitAdmission(true)
	if r.runFor(6*time.Minute, r, func() {}); len(r.Pods()) != 10 {
		t.Errorf("%d pods, 6 minutes after the quota went", len(r.Pods()))
	}
}

// TestAnInvalidTemplate runs a whole manager, with its cache and its recorder.
func TestAnInvalidTemplate(t *testing.T) {
	r := newRun(t, 3)
	r.Edit(func(spec *pool.Spec) { spec.Template.Spec.Containers[0].Name = "100%s wrong" })
	r.Start()
	for _, reason := range []string{"FailedCreate", "BackingOff"} {
		if event := r.AwaitEvent(reason); event.Type != corev1.EventTypeWarning || !strings.Contains(event.Note, `"100%s wrong"`) {
			t.Errorf("event: %+v", event)
		}
	}
	r.Edit(func(spec *pool.Spec) { spec.Template.Spec.Containers[0].Name = "main" })
	r.AwaitEvent("Resumed")
	kube.Eventually(t, "three pods", func() bool { return r.Pool().Status.Pods.Pending == 3 })
}
