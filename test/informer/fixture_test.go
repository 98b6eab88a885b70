package informer_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-k8s/evenkeel/test/internal/apiserver"
)

// The files in testdata hold pods as their controllers and kubelets write them, with marks for what varies. Each mark
// is replaced by text of its own length, in the pod that the server has made of the file, managedFields included.
const (
	markWorkload = "wwwwww"
	markHash     = "hhhhhhhhhh"
	markReplica  = "rrrrr"
	markToken    = "ttttt"
	markOwnerUID = "0a0a0a0a-0a0a-0a0a-0a0a-0a0a0a0a0a0a"
	markPodIP    = "10.199.199.199"
	markHostIP   = "10.100.188.188"
	markNode     = "nnnn"
)

var served struct {
	sync.Once
	pods [][]byte
}

// servedPods returns the JSON of each pod in testdata, after a real server has defaulted it and tracked its fields.
func servedPods(tb testing.TB) [][]byte {
	served.Do(func() {
		s := newSandbox(tb, apiserver.Config(tb))
		pods := s.client.CoreV1().Pods(s.namespace)
		for _, file := range []string{"service", "meshed", "worker"} {
			text, err := os.ReadFile("testdata/" + file + ".yaml")
			must(tb, err)
			var written corev1.Pod
			must(tb, yaml.UnmarshalStrict(text, &written))
			pod := written.DeepCopy()
			pod.Status = corev1.PodStatus{}
			pod, err = pods.Create(tb.Context(), pod, metav1.CreateOptions{FieldManager: "kube-controller-manager"})
			must(tb, err)
			written.Status.QOSClass = pod.Status.QOSClass
			pod.Status = written.Status
			pod, err = pods.UpdateStatus(tb.Context(), pod, metav1.UpdateOptions{FieldManager: "kubelet"})
			must(tb, err)
			must(tb, pods.Delete(tb.Context(), pod.Name, *metav1.NewDeleteOptions(0)))
			pod.APIVersion, pod.Kind = "v1", "Pod"
			data, err := json.Marshal(pod)
			must(tb, err)
			served.pods = append(served.pods, data)
		}
	})
	if len(served.pods) == 0 {
		tb.Fatal("no pods to copy")
	}
	return served.pods
}

// fleet makes the pods of workloads with a number of replicas each.
type fleet struct {
	templates [][]byte
	replicas  int
	// generation changes every workload's name, hash, image and owner.
	generation int
}

// pod returns the i-th pod. All that differs between the replicas of a real workload differs here: name, UID, version,
// node, addresses, times, container IDs, and the name of the token's volume.
func (f fleet) pod(i int) *corev1.Pod {
	workload := i / f.replicas
	ofWorkload := fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, "workload", workload, f.generation)))
	ofPod := fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, "pod", i, f.generation)))
	uid := func(hex string) string {
		return strings.Join([]string{hex[:8], hex[8:12], hex[12:16], hex[16:20], hex[20:32]}, "-")
	}
	random := rand.New(rand.NewPCG(uint64(i), uint64(f.generation)))
	node := random.IntN(500)

	data := f.templates[workload%len(f.templates)]
	for mark, text := range map[string]string{
		markWorkload:            fmt.Sprintf("w%05d", (workload+f.generation*7919)%100000),
		markHash:                ofWorkload[:10],
		markReplica:             fmt.Sprintf("%05x", i),
		markToken:               ofPod[:5],
		markOwnerUID:            uid(ofWorkload[20:]),
		markPodIP:               fmt.Sprintf("10.%d.%d.%d", 100+i/10000, 100+i/100%100, 100+i%100),
		markHostIP:              fmt.Sprintf("10.200.%d.%d", 100+node/100, 100+node%100),
		markNode:                fmt.Sprintf("%04d", node),
		strings.Repeat("d", 64): ofWorkload,
	} {
		data = bytes.ReplaceAll(data, []byte(mark), []byte(text))
	}
	pod := &corev1.Pod{}
	if err := json.Unmarshal(data, pod); err != nil {
		panic(err)
	}
	pod.Namespace, pod.UID, pod.ResourceVersion = fmt.Sprintf("team-%02d", workload%20), types.UID(uid(ofPod)), strconv.Itoa(10_000_000+i)

	clock := time.Date(2026, 1, 1, 0, 0, random.IntN(30*24*3600), 0, time.UTC)
	tick := func(t *metav1.Time) {
		clock = clock.Add(time.Duration(random.IntN(3)) * time.Second)
		*t = metav1.NewTime(clock)
	}
	tick(&pod.CreationTimestamp)
	tick(pod.Status.StartTime)
	for i := range pod.ManagedFields {
		tick(pod.ManagedFields[i].Time)
	}
	for i := range pod.Status.Conditions {
		tick(&pod.Status.Conditions[i].LastTransitionTime)
	}
	for _, statuses := range [][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
		for i := range statuses {
			status := &statuses[i]
			status.ContainerID = fmt.Sprintf("containerd://%x", sha256.Sum256([]byte(ofPod+status.Name)))
			if done := status.State.Terminated; done != nil {
				done.ContainerID = status.ContainerID
				tick(&done.StartedAt)
				tick(&done.FinishedAt)
			} else {
				tick(&status.State.Running.StartedAt)
			}
		}
	}
	return pod
}
