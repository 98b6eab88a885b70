package kube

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
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
)

// Webhook says which requests a mutating webhook gets.
type Webhook struct {
	Host       string // an address of this machine that the API server can reach
	Namespace  string
	Resource   string // in any group
	Operations []registrationv1.OperationType
}

// Mutate registers a real mutating webhook that passes each object to mutate, until the test ends. An error denies the
// request. It returns once the API server is calling it. Mutate may be called concurrently.
func Mutate[T any](tb testing.TB, admin *rest.Config, w Webhook, mutate func(*T) error) {
	tb.Helper()
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey(w.Host, nil, nil)
	if err != nil {
		tb.Fatal(err)
	}
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		tb.Fatal(err)
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(w.Host, "0"))
	if err != nil {
		tb.Fatal(err)
	}
	hook := &webhook[T]{mutate: mutate}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: hook}, TLS: &tls.Config{Certificates: []tls.Certificate{pair}}}
	server.StartTLS()
	tb.Cleanup(server.Close)

	client := kubernetes.NewForConfigOrDie(admin)
	registrations := client.AdmissionregistrationV1().MutatingWebhookConfigurations()
	url := "https://" + net.JoinHostPort(w.Host, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	on := func(resource string, operations ...registrationv1.OperationType) registrationv1.RuleWithOperations {
		return registrationv1.RuleWithOperations{
			Operations: operations,
			Rule:       registrationv1.Rule{APIGroups: []string{"*"}, APIVersions: []string{"*"}, Resources: []string{resource}},
		}
	}
	registration, err := registrations.Create(tb.Context(), &registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"},
		Webhooks: []registrationv1.MutatingWebhook{{
			Name:                    "mutate.evenkeel.example",
			ClientConfig:            registrationv1.WebhookClientConfig{URL: &url, CABundle: certPEM},
			NamespaceSelector:       &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: w.Namespace}},
			Rules:                   []registrationv1.RuleWithOperations{on(w.Resource, w.Operations...), on(probeResource, registrationv1.Create)},
			SideEffects:             new(registrationv1.SideEffectClassNone),
			AdmissionReviewVersions: []string{"v1"},
		}},
	}, metav1.CreateOptions{})
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = registrations.Delete(context.Background(), registration.Name, metav1.DeleteOptions{}) })

	probe := &corev1.LimitRange{ObjectMeta: metav1.ObjectMeta{Name: "probe"}}
	Eventually(tb, "the API server to call the webhook at "+url, func() bool {
		_, _ = client.CoreV1().LimitRanges(w.Namespace).Create(tb.Context(), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return hook.probed.Load()
	})
}

// probeResource is that of the dry run that shows the webhook to be in use.
const probeResource = "limitranges"

type webhook[T any] struct {
	mutate func(*T) error
	probed atomic.Bool
}

func (h *webhook[T]) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	response := &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
	if review.Request.Resource.Resource == probeResource {
		h.probed.Store(true)
	} else if patch, err := h.patch(review.Request.Object.Raw); err != nil {
		response.Allowed, response.Result = false, &metav1.Status{Message: err.Error()}
	} else {
		response.Patch, response.PatchType = patch, new(admissionv1.PatchTypeJSONPatch)
	}
	_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: response})
}

func (h *webhook[T]) patch(before []byte) ([]byte, error) {
	var object T
	if err := json.Unmarshal(before, &object); err != nil {
		return nil, err
	}
	if err := h.mutate(&object); err != nil {
		return nil, err
	}
	after, err := json.Marshal(&object)
	if err != nil {
		return nil, err
	}
	operations, err := jsonpatch.CreatePatch(before, after)
	if err != nil {
		return nil, err
	}
	return json.Marshal(operations)
}
