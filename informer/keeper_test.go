package informer_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/metadata"

	"github.com/evenkeel-k8s/evenkeel/informer"
)

var (
	owned    = informer.MustLabel("own", "1")
	keptPods = []schema.GroupVersionResource{podsResource.WithVersion("v1")}
)

// namedOurs is a test of ownership that needs no owner.
func namedOurs(_ context.Context, obj metav1.Object) (bool, error) {
	return strings.HasPrefix(obj.GetName(), "our"), nil
}

// metadataClient is the part of a metadata client that a keeper may use.
type metadataClient struct {
	metadata.ResourceInterface
	pods podClient
}

func (c metadataClient) Resource(schema.GroupVersionResource) metadata.Getter { return c }

func (c metadataClient) Namespace(namespace string) metadata.ResourceInterface {
	c.pods.namespace = namespace
	return c
}

func (c metadataClient) List(ctx context.Context, opts metav1.ListOptions) (*metav1.PartialObjectMetadataList, error) {
	pods, err := c.pods.List(ctx, opts)
	if err != nil {
		return nil, err
	}
	list := &metav1.PartialObjectMetadataList{ListMeta: pods.ListMeta}
	for _, pod := range pods.Items {
		list.Items = append(list.Items, metav1.PartialObjectMetadata{ObjectMeta: pod.ObjectMeta})
	}
	return list, nil
}

func (c metadataClient) Patch(_ context.Context, name string, _ types.PatchType, data []byte, _ metav1.PatchOptions, _ ...string) (*metav1.PartialObjectMetadata, error) {
	var patch metav1.PartialObjectMetadata
	key, err := c.pods.namespace+"/"+name, json.Unmarshal(data, &patch)
	c.pods.do(func() {
		if _, refused := c.pods.begin("patch", metav1.ListOptions{}); refused != nil {
			err = refused
		} else if pod := c.pods.now[key]; pod == nil {
			err = apierrors.NewNotFound(podsResource, name)
		} else if pod.ResourceVersion != patch.ResourceVersion {
			err = apierrors.NewConflict(podsResource, name, errors.New("it has changed"))
		}
	})
	if err == nil {
		c.pods.edit(key, func(pod *corev1.Pod) { pod.Labels = labels.Merge(pod.Labels, patch.Labels) })
	}
	return &patch, err
}

func (s *server) newKeeper(t *testing.T, factory *informer.Factory, opts informer.KeeperOptions) *informer.Keeper {
	t.Helper()
	if opts.Resources = keptPods; opts.Ours == nil {
		opts.Ours = namedOurs
	}
	keeper, err := informer.NewKeeper(factory, metadataClient{pods: s.pods("")}, owned, opts)
	must(t, err)
	return keeper
}

func (s *server) refuse(refused string, err error) {
	s.do(func() {
		s.fail = func(verb, _ string, _ metav1.ListOptions) error {
			if verb == refused {
				return err
			}
			return nil
		}
	})
}

func (s *server) labelled() (n int) {
	s.do(func() {
		for _, pod := range s.now {
			if owned.Selector().Matches(labels.Set(pod.Labels)) {
				n++
			}
		}
	})
	return n
}

var errDenied = apierrors.NewForbidden(podsResource, "", errors.New("denied"))

// keep plays a story that begins with a swept cache of x/ours, and x/foreign outside it.
func keep(t *testing.T, name string, story func(*testing.T, scene, *informer.Keeper)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			s := scene{server: newServer()}
			s.label("x/ours", "app=1")
			s.label("x/foreign", "app=1")
			s.factory, s.cache, s.eventLog = s.start(t, owned.Filters())
			keeper := s.newKeeper(t, s.factory, informer.KeeperOptions{})
			background(t, keeper.Start)
			must(t, keeper.WaitForSweep(t.Context()))
			_, err := s.cache.Get("x", "ours")
			must(t, err)
			s.expect(t, "added ours app=1,own=1")
			s.takeLists()
			story(t, s, keeper)
		})
	})
}

func TestKeeper(t *testing.T) {
	keep(t, "a stripped or overridden label comes back as one update", func(t *testing.T, s scene, _ *informer.Keeper) {
		for _, set := range []string{"app=2", "app=2,own=mine"} {
			s.label("x/ours", set)
			s.expect(t, "updated ours app=2,own=1")
		}
	})
	keep(t, "a foreign object with the label may take it off", func(t *testing.T, s scene, _ *informer.Keeper) {
		s.label("x/foreign", "own=1")
		s.expect(t, "added foreign own=1")
		s.label("x/foreign", "app=1")
		s.expect(t, "left foreign app=1")
	})
	keep(t, "at rest it sweeps once an hour, and waiting costs nothing", func(t *testing.T, s scene, keeper *informer.Keeper) {
		must(t, keeper.WaitForMigration(t.Context()))
		s.label("x/ours-unseen", "")
		start := time.Now()
		if must(t, keeper.WaitForSweep(t.Context())); time.Since(start) > 0 {
			t.Error("WaitForSweep waited")
		}
		pass(59 * time.Minute)
		s.wantReads(t, 0)
		pass(time.Minute)
		s.expect(t, "added ours-unseen own=1")
		wantError(t, keeper.Start(t.Context()), "already been started")
	})
	keep(t, "what came and lost its label while the watch was broken is swept up", func(t *testing.T, s scene, _ *informer.Keeper) {
		s.stall("own=1", true)
		s.label("x/ours-brief", "own=1")
		s.label("x/ours-brief", "")
		s.expire("own=1")
		s.expect(t, "added ours-brief own=1")
	})
	keep(t, "an outage does not use up its patience", func(t *testing.T, s scene, _ *informer.Keeper) {
		s.do(func() {
			down := false
			s.fail = func(verb, _ string, _ metav1.ListOptions) error {
				if down = down || verb == "patch"; down {
					return syscall.ECONNREFUSED
				}
				return nil
			}
		})
		s.label("x/ours", "app=2")
		pass(4 * time.Minute)
		s.do(func() { s.fail = nil })
		s.expect(t, "updated ours app=2,own=1")
	})
	keep(t, "an object that cannot be patched leaves, and returns when it can", func(t *testing.T, s scene, keeper *informer.Keeper) {
		s.refuse("patch", errDenied)
		s.label("x/ours", "app=2")
		s.expect(t, "left ours app=2")
		must(t, keeper.WaitForSweep(t.Context()))
		s.do(func() { s.fail = nil })
		s.expect(t, "added ours app=2,own=1")
	})
}

func TestKeeperSweepsAfterALateInformer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, factory := newServer(), newFactory(t, owned.Filters())
		s.label("x/ours", "own=1")
		keeper := s.newKeeper(t, factory, informer.KeeperOptions{})
		background(t, factory.Run)
		background(t, keeper.Start)
		must(t, keeper.WaitForSweep(t.Context()))

		s.label("x/ours", "")
		pods, err := informer.For(factory, podsResource, s.pods)
		must(t, err)
		must(t, keeper.WaitForSweep(t.Context()))
		_, err = pods.Get("x", "ours")
		must(t, err)
	})
}

func TestKeeperPatchesOnlyTheVersionThatItJudged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, judged := newServer(), 0
		s.label("x/p", "parent=us")
		factory, _, events := s.start(t, owned.Filters())
		keeper := s.newKeeper(t, factory, informer.KeeperOptions{Ours: func(_ context.Context, obj metav1.Object) (bool, error) {
			if judged++; judged == 2 { // The first is the sweep's.
				s.label("x/p", "parent=them")
			}
			return obj.GetLabels()["parent"] == "us", nil
		}})
		background(t, keeper.Start)
		must(t, keeper.WaitForMigration(t.Context()))
		events.expect(t)
	})
}

func TestMigration(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const ours, foreign = 1200, 600
		s := newServer()
		for i := range ours {
			s.label(fmt.Sprintf("x/ours-%d", i), "old=1")
		}
		for i := range foreign {
			s.label(fmt.Sprintf("x/foreign-%d", i), "old=1")
		}
		s.label("x/ours-overridden", "old=user")
		factory, pods, events := s.start(t, owned.Filters(selector("old=1")))

		ctx, crash := context.WithTimeout(t.Context(), 10*time.Second)
		defer crash()
		first := s.newKeeper(t, factory, informer.KeeperOptions{PatchesPerSecond: 10})
		background(t, func(context.Context) error { return first.Start(ctx) })
		must(t, first.WaitForSweep(ctx))
		if _, err := pods.Get("x", "ours-overridden"); err != nil || s.labelled() > 2 {
			t.Fatalf("the pod that is out of sight must come first: %v, and %d are labelled", err, s.labelled())
		}
		wantError(t, first.WaitForMigration(ctx), "waiting for the migration of pods without own=1", "deadline exceeded")
		if n := s.labelled(); n < 95 || n > 101 {
			t.Fatalf("labelled %d pods in 10 s at 10 a second", n)
		}

		second := s.newKeeper(t, factory, informer.KeeperOptions{})
		background(t, second.Start)
		pass(5 * time.Second)
		s.expire("own=1")
		pass(3 * time.Second)
		if must(t, second.WaitForSweep(t.Context())); s.labelled() > ours/2 {
			t.Error("after a relist, WaitForSweep waited for the migration")
		}
		must(t, second.WaitForMigration(t.Context()))
		if writes := len(s.history) - 1 - (ours + 1 + foreign); writes != ours+1 || s.labelled() != ours+1 {
			t.Errorf("%d writes labelled %d pods, want %d", writes, s.labelled(), ours+1)
		}
		if slices.ContainsFunc(s.takeLists(), func(o metav1.ListOptions) bool { return o.LabelSelector == "own!=1" && o.Limit == 0 }) {
			t.Error("a sweep was not paged")
		}

		must(t, factory.Drop(selector("old=1")))
		pass(10 * time.Second)
		all := strings.Join(events.Take(), "\n")
		if strings.Count(all, "left foreign") != foreign || strings.Contains(all, "left ours") || strings.Contains(all, "deleted") {
			t.Error("the foreign pods must leave, and no others")
		}
		if n := len(pods.GetStore().List()); n != ours+1 {
			t.Errorf("%d pods are cached, want %d", n, ours+1)
		}
	})
}

func TestKeeperReportsWhatIsInTheWay(t *testing.T) {
	unsure := func(context.Context, metav1.Object) (bool, error) { return false, errors.New("no idea") }
	for _, c := range []struct {
		name, refused    string
		ours             func(context.Context, metav1.Object) (bool, error)
		sweep, migration string
	}{
		{name: "no patch", refused: "patch", migration: "1 of 1 objects could not be labelled, such as: labelling pods x/ours with own=1"},
		{name: "no list", refused: "list", sweep: "cannot list pods", migration: `cannot list pods with selector "own!=1": forbidden`},
		{name: "Ours fails", ours: unsure, sweep: "cannot tell whether pods x/ours is ours: no idea", migration: "no idea"},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newServer()
				s.label("x/ours", "")
				s.refuse(c.refused, errDenied)
				factory, _, _ := s.start(t, owned.Filters())
				keeper := s.newKeeper(t, factory, informer.KeeperOptions{Ours: c.ours, PatchesPerSecond: math.Inf(1)})
				background(t, keeper.Start)
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				if err := keeper.WaitForSweep(ctx); c.sweep == "" {
					must(t, err)
				} else if wantError(t, err, c.sweep); ctx.Err() != nil {
					t.Error("WaitForSweep waited for its deadline")
				}
				wantError(t, keeper.WaitForMigration(ctx), c.migration)
			})
		})
	}
}

func TestKeeperStaysInItsNamespaces(t *testing.T) {
	for name, c := range map[string]struct{ ofFilter, ofKeeper []string }{
		"those of the filter": {ofFilter: []string{"x"}},
		"its own":             {ofKeeper: []string{"x"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newServer()
				s.label("x/ours-inside", "")
				s.label("y/ours-outside", "")
				factory, _, events := s.start(t, []informer.Filter{{Labels: owned.Selector(), Namespaces: c.ofFilter}})
				background(t, s.newKeeper(t, factory, informer.KeeperOptions{Namespaces: c.ofKeeper}).Start)
				if events.expect(t, "added ours-inside own=1"); s.labelled() != 1 {
					t.Error("labelled a pod in another namespace")
				}
			})
		})
	}
}

func TestNewKeeperRefuses(t *testing.T) {
	factory, err := informer.NewFactory(informer.Options{Resources: map[schema.GroupResource][]informer.Filter{podsResource: owned.Filters()}})
	must(t, err)
	for want, spoil := range map[string]func(*informer.KeeperOptions){
		"needs Resources and Ours": func(o *informer.KeeperOptions) { o.Ours = nil },
		"PatchesPerSecond (NaN)":   func(o *informer.KeeperOptions) { o.PatchesPerSecond = math.NaN() },
		"SweepInterval (-1s)":      func(o *informer.KeeperOptions) { o.SweepInterval = -time.Second },
		`bad namespace "a/b"`:      func(o *informer.KeeperOptions) { o.Namespaces = []string{"a/b"} },
		"pods: it is listed twice": func(o *informer.KeeperOptions) { o.Resources = append(o.Resources, keptPods...) },
		"pods: it has no version":  func(o *informer.KeeperOptions) { o.Resources[0].Version = "" },
		`"Pod" is not a resource`:  func(o *informer.KeeperOptions) { o.Resources[0].Resource = "Pod" },
		"nodes: it has no filter":  func(o *informer.KeeperOptions) { o.Resources[0].Resource = "nodes" },
	} {
		opts := informer.KeeperOptions{Resources: slices.Clone(keptPods), Ours: namedOurs}
		spoil(&opts)
		_, err := informer.NewKeeper(factory, metadataClient{}, owned, opts)
		wantError(t, err, want)
	}
	_, err = informer.NewKeeper(factory, metadataClient{}, informer.Label{}, informer.KeeperOptions{})
	wantError(t, err, "needs a label")
	_, err = informer.NewKeeper(factory, nil, owned, informer.KeeperOptions{})
	wantError(t, err, "needs a factory and a client")
}

func TestControlledBy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clientset := fake.NewClientset(
			&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "x", Name: "parent", UID: "1"}},
			&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "x", Name: "no-uid"}},
			&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "parent", UID: "2"}},
		)
		factory, configMaps, nodes := newFactory(t, informer.Everything()), corev1.Resource("configmaps"), corev1.Resource("nodes")
		_, err := informer.For(factory, configMaps, clientset.CoreV1().ConfigMaps)
		must(t, err)
		_, err = informer.ForClusterScoped(factory, nodes, clientset.CoreV1().Nodes())
		must(t, err)
		background(t, factory.Run)

		child := func(namespace, apiVersion, name string, uid types.UID, controller bool) metav1.Object {
			return &metav1.ObjectMeta{Namespace: namespace, OwnerReferences: []metav1.OwnerReference{{APIVersion: apiVersion, Name: name, UID: uid, Controller: &controller}}}
		}
		for name, c := range map[string]struct {
			owners schema.GroupResource
			child  metav1.Object
			want   bool
		}{
			"its controller":              {configMaps, child("x", "v1", "parent", "1", true), true},
			"a cluster-scoped controller": {nodes, child("x", "v1", "parent", "2", true), true},
			"a mere owner":                {configMaps, child("x", "v1", "parent", "1", false), false},
			"a namesake":                  {configMaps, child("x", "v1", "parent", "0", true), false},
			"another namespace":           {configMaps, child("y", "v1", "parent", "1", true), false},
			"another group":               {configMaps, child("x", "apps/v1", "parent", "1", true), false},
			"empty UIDs":                  {configMaps, child("x", "v1", "no-uid", "", true), false},
			"no owner":                    {configMaps, &metav1.ObjectMeta{}, false},
		} {
			if got, err := factory.ControlledBy(c.owners)(t.Context(), c.child); got != c.want || err != nil {
				t.Errorf("%s: got %v, %v", name, got, err)
			}
		}
		_, err = factory.ControlledBy(corev1.Resource("secrets"))(t.Context(), child("x", "v1", "parent", "1", true))
		wantError(t, err, "no synced informer of secrets")
	})
}
