// Package sidecar tests sidecar and sidecar/stop on a real API server, with statuses written in the kubelet's place,
// and holds their benchmarks.
package sidecar

import (
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	tp "github.com/evenkeel-k8s/evenkeel/internal/testpod"
	"github.com/evenkeel-k8s/evenkeel/sidecar"
	"github.com/evenkeel-k8s/evenkeel/sidecar/stop"
	"github.com/evenkeel-k8s/evenkeel/test/internal/apiserver"
	"github.com/evenkeel-k8s/evenkeel/test/internal/kube"
)

func TestMain(m *testing.M) { apiserver.Main(m) }

// fixture is one pod, in a namespace of its own. It is bound to no node, so nothing can reach its containers.
type fixture struct {
	*testing.T
	pods typedcorev1.PodInterface
	pod  *corev1.Pod // As created.
}

func create(t *testing.T, pod *corev1.Pod) *fixture {
	config := apiserver.Config(t)
	f := &fixture{T: t, pods: kubernetes.NewForConfigOrDie(config).CoreV1().Pods(kube.Namespace(t, config))}
	pod.Namespace, pod.UID = "", ""
	f.pod = f.must(f.pods.Create(t.Context(), pod, metav1.CreateOptions{}))
	return f
}

// lingering returns a pod that Istio's proxy keeps alive.
func lingering(t *testing.T) *fixture {
	containers := []tp.Container{tp.Exited("work", 0), tp.Ready("istio-proxy"), tp.Exited("seed", 0)}
	f := create(t, tp.WithIstio(tp.New("Never", containers...)))
	f.pod = f.setStatus(containers...)
	return f
}

func (f *fixture) must(pod *corev1.Pod, err error) *corev1.Pod {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
	return pod
}

func (f *fixture) get() *corev1.Pod {
	return f.must(f.pods.Get(f.Context(), f.pod.Name, metav1.GetOptions{}))
}

func (f *fixture) setStatus(containers ...tp.Container) *corev1.Pod {
	pod := f.get()
	pod.ResourceVersion, pod.Status.Phase = "", corev1.PodRunning
	pod.Status.ContainerStatuses = tp.New("Never", containers...).Status.ContainerStatuses
	return f.must(f.pods.UpdateStatus(f.Context(), pod, metav1.UpdateOptions{}))
}

// replace swaps the pod for a namesake in the same state.
func (f *fixture) replace() *corev1.Pod {
	if err := f.pods.Delete(f.Context(), f.pod.Name, metav1.DeleteOptions{}); err != nil {
		f.Fatal(err)
	}
	twin := f.pod.DeepCopy()
	twin.UID, twin.ResourceVersion = "", ""
	twin = f.must(f.pods.Create(f.Context(), twin, metav1.CreateOptions{}))
	twin.Status = f.pod.Status
	return f.must(f.pods.UpdateStatus(f.Context(), twin, metav1.UpdateOptions{}))
}

// stop calls a new Stopper on the pod as it was created, like a controller whose cache is behind.
func (f *fixture) stop(config *rest.Config, strategies ...stop.Strategy) stop.Result {
	stopper, err := stop.New(config, stop.Options{Strategies: strategies, Grace: time.Hour, Timeout: time.Minute})
	if err != nil {
		f.Error(err)
		return stop.Result{}
	}
	result, err := stopper.Stop(f.Context(), f.pod, sidecar.Named("work"))
	if err != nil {
		f.Error(err)
	}
	return result
}

// before returns access that calls hook ahead of each request.
func before(t *testing.T, hook func(*http.Request)) *rest.Config {
	config := apiserver.Config(t)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return kube.RoundTripper(func(r *http.Request) (*http.Response, error) {
			hook(r)
			return next.RoundTrip(r)
		})
	})
	return config
}

func isSwap(r *http.Request) bool { return r.Header.Get("Content-Type") == string(types.JSONPatchType) }

func TestSwapTouchesNothingElse(t *testing.T) {
	f := lingering(t)
	want := f.pod.DeepCopy()
	config := before(t, func(r *http.Request) {
		if isSwap(r) { // Someone else writes at the worst moment.
			patch := []byte(`{"metadata":{"labels":{"team":"a"}}}`)
			f.must(f.pods.Patch(t.Context(), f.pod.Name, types.MergePatchType, patch, metav1.PatchOptions{}))
		}
	})
	if result := f.stop(config, stop.Image("nop")); result.String() != "istio-proxy: asked to stop by image nop" {
		t.Error(result)
	}
	got := f.get()
	delete(got.Annotations, "evenkeel-k8s.github.io/sidecar-stop")
	want.Spec.Containers[1].Image, want.Labels = "nop", map[string]string{"team": "a"}
	want.ResourceVersion, want.Generation, want.ManagedFields = got.ResourceVersion, got.Generation, got.ManagedFields
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestRacingCallsActOnce(t *testing.T) {
	f := lingering(t)
	swaps := make(chan struct{}, 8)
	config := before(t, func(r *http.Request) {
		if isSwap(r) {
			swaps <- struct{}{}
		}
	})
	var calls sync.WaitGroup
	for range cap(swaps) {
		calls.Go(func() {
			if result := f.stop(config, stop.Image("nop")); len(result.Sidecars) != 1 || result.RequeueAfter == 0 {
				t.Error(result)
			}
		})
	}
	calls.Wait()
	if len(swaps) != 1 {
		t.Errorf("%d swaps, want 1", len(swaps))
	}

	config, requests := kube.Record(apiserver.Config(t))
	f.stop(config, stop.Image("nop"))
	if got := requests.Take(); len(got) != 1 || !strings.HasPrefix(got[0], "GET") {
		t.Errorf("a call with a stale pod sent %q, want one GET", got)
	}
	f.pod = f.get()
	f.stop(config, stop.Image("nop"))
	if got := requests.Take(); got != nil {
		t.Errorf("a call with a fresh pod sent %q", got)
	}
}

func TestNamesakeIsLeftAlone(t *testing.T) {
	// The pod is replaced ahead of the read, the first record, the swap, and the second record.
	for at := range 4 {
		f := lingering(t)
		var twin *corev1.Pod
		var sent int
		f.stop(before(t, func(*http.Request) {
			if sent++; sent == at+1 {
				twin = f.replace()
			}
		}), stop.Image("nop"))
		if diff := cmp.Diff(twin, f.get()); diff != "" {
			t.Errorf("replaced ahead of request %d:\n%s", at, diff)
		}
	}
}

func TestDeletedPodHasNothingToStop(t *testing.T) {
	f := lingering(t)
	if err := f.pods.Delete(t.Context(), f.pod.Name, metav1.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}
	if result := f.stop(apiserver.Config(t)); len(result.Sidecars) > 0 || result.RequeueAfter != 0 {
		t.Error(result)
	}
}

func TestMissingPermissionIsNamed(t *testing.T) {
	for verbs, wants := range map[string][]string{
		"list":      {"cannot be stopped", `cannot get resource "pods"`},
		"get":       {"cannot be stopped", `cannot patch resource "pods"`},
		"get patch": {"asked to stop by image", `cannot create resource "pods/portforward"`, `cannot create resource "pods/exec"`},
	} {
		user := kube.User(t, apiserver.Config(t), rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: strings.Fields(verbs)})
		result := lingering(t).stop(user, stop.Endpoint(), stop.Signal(corev1.SIGTERM), stop.Image("nop"))
		for _, want := range wants {
			if !strings.Contains(result.String(), want) || result.RequeueAfter == 0 {
				t.Errorf("with %s: %v; want %s", verbs, result, want)
			}
		}
	}
}

func TestGateOpensOnlyItsOwnPod(t *testing.T) {
	gate, main := sidecar.Gate{Annotation: "tekton.dev/ready", Value: "READY", Path: "/tekton/downward/ready"}, sidecar.Named("work")
	pod := tp.New("Never", tp.Absent("work"))
	if err := gate.Mount(pod, main); err != nil {
		t.Fatal(err)
	}
	f := create(t, pod)
	again := f.pod.DeepCopy()
	if err := gate.Mount(again, main); err != nil || !cmp.Equal(f.pod.Spec, again.Spec) {
		t.Errorf("mounting again over the server's defaults: %v\n%s", err, cmp.Diff(f.pod.Spec, again.Spec))
	}
	patch, _ := gate.Patch(sidecar.Classify(f.pod, main), time.Now())
	if !gate.Opened(f.must(f.pods.Patch(t.Context(), pod.Name, types.MergePatchType, patch, metav1.PatchOptions{}))) {
		t.Error("the gate is shut")
	}
	f.replace()
	if _, err := f.pods.Patch(t.Context(), pod.Name, types.MergePatchType, patch, metav1.PatchOptions{}); !apierrors.IsInvalid(err) || gate.Opened(f.get()) {
		t.Errorf("patching a namesake: %v", err)
	}
}
