package informer_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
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

func writtenPod(tb testing.TB, name string) *corev1.Pod {
	text, err := os.ReadFile("testdata/" + name + ".yaml")
	must(tb, err)
	pod := &corev1.Pod{}
	must(tb, yaml.UnmarshalStrict(text, pod))
	return pod
}

// servedPods returns the pods in testdata, as serve does.
func servedPods(tb testing.TB) [][]byte {
	served.Do(func() {
		served.pods = serve(tb, writtenPod(tb, "service"), writtenPod(tb, "meshed"), writtenPod(tb, "worker"))
	})
	if len(served.pods) == 0 {
		tb.Fatal("no pods to copy")
	}
	return served.pods
}

// serve returns the JSON of pods after a real server has defaulted them, tracked their fields and mounted their token.
func serve(tb testing.TB, written ...*corev1.Pod) (templates [][]byte) {
	s := newSandbox(tb, apiserver.Start(tb, func(env *envtest.Environment) {
		env.ControlPlane.GetAPIServer().Configure().Disable("disable-admission-plugins")
	}).Config)
	_, err := s.client.CoreV1().ServiceAccounts(s.namespace).Create(tb.Context(), &corev1.ServiceAccount{ObjectMeta: objectMeta(markWorkload, "")}, metav1.CreateOptions{})
	must(tb, err)
	pods, token := s.client.CoreV1().Pods(s.namespace), regexp.MustCompile(`kube-api-access-\w{5}`)
	for _, pod := range written {
		status := pod.Status
		pod.Status = corev1.PodStatus{}
		pod, err := pods.Create(tb.Context(), pod, metav1.CreateOptions{FieldManager: "kube-controller-manager"})
		must(tb, err)
		status.QOSClass = pod.Status.QOSClass
		pod.Status = status
		pod, err = pods.UpdateStatus(tb.Context(), pod, metav1.UpdateOptions{FieldManager: "kubelet"})
		must(tb, err)
		must(tb, pods.Delete(tb.Context(), pod.Name, *metav1.NewDeleteOptions(0)))
		pod.APIVersion, pod.Kind = "v1", "Pod"
		data, err := json.Marshal(pod)
		must(tb, err)
		templates = append(templates, token.ReplaceAll(data, []byte("kube-api-access-"+markToken)))
	}
	return templates
}

// serverWith starts a server that has n of a fleet's pods. They go straight into its etcd, which takes seconds where
// creating them would take minutes.
func serverWith(tb testing.TB, f fleet, n int) *rest.Config {
	env := apiserver.Start(tb, nil)
	encoder, put := protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), env.ControlPlane.Etcd.URL.JoinPath("v3/kv/put").String()
	inParallel(tb, n, func(i int) error {
		pod := f.pod(i)
		pod.ResourceVersion = ""
		value, _ := runtime.Encode(encoder, pod)
		body, _ := json.Marshal(map[string][]byte{"key": []byte("/registry/pods/" + pod.Namespace + "/" + pod.Name), "value": value})
		response, err := http.Post(put, "application/json", bytes.NewReader(body))
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if answer, _ := io.ReadAll(response.Body); response.StatusCode != http.StatusOK {
			return fmt.Errorf("etcd says %s", answer)
		}
		return nil
	})
	return env.Config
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
