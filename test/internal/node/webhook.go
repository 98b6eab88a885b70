package node

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"testing"

	"gomodules.xyz/jsonpatch/v2"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/cert"

	"github.com/evenkeel-k8s/evenkeel/test/internal/kube"
)

// Inject registers a real mutating webhook that passes each pod created in namespace to mutate, until the test ends.
// It returns once the API server is calling it. Mutate may be called concurrently.
func Inject(tb testing.TB, namespace string, mutate func(*corev1.Pod)) {
	tb.Helper()
	host := setting(tb, "EVENKEEL_WEBHOOK_HOST")
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey(host, nil, nil)
	if err != nil {
		tb.Fatal(err)
	}
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		tb.Fatal(err)
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	if err != nil {
		tb.Fatal(err)
	}
	hook := &webhook{mutate: mutate}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: hook}, TLS: &tls.Config{Certificates: []tls.Certificate{pair}}}
	server.StartTLS()
	tb.Cleanup(server.Close)

	client := kubernetes.NewForConfigOrDie(Config(tb))
	registrations := client.AdmissionregistrationV1().MutatingWebhookConfigurations()
	url := "https://" + net.JoinHostPort(host, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	registration, err := registrations.Create(tb.Context(), &registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"},
		Webhooks: []registrationv1.MutatingWebhook{{
			Name:              "inject.evenkeel.example",
			ClientConfig:      registrationv1.WebhookClientConfig{URL: &url, CABundle: certPEM},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create},
				Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
			}},
			SideEffects:             new(registrationv1.SideEffectClassNone),
			AdmissionReviewVersions: []string{"v1"},
		}},
	}, metav1.CreateOptions{})
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = registrations.Delete(context.Background(), registration.Name, metav1.DeleteOptions{}) })

	probe := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: probeName},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "probe", Image: Busybox(tb)}}},
	}
	kube.Eventually(tb, "the API server to call the webhook at "+url, func() bool {
		_, _ = client.CoreV1().Pods(namespace).Create(tb.Context(), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return hook.probed.Load()
	})
}

// probeName is the name of the dry-run pod that shows the webhook to be in use.
const probeName = "webhook-probe"

type webhook struct {
	mutate func(*corev1.Pod)
	probed atomic.Bool
}

func (h *webhook) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	var patch []byte
	err := json.NewDecoder(r.Body).Decode(&review)
	if err == nil {
		patch, err = h.patch(review.Request.Object.Raw)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: &admissionv1.AdmissionResponse{
		UID: review.Request.UID, Allowed: true, Patch: patch, PatchType: new(admissionv1.PatchTypeJSONPatch),
	}})
}

func (h *webhook) patch(before []byte) ([]byte, error) {
	var pod corev1.Pod
	if err := json.Unmarshal(before, &pod); err != nil {
		return nil, err
	}
	if pod.Name == probeName {
		h.probed.Store(true)
	} else {
		h.mutate(&pod)
	}
	after, err := json.Marshal(&pod)
	if err != nil {
		return nil, err
	}
	operations, err := jsonpatch.CreatePatch(before, after)
	if err != nil {
		return nil, err
	}
	return json.Marshal(operations)
}
