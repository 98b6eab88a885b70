// Package operator builds examples/operator and runs it as a process, under its own manifests and service account.
package operator

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/go-logr/logr"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/evenkeel-k8s/evenkeel/test/internal/checkout"
	"github.com/evenkeel-k8s/evenkeel/test/internal/kube"
)

// A Site is a cluster with the operator's manifests, and a namespace for pools. Its client is an administrator's.
type Site struct {
	client.WithWatch
	Namespace string

	tb            testing.TB
	dir, auditLog string
}

// Install builds the operator and applies its CRD and RBAC to a cluster that has neither. The API server must write
// auditLog by the policy in test/node/audit.yaml.
func Install(tb testing.TB, admin *rest.Config, namespace, auditLog string) *Site {
	tb.Helper()
	log.SetLogger(logr.Discard())
	s := &Site{Namespace: namespace, tb: tb, dir: tb.TempDir(), auditLog: auditLog}
	checkout.Run(tb, exec.Command("go", "build", "-C", checkout.Path(tb, "examples/operator"), "-o", filepath.Join(s.dir, "operator")))
	var err error
	s.WithWatch, err = client.NewWithWatch(admin, client.Options{FieldValidation: metav1.FieldValidationStrict})
	s.Must(err)
	for _, object := range append(s.Manifests("crd/bases"), s.Manifests("rbac")...) {
		s.Must(s.Create(tb.Context(), object))
	}

	token := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(7 * 24 * 3600))}}
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "workerpool-system", Name: "workerpool-operator"}}
	s.Must(s.SubResource("token").Create(tb.Context(), account, token))
	s.Must(clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"test": {
			Server: admin.Host, CertificateAuthorityData: admin.CAData, InsecureSkipTLSVerify: admin.Insecure,
		}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"test": {Token: token.Status.Token}},
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test"}},
		CurrentContext: "test",
	}, filepath.Join(s.dir, "kubeconfig")))

	impersonated := rest.CopyConfig(admin)
	impersonated.Impersonate.UserName = "system:serviceaccount:" + account.Namespace + ":" + account.Name
	impersonated.Impersonate.Groups = []string{"system:authenticated"}
	operator, err := client.New(impersonated, client.Options{})
	s.Must(err)
	kube.Eventually(tb, "the CRD and the role to take effect", func() bool {
		return operator.List(tb.Context(), PoolList()) == nil && s.List(tb.Context(), PoolList()) == nil
	})
	return s
}

// Manifests returns the objects in a folder of the operator's config.
func (s *Site) Manifests(folder string) (objects []*unstructured.Unstructured) {
	s.tb.Helper()
	paths, err := filepath.Glob(checkout.Path(s.tb, "examples/operator/config/"+folder+"/*.yaml"))
	s.Must(err)
	for _, path := range paths {
		data, err := os.ReadFile(path)
		s.Must(err)
		for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(data)); ; {
			object := &unstructured.Unstructured{}
			if err := decoder.Decode(object); errors.Is(err, io.EOF) {
				break
			} else if s.Must(err); len(object.Object) > 0 {
				objects = append(objects, object)
			}
		}
	}
	return objects
}

// Meta names an object in the site's namespace.
func (s *Site) Meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: s.Namespace, Name: name}
}

// Must ends the test on an error.
func (s *Site) Must(err error) {
	s.tb.Helper()
	if err != nil {
		s.tb.Fatal(err)
	}
}
