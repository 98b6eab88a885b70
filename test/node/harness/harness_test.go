//go:build node

// Package harness checks what the other node tests take for granted.
package harness

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/evenkeel-k8s/evenkeel/test/internal/kube"
	"github.com/evenkeel-k8s/evenkeel/test/internal/node"
)

func TestKubeconfigActsAsItsUser(t *testing.T) {
	const user = "system:serviceaccount:default:operator"
	config, err := clientcmd.BuildConfigFromFlags("", node.Kubeconfig(t, user))
	if err != nil {
		t.Fatal(err)
	}
	_, err = kubernetes.NewForConfigOrDie(config).CoreV1().Pods("default").List(t.Context(), metav1.ListOptions{})
	if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), user) {
		t.Errorf("listing pods with no role: %v", err)
	}
}

func TestInjectedProxyRunsAndQuitsAfterARestart(t *testing.T) {
	namespace := node.Namespace(t)
	node.Inject(t, namespace, node.Istio(t))
	t.Log("restarted the API server:", node.RestartAPIServer(t))
	pods := kubernetes.NewForConfigOrDie(node.Config(t)).CoreV1().Pods(namespace)
	pod, err := pods.Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "work"},
		Spec: corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{
			node.Shell(t, "main", `until wget -q -O- --post-data= http://127.0.0.1:15020/quitquitquit; do sleep 0.2; done`),
		}},
	}, metav1.CreateOptions{})
	if err != nil {
		t.Fatal(err)
	}
	if got := pod.Spec.Containers[0].Name; got != "istio-proxy" {
		t.Fatalf("the first container is %s, want istio-proxy", got)
	}
	kube.Eventually(t, "the pod to succeed", func() bool {
		pod, err := pods.Get(t.Context(), pod.Name, metav1.GetOptions{})
		return err == nil && pod.Status.Phase == corev1.PodSucceeded
	})
}
