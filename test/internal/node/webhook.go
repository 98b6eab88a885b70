package node

import (
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-k8s/evenkeel/test/internal/kube"
)

// Inject registers a real mutating webhook that passes each pod created in namespace to mutate, until the test ends.
// It returns once the API server is calling it. Mutate may be called concurrently.
func Inject(tb testing.TB, namespace string, mutate func(*corev1.Pod)) {
	tb.Helper()
	kube.Mutate(tb, Config(tb), kube.Webhook{
		Host: setting(tb, "EVENKEEL_WEBHOOK_HOST"), Namespace: namespace,
		Resource: "pods", Operations: []registrationv1.OperationType{registrationv1.Create},
	}, func(pod *corev1.Pod) error {
		mutate(pod)
		return nil
	})
}
