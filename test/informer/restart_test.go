package informer_test

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/evenkeel-k8s/evenkeel/informer"
	"github.com/evenkeel-k8s/evenkeel/test/internal/apiserver"
	"github.com/evenkeel-k8s/evenkeel/test/internal/kube"
)

// TestRestartAndExpiry restarts the server, and keeps the informers away from it while pods change. A second restart
// then empties the watch cache, so that the versions from which they resume have expired.
func TestRestartAndExpiry(t *testing.T) {
	t.Parallel()
	env := apiserver.Start(t, func(env *envtest.Environment) {
		env.ControlPlane.GetAPIServer().CertDir = t.TempDir() // Or each start would make new certificates.
	})
	server, s := env.ControlPlane.GetAPIServer(), newSandbox(t, env.Config)
	var cutOff atomic.Bool
	config := rest.CopyConfig(env.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return kube.RoundTripper(func(r *http.Request) (*http.Response, error) {
			if cutOff.Load() {
				return nil, syscall.ECONNREFUSED
			}
			return next.RoundTrip(r)
		})
	})
	start := func() {
		must(t, server.Start())
		kube.Eventually(t, "the server to serve", func() bool {
			return s.client.CoreV1().RESTClient().Get().AbsPath("/readyz").Do(t.Context()).Error() == nil
		})
	}

	run := s.createOwner("run")
	for _, name := range []string{"stays", "moves", "leaves", "goes", "reborn"} {
		s.createPod(name, "a=1")
	}
	s.createPod("stripped", "own=1", run)
	c := s.startUpgraded(config, owned.Filters(selector("a=1"), selector("b=1")), 0)
	must(t, c.keeper.WaitForSweep(t.Context()))
	c.events.expect(t, "added stays a=1", "added moves a=1", "added leaves a=1", "added goes a=1", "added reborn a=1", "added stripped own=1")
	stays, err := c.pods.Get(s.namespace, "stays")
	must(t, err)

	must(t, server.Stop())
	kube.Eventually(t, "Check to fail", func() bool {
		err := c.factory.Check(nil)
		return err != nil && strings.Contains(err.Error(), "server unreachable")
	})
	late := newFactory(t, informer.Options{Default: informer.Everything()})
	podsOf(t, late, env.Config)
	background(t, late.Run)
	wantError(t, late.WaitForSync(t.Context()), "cannot watch pods: server unreachable")

	cutOff.Store(true)
	start()
	s.relabel("pods", "moves", `{"a":null,"b":"1"}`)
	s.relabel("pods", "leaves", `{"a":"2"}`)
	s.relabel("pods", "stripped", `{"own":null}`)
	s.deletePod("goes")
	s.deletePod("reborn")
	s.createPod("reborn", "b=1")
	s.createPod("new", "a=1,b=1")
	s.createPod("brief", "own=1", run)
	s.relabel("pods", "brief", `{"own":null}`)
	must(t, server.Stop())
	start()
	kube.Eventually(t, "the informer's version to have expired", func() bool {
		w, err := s.client.CoreV1().Pods(s.namespace).Watch(t.Context(), metav1.ListOptions{ResourceVersion: c.pods.LastSyncResourceVersion()})
		if err != nil {
			return false
		}
		defer w.Stop()
		return apierrors.IsResourceExpired(apierrors.FromObject((<-w.ResultChan()).Object))
	})

	cutOff.Store(false)
	c.events.expect(t, "updated moves b=1", "left leaves a=2", "deleted goes a=1", "deleted reborn a=1", "added reborn b=1",
		"added new a=1,b=1", "updated stripped own=1", "added brief own=1")
	kube.Eventually(t, "both factories to be healthy", func() bool { return c.factory.Check(nil) == nil && late.WaitForSync(t.Context()) == nil })
	if all, _ := c.pods.List("", nil); !slices.Contains(all, stays) {
		t.Error("an unchanged pod was replaced")
	}
}
