//go:build node

// Package backoff tests package backoff on a real kubelet.
package backoff

import (
	"context"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/evenkeel-k8s/evenkeel/test/backoff/pool"
	"github.com/evenkeel-k8s/evenkeel/test/internal/kube"
	"github.com/evenkeel-k8s/evenkeel/test/internal/node"
)

// run is a pool and a tally of its pods.
type run struct {
	*pool.Fixture
	*pool.Tally
	t *testing.T
}

func newRun(t *testing.T, replicas int32, spec corev1.PodSpec) *run {
	config, namespace := node.Config(t), node.Namespace(t)
	r := &run{t: t, Tally: pool.Watch(t, config, namespace), Fixture: pool.New(t, config, namespace, replicas, spec)}
	t.Cleanup(func() {
		if _, peak := r.Active(); peak > int(replicas) {
			t.Errorf("%d pods at once, want at most %d", peak, replicas)
		}
	})
	return r
}

func shell(t *testing.T, policy corev1.RestartPolicy, script string) corev1.PodSpec {
	return corev1.PodSpec{
		RestartPolicy: policy, TerminationGracePeriodSeconds: new(int64(2)),
		Containers: []corev1.Container{node.Shell(t, "main", script)},
	}
}

func server(t *testing.T) corev1.PodSpec {
	return shell(t, corev1.RestartPolicyAlways, node.Cooperative)
}

func (r *run) awaitReady(n int32) {
	r.t.Helper()
	kube.Eventually(r.t, "ready pods", func() bool { return r.Pool().Status.Pods.Ready == n })
}

func nodeName(t *testing.T) string {
	nodes, err := kubernetes.NewForConfigOrDie(node.Config(t)).CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return nodes.Items[0].Name
}

// TestWorkloads holds the tests that can share the node. It ends before the tests that cannot, which follow it.
func TestWorkloads(t *testing.T) {
	t.Run("killed at random", killedAtRandom)
	t.Run("a drain is no failure", aDrainIsNoFailure)
	t.Run("a mended volume", aMendedVolume)
	t.Run("each kind of trouble", eachKindOfTrouble)
}

// TestTaintEviction pins pods to a node whose taint they do not tolerate, so each is deleted as soon as it is made.
func TestTaintEviction(t *testing.T) {
	if os.Getenv("EVENKEEL_CLUSTER_DIR") == "" {
		t.Skip("the taint would evict the pods of a cluster that is not the tests' own")
	}
	spec := server(t)
	spec.NodeName = nodeName(t)
	r := newRun(t, 10, spec)
	target := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: spec.NodeName}}
	setTaints := func(taints string) {
		r.Must(r.Patch(context.Background(), target, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"taints":`+taints+`}}`))))
	}
	setTaints(`[{"key":"example.test/closed","effect":"NoExecute"}]`)
	defer setTaints("null")

	r.Start()
	// A pod that is gone before any pass has seen it is waited for a minute, so each step gets a wait of its own.
	for probe := range int32(2) {
		kube.Eventually(t, "the next probe", func() bool { return r.Pool().Status.Pods.State.Probe > probe })
	}
	t.Logf("%d pods, and %s", len(r.Created()), r.Condition().Message)
	// If the first pods all go unseen, they get the benefit of the doubt, and are made once more.
	if made := len(r.Created()); made > 25 {
		t.Errorf("made %d pods", made)
	}
}

// firstMinute waits for a minute to pass after the first pod, and returns when each was made, in milliseconds from it.
func firstMinute(t *testing.T, tally *pool.Tally) (times []int64) {
	kube.Eventually(t, "the first pod", func() bool { return len(tally.Created()) > 0 })
	first := tally.Created()[0]
	kube.Eventually(t, "a minute to pass", func() bool { return time.Since(first) > time.Minute })
	for _, at := range tally.Created() {
		if since := at.Sub(first); since <= time.Minute {
			times = append(times, since.Milliseconds())
		}
	}
	return times
}

// TestFlood gives a pool and a ReplicaSet the same 10 doomed replicas for a minute, and then mends the pool's template.
// If $EVENKEEL_FLOOD names a file, it gets the data for the plot in the documentation.
// It comes last, since the kubelet needs minutes to clear the flood away.
func TestFlood(t *testing.T) {
	doomed := server(t)
	doomed.SecurityContext = &corev1.PodSecurityContext{Sysctls: []corev1.Sysctl{{Name: "kernel.msgmax", Value: "65536"}}}
	r := newRun(t, 10, doomed)

	labels := map[string]string{"app": "doomed"}
	set := &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: node.Namespace(t), Name: "doomed"},
		Spec: appsv1.ReplicaSetSpec{
			Replicas: new(int32(10)), Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: doomed},
		},
	}
	setTally := pool.Watch(t, node.Config(t), set.Namespace)
	r.Start()
	r.Must(r.Create(t.Context(), set))

	ours, theirs := firstMinute(t, r.Tally), firstMinute(t, setTally)
	r.Must(r.Patch(t.Context(), set, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"replicas":0}}`))))
	t.Logf("pods made in 60 s: %d by backoff, %d by the ReplicaSet", len(ours), len(theirs))
	if len(ours) <= 10 || len(ours) > 20 || len(theirs) <= 2*20 {
		t.Error("want from 11 to 20 by backoff, and a flood from the ReplicaSet")
	}
	if path := os.Getenv("EVENKEEL_FLOOD"); path != "" {
		data, err := json.Marshal(map[string][]int64{"backoff": ours, "replicaSet": theirs})
		r.Must(err)
		r.Must(os.WriteFile(path, append(data, '\n'), 0o644))
	}

	if event := r.AwaitEvent("BackingOff"); !strings.Contains(event.Note, "kernel.msgmax") {
		t.Errorf("event: %+v", event)
	}
	kube.Eventually(t, "a wait for a probe, with three pods kept", func() bool {
		c := r.Condition()
		return c.Reason == "BackingOff" && strings.Contains(c.Message, "SysctlForbidden") && len(r.Pods()) == 3
	})

	mended := time.Now()
	r.Edit(func(spec *pool.Spec) { spec.Template.Spec = server(t) })
	r.awaitReady(10)
	created := r.Created()
	first := created[slices.IndexFunc(created, mended.Before)]
	t.Logf("after the template was mended: a pod in %v, all ten in %v",
		first.Sub(mended).Round(time.Millisecond), created[len(created)-1].Sub(mended).Round(time.Millisecond))
}
