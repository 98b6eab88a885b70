// Package operator tests examples/operator on an API server alone. The tests play the kubelet.
package operator

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/evenkeel-k8s/evenkeel/backoff"
	"github.com/evenkeel-k8s/evenkeel/internal/testpod"
	"github.com/evenkeel-k8s/evenkeel/test/internal/apiserver"
	"github.com/evenkeel-k8s/evenkeel/test/internal/checkout"
	"github.com/evenkeel-k8s/evenkeel/test/internal/kube"
	"github.com/evenkeel-k8s/evenkeel/test/internal/operator"
)

// install starts a server that polices owner references, as the strictest clusters do.
func install(tb testing.TB) *operator.Site {
	auditLog := filepath.Join(tb.TempDir(), "audit.log")
	env := apiserver.Start(tb, func(env *envtest.Environment) {
		env.ControlPlane.GetAPIServer().Configure().
			Set("audit-policy-file", checkout.Path(tb, "test/node/audit.yaml")).Set("audit-log-path", auditLog).
			Set("enable-admission-plugins", "OwnerReferencesPermissionEnforcement")
	})
	return operator.Install(tb, env.Config, "default", auditLog)
}

// settled reports whether a pool has its children, and all the pods that it can have with no node.
func settled(pool *operator.Pool) bool {
	return pool.Is("Applied", metav1.ConditionTrue) && pool.Is(backoff.ConditionThrottled, metav1.ConditionFalse) &&
		pool.Status.Pods.Pending == pool.Spec.Replicas
}

// TestSample takes the sample pool through its life. Each step builds on those before it.
func TestSample(t *testing.T) {
	const name = "greeters"
	s, ctx := install(t), t.Context()
	pool := func() *operator.Pool { return s.Pools()[name] }
	await := func(what string, done func() bool) { t.Helper(); kube.Eventually(t, what, done) }
	found := func(object client.Object) bool { return s.Get(ctx, client.ObjectKeyFromObject(object), object) == nil }
	events := func(reason string) (notes []string) {
		var list eventsv1.EventList
		s.Must(s.List(ctx, &list))
		for _, event := range list.Items {
			if event.Reason == reason && event.Series == nil { // A series is an event that was repeated.
				notes = append(notes, event.Note)
			}
		}
		return notes
	}
	config, service := &corev1.ConfigMap{ObjectMeta: s.Meta(name)}, &corev1.Service{ObjectMeta: s.Meta(name)}

	t.Log("The sample gets its children, and the template cannot override the operator's labels.")
	sample := s.Manifests("samples")[0]
	sample.SetNamespace(s.Namespace)
	s.Must(s.Create(ctx, sample))
	s.Edit(sample, `{"spec":{"template":{"metadata":{"labels":{"app":"mine","`+operator.OwnedLabel+`":"me","`+operator.PoolLabel+`":"other"}}}}}`)
	process := s.Start()
	await("the pool to settle", func() bool { return settled(pool()) })
	workers := s.Pods()[name]
	want := map[string]string{"app": "mine", operator.OwnedLabel: operator.OwnedValue, operator.PoolLabel: name}
	if len(workers) != 3 || !maps.Equal(workers[0].Labels, want) || workers[0].Spec.RestartPolicy != corev1.RestartPolicyNever {
		t.Fatalf("%d workers: %v", len(workers), workers)
	}
	if !found(config) || config.Data["GREETING"] != "hello" || !found(service) || service.Spec.Selector[operator.PoolLabel] != name {
		t.Fatalf("the children are %v and %v", config, service)
	}
	if err := s.CreatePool("no.service", pool().Spec); !apierrors.IsInvalid(err) {
		t.Errorf("a name that no Service can have: %v", err)
	}

	t.Log("Children are mended, and what others add is kept.")
	s.Edit(config, `{"data":{"GREETING":"bye","theirs":"kept"}}`)
	uid := service.UID
	s.Must(s.Delete(ctx, service))
	await("the children to be mended", func() bool {
		return found(config) && config.Data["GREETING"] == "hello" && found(service) && service.UID != uid
	})
	s.Edit(sample, `{"spec":{"config":{"GREETING":null,"NAME":"world"}}}`)
	await("the new config", func() bool {
		return found(config) && maps.Equal(config.Data, map[string]string{"NAME": "world", "theirs": "kept"})
	})

	t.Log("A worker that loses its labels is not replaced, even if the operator was down.")
	s.Edit(workers[0], `{"metadata":{"labels":null}}`)
	await("the label", func() bool { return found(workers[0]) && workers[0].Labels[operator.OwnedLabel] != "" })
	await("the pool to settle", func() bool { return settled(pool()) })
	process.Kill()
	s.Edit(workers[1], `{"metadata":{"labels":null}}`)
	process = s.Start()
	await("the label", func() bool { return found(workers[1]) && workers[1].Labels[operator.OwnedLabel] != "" })

	t.Log("A workload with the same labels is announced, and its pods are not counted.")
	foreign := &corev1.Pod{ObjectMeta: s.Meta("foreign"), Spec: workers[2].Spec}
	foreign.Labels, foreign.Annotations = workers[2].Labels, workers[2].Annotations
	s.Must(s.Create(ctx, foreign))
	rival := s.Rival("rival", name, corev1.PodSpec{Containers: foreign.Spec.Containers})
	s.Must(s.Create(ctx, rival))
	await("the overlap", func() bool {
		return pool().Is("SelectorOverlap", metav1.ConditionTrue) && len(events("SelectorOverlap")) > 0
	})
	if n := len(s.Pods()[name]); n != 3 || !settled(pool()) {
		t.Errorf("%d workers, and the status is %+v", n, pool().Status)
	}

	t.Log("Outcomes are recorded, and those workers replaced.")
	for i, code := range []int32{0, 3} {
		found(workers[i])
		workers[i].Status = testpod.New(corev1.RestartPolicyNever, testpod.Exited("work", code)).Status
		workers[i].Status.Phase = corev1.PodFailed // As after a sidecar was stopped.
		s.Must(s.Status().Update(ctx, workers[i]))
	}
	await("two more workers", func() bool { return len(s.Pods()[name]) == 5 && settled(pool()) })
	outcomes := []operator.Outcome{
		{Pod: workers[0].Name, Succeeded: true, Message: "succeeded"},
		{Pod: workers[1].Name, Message: "work failed: Error, exit code 3"},
	}
	if status := pool().Status; !slices.Equal(status.Outcomes, outcomes) || status.Pods.Failed != 1 {
		t.Errorf("the status is %+v", status)
	}
	await("the events", func() bool {
		return len(events("WorkerSucceeded")) > 0 && len(events("WorkerFailed")) > 0 && len(events("PodsFailed")) > 0
	})

	t.Log("A pool at rest causes no write, nor does a restart.")
	rest := time.Now()
	process.Poke()
	process.Kill()
	process = s.Start()
	process.AwaitPasses(1)
	process.Poke()
	if writes := s.Writes(rest); len(writes) > 0 {
		t.Errorf("writes at rest: %v", writes)
	}
	for reason, want := range map[string]string{"SelectorOverlap": "Deployment rival", "WorkerSucceeded": workers[0].Name, "WorkerFailed": "exit code 3"} {
		if notes := events(reason); len(notes) != 1 || !strings.Contains(notes[0], want) {
			t.Errorf("want one %s event about %s: %q", reason, want, notes)
		}
	}

	t.Log("The warning ends with the overlap, and a foreign namesake of a child is left alone.")
	s.Must(s.Delete(ctx, rival))
	await("the overlap to end", func() bool { return pool().Is("SelectorOverlap", metav1.ConditionFalse) })
	taken := &corev1.ConfigMap{ObjectMeta: s.Meta("taken"), Data: map[string]string{"theirs": "kept"}}
	s.Must(s.Create(ctx, taken))
	s.Must(s.CreatePool(taken.Name, pool().Spec))
	await("the warning", func() bool {
		return s.Pools()[taken.Name].Is("Applied", metav1.ConditionFalse) && len(events("ApplyFailed")) == 1 && len(s.Pods()[taken.Name]) == 3
	})
	for _, object := range []client.Object{taken, foreign} {
		if version := object.GetResourceVersion(); !found(object) || object.GetResourceVersion() != version {
			t.Errorf("%s was changed", object.GetName())
		}
	}
	for _, r := range s.Requests(time.Time{}) {
		if r.Forbidden() {
			t.Errorf("the role lacks: %v", r)
		}
	}
}
