package informer_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/evenkeel-k8s/evenkeel/informer"
	"github.com/evenkeel-k8s/evenkeel/test/internal/apiserver"
	"github.com/evenkeel-k8s/evenkeel/test/internal/kube"
)

const managedBy = "app.kubernetes.io/managed-by"

var owned = informer.MustLabel("own", "1")

// upgraded is a controller of pods that has just got its own label. ConfigMaps stand for its TaskRuns.
type upgraded struct {
	factory *informer.Factory
	pods    *informer.Informer[*corev1.Pod]
	keeper  *informer.Keeper
	events  *eventLog
	stop    func()
}

func (s *sandbox) startUpgraded(config *rest.Config, filters []informer.Filter, patchesPerSecond float64) upgraded {
	tb := s.tb
	factory := newFactory(tb, informer.Options{Resources: map[schema.GroupResource][]informer.Filter{
		podsResource.GroupResource():       s.within(filters...),
		configMapsResource.GroupResource(): s.within(informer.Filter{}),
	}})
	_, err := informer.For(factory, configMapsResource.GroupResource(), kubernetes.NewForConfigOrDie(config).CoreV1().ConfigMaps)
	must(tb, err)
	keeper, err := informer.NewKeeper(factory, metadata.NewForConfigOrDie(config), owned, informer.KeeperOptions{
		Resources:        []schema.GroupVersionResource{podsResource},
		Ours:             factory.ControlledBy(configMapsResource.GroupResource()),
		PatchesPerSecond: patchesPerSecond,
	})
	must(tb, err)
	pods := podsOf(tb, factory, config)
	events := record[*corev1.Pod](tb, pods)
	stopFactory, stopKeeper := background(tb, factory.Run), background(tb, keeper.Start)
	return upgraded{factory, pods, keeper, events, func() { stopKeeper(); stopFactory() }}
}

func (s *sandbox) versions(selector string) map[string]string {
	list, err := s.client.CoreV1().Pods(s.namespace).List(s.tb.Context(), metav1.ListOptions{LabelSelector: selector})
	must(s.tb, err)
	versions := map[string]string{}
	for _, pod := range list.Items {
		versions[pod.Name] = pod.ResourceVersion
	}
	return versions
}

func TestTektonUpgrade(t *testing.T) {
	t.Parallel()
	s := newSandbox(t, apiserver.Config(t))
	config, requests := kube.Record(kube.User(t, s.config, allow("pods", "list", "watch", "patch"), allow("configmaps", "list", "watch")))
	run, older := s.createOwner("run"), managedBy+"=tekton-pipelines"
	ours := []string{"overridden"}
	s.createPod("overridden", managedBy+"=helm", run)
	for i := range 20 {
		ours = append(ours, fmt.Sprintf("step-%02d", i))
		s.createPod(ours[i+1], older, run)
	}
	stale := run
	stale.UID = "0a0a0a0a-0a0a-0a0a-0a0a-0a0a0a0a0a0a"
	s.createPod("foreign-lookalike", older+",foreign=1")
	s.createPod("foreign-of-a-namesake", older+",foreign=1", stale)
	s.createPod("foreign-plain", "foreign=1")
	foreign := s.versions("foreign")

	start := func(patchesPerSecond float64) upgraded {
		c := s.startUpgraded(config, owned.Filters(selector(older)), patchesPerSecond)
		must(t, c.keeper.WaitForSweep(t.Context()))
		if children, err := c.pods.OwnedBy(run.UID); len(children) != len(ours) {
			t.Fatalf("%d of %d running pods are in sight: %v", len(children), len(ours), err)
		}
		return c
	}
	first := start(1)
	kube.Eventually(t, "the migration to begin", func() bool { return len(s.versions(owned.String())) >= 3 })
	if first.stop(); len(s.versions(owned.String())) == len(ours) {
		t.Fatal("the crash came too late to test anything")
	}

	second := start(0)
	for _, name := range ours[10:] { // The user overrides the old label, whether or not the pod has the new one yet.
		s.relabel("pods", name, `{"`+managedBy+`":"argocd"}`)
	}
	must(t, second.keeper.WaitForMigration(t.Context()))
	must(t, second.factory.Drop(selector(older)))
	kube.Eventually(t, "only our pods to be cached, and current", func() bool {
		current, _ := second.pods.List("", selector(managedBy+"=argocd,"+owned.String()))
		return names(second.pods.GetStore()) == strings.Join(ours, " ") && len(current) == len(ours[10:]) && len(second.events.Matching("left foreign")) == 2
	})
	for _, c := range []upgraded{first, second} {
		if lost := slices.Concat(c.events.Matching("left step"), c.events.Matching("left overridden"), c.events.Matching("deleted")); len(lost) > 0 {
			t.Errorf("lost sight of running pods: %q", lost)
		}
	}
	if now := s.versions("foreign"); fmt.Sprint(now) != fmt.Sprint(foreign) {
		t.Errorf("foreign pods have changed from %v to %v", foreign, now)
	}
	for _, request := range requests.Take() {
		if strings.Contains(request, "own%21%3D1") && !strings.Contains(request, "limit=500") {
			t.Errorf("a sweep was not paged: %s", request)
		}
	}

	// The next release has only the new label. A pod loses it in between.
	second.stop()
	s.relabel("pods", "step-00", `{"own":null}`)
	third := s.startUpgraded(config, owned.Filters(), 0)
	must(t, third.keeper.WaitForSweep(t.Context()))
	if got := names(third.pods.GetStore()); got != strings.Join(ours, " ") {
		t.Errorf("the next release caches %s", got)
	}
}

func TestKeeperWithoutPatch(t *testing.T) {
	t.Parallel()
	s := newSandbox(t, apiserver.Config(t))
	s.createPod("p", "", s.createOwner("run"))
	c := s.startUpgraded(kube.User(t, s.config, allow("pods", "list", "watch"), allow("configmaps", "list", "watch")), owned.Filters(), 0)
	must(t, c.keeper.WaitForSweep(t.Context()))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	wantError(t, c.keeper.WaitForMigration(ctx), "1 of 1 objects could not be labelled", `cannot patch resource "pods"`)
}
