//go:build node

// Package sidecar tests sidecar and sidecar/stop on a real kubelet, with sidecars from a real mutating webhook.
package sidecar

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/evenkeel-k8s/evenkeel/sidecar"
	"github.com/evenkeel-k8s/evenkeel/sidecar/stop"
	"github.com/evenkeel-k8s/evenkeel/test/internal/kube"
	"github.com/evenkeel-k8s/evenkeel/test/internal/node"
)

// run is one pod, in a namespace of its own.
type run struct {
	*testing.T
	pods typedcorev1.PodInterface
	pod  *corev1.Pod // As last seen.
}

// workPod returns a pod whose only container runs script once the gate is open.
func workPod(t *testing.T, policy corev1.RestartPolicy, script string) *corev1.Pod {
	work := node.Shell(t, "work", script)
	work.Command, work.Args = work.Args[:2], work.Args[2:]
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "work"},
		Spec:       corev1.PodSpec{RestartPolicy: policy, TerminationGracePeriodSeconds: new(int64(2)), Containers: []corev1.Container{work}},
	}
	sidecar.Record(pod)
	return pod
}

// start creates pod, and has a webhook apply the mutations to it.
func start(t *testing.T, pod *corev1.Pod, mutations ...func(*corev1.Pod)) *run {
	t.Helper()
	namespace := node.Namespace(t)
	node.Inject(t, namespace, func(pod *corev1.Pod) {
		for _, mutate := range mutations {
			mutate(pod)
		}
	})
	r := &run{T: t, pods: kubernetes.NewForConfigOrDie(node.Config(t)).CoreV1().Pods(namespace)}
	var err error
	if r.pod, err = r.pods.Create(t.Context(), pod, metav1.CreateOptions{}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("annotations: %v", r.pod.Annotations)
			for c := range r.view().Containers() {
				t.Log(c)
			}
		}
	})
	return r
}

func adding(c corev1.Container) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { pod.Spec.Containers = append(pod.Spec.Containers, c) }
}

func (r *run) view() sidecar.View { return sidecar.Classify(r.pod, sidecar.Recorded()) }

func (r *run) container(name string) sidecar.Container {
	for c := range r.view().Containers() {
		if c.Name == name {
			return c
		}
	}
	r.Fatalf("the pod has no container %s: %v", name, r.view().Err())
	panic("unreachable")
}

// until refreshes the pod until done reports true.
func (r *run) until(what string, done func() bool) {
	r.Helper()
	kube.Eventually(r.T, what, func() bool {
		pod, err := r.pods.Get(r.Context(), r.pod.Name, metav1.GetOptions{})
		if err != nil {
			r.Fatal(err)
		}
		r.pod = pod
		return done()
	})
}

// delete returns once the pod is gone.
func (r *run) delete() {
	r.Helper()
	if err := r.pods.Delete(r.Context(), r.pod.Name, metav1.DeleteOptions{}); err != nil {
		r.Fatal(err)
	}
	kube.Eventually(r.T, "the pod to go", func() bool {
		_, err := r.pods.Get(r.Context(), r.pod.Name, metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	})
}

func (r *run) finished() bool {
	return r.pod.Status.Phase == corev1.PodSucceeded || r.pod.Status.Phase == corev1.PodFailed
}

// controller calls Stop as a reconciler would be called: when the pod has changed, or when it asked to be.
type controller struct {
	config *rest.Config
	opts   stop.Options
	main   sidecar.Main

	version string
	due     time.Time
	result  stop.Result
	log     []string // Each result that differed from the one before.
}

// newController has only the documented permissions: get and patch on pods, and create on these subresources.
func newController(t *testing.T, opts stop.Options, subresources ...string) *controller {
	rules := []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"get", "patch"}}}
	for _, name := range subresources {
		rules = append(rules, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"pods/" + name}, Verbs: []string{"create"}})
	}
	return &controller{config: kube.User(t, node.Config(t), rules...), opts: opts, main: sidecar.Recorded()}
}

func (c *controller) reconcile(r *run) {
	r.Helper()
	if r.pod.ResourceVersion == c.version && (c.result.RequeueAfter == 0 || time.Now().Before(c.due)) {
		return
	}
	// A new Stopper each time stands for a controller that keeps restarting.
	stopper, err := stop.New(c.config, c.opts)
	if err == nil {
		c.result, err = stopper.Stop(r.Context(), r.pod, c.main)
	}
	if err != nil {
		r.Fatal(err)
	}
	c.version, c.due = r.pod.ResourceVersion, time.Now().Add(c.result.RequeueAfter)
	if line := c.result.String(); len(c.result.Sidecars) > 0 && (c.log == nil || c.log[len(c.log)-1] != line) {
		c.log = append(c.log, line)
		r.Log(line)
	}
}

// wantOutcome checks that main's outcome is that of exit code.
func (r *run) wantOutcome(code int) {
	r.Helper()
	want := "succeeded"
	if code != 0 {
		want = fmt.Sprintf("work failed: Error, exit code %d", code)
	}
	if outcome, _ := r.view().Outcome(); outcome.String() != want {
		r.Errorf("outcome is %q, want %q", outcome, want)
	}
}
