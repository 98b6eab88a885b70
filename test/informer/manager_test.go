package informer_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/config"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/evenkeel-k8s/evenkeel/informer"
	"github.com/evenkeel-k8s/evenkeel/test/internal/apiserver"
	"github.com/evenkeel-k8s/evenkeel/test/internal/kube"
)

// TestManager runs the example's manager under least privilege, with a reconciler that notes each child it misses.
// A Deployment stands for the custom resource.
func TestManager(t *testing.T) {
	t.Parallel()
	s := newSandbox(t, apiserver.Config(t))
	owned := informer.MustLabel("manager", s.namespace)
	user := kube.User(t, s.config,
		rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"pods", "configmaps", "services"}, Verbs: []string{"list", "watch", "patch"}},
		rbacv1.PolicyRule{APIGroups: []string{"apps"}, Resources: []string{"deployments"}, Verbs: []string{"list", "watch"}})
	admin, err := client.New(s.config, client.Options{})
	must(t, err)
	admin = client.NewNamespacedClient(admin, s.namespace)

	template := newPod("child", "app=x,manager=the-user")
	parent := &appsv1.Deployment{ObjectMeta: objectMeta("parent", ""), Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: template.Labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: objectMeta("", "app=x,manager=the-user"), Spec: template.Spec},
	}}
	must(t, admin.Create(t.Context(), parent))
	children := map[string]client.Object{
		"pods":       template,
		"configmaps": &corev1.ConfigMap{ObjectMeta: objectMeta("child", "")},
		"services":   &corev1.Service{ObjectMeta: objectMeta("child", ""), Spec: corev1.ServiceSpec{ClusterIP: "None"}},
	}
	for _, child := range children {
		owned.Stamp(child)
		child.SetNamespace(s.namespace)
		must(t, ctrl.SetControllerReference(parent, child, scheme.Scheme))
		must(t, admin.Create(t.Context(), child))
	}
	s.createPod("foreign", "app=x")
	strip := func(patch string) {
		for resource := range children {
			s.relabel(resource, "child", patch)
		}
	}
	strip(`{"manager":null}`) // While the operator is down.

	mgr, keeper, err := newManager(user, ctrl.Options{
		Metrics:    metrics.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: new(true)},
	}, owned, appsv1.Resource("deployments"))
	must(t, err)
	var round atomic.Value // The value of the label "round" that all children had at the last reconcile.
	must(t, ctrl.NewControllerManagedBy(mgr).For(parent).Owns(&corev1.Pod{}).Owns(&corev1.ConfigMap{}).Owns(&corev1.Service{}).
		Complete(reconcile.Func(func(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
			if err := keeper.WaitForSweep(ctx); err != nil {
				return ctrl.Result{}, err
			}
			var rounds []string
			for resource, child := range children {
				child = child.DeepCopyObject().(client.Object)
				if err := mgr.GetClient().Get(ctx, client.ObjectKeyFromObject(child), child); err != nil && ctx.Err() == nil {
					t.Errorf("the reconciler would have replaced one of its %s: %v", resource, err)
				}
				rounds = append(rounds, child.GetLabels()["round"])
			}
			if len(slices.Compact(rounds)) == 1 && request.Namespace == s.namespace {
				round.Store(rounds[0])
			}
			return ctrl.Result{}, nil
		})))
	background(t, mgr.Start)
	kube.Eventually(t, "a reconcile", func() bool { return round.Load() == "" })
	strip(`{"manager":null,"round":"1"}`)
	kube.Eventually(t, "stripped labels to return", func() bool { return round.Load() == "1" })
	strip(`{"manager":"the-user","round":"2"}`)
	kube.Eventually(t, "overridden labels to return", func() bool { return round.Load() == "2" })

	var pods corev1.PodList
	if must(t, mgr.GetClient().List(t.Context(), &pods)); len(pods.Items) != 1 {
		t.Errorf("%d pods are cached, want only ours", len(pods.Items))
	}
}

func (s *sandbox) startCache(factory *informer.Factory, opts cache.Options) cache.Cache {
	httpClient, err := rest.HTTPClientFor(s.config)
	must(s.tb, err)
	mapper, err := apiutil.NewDynamicRESTMapper(s.config, httpClient)
	must(s.tb, err)
	opts.Mapper, opts.NewInformer = mapper, factory.NewInformerFunc(scheme.Scheme, mapper)
	c, err := cache.New(s.config, opts)
	must(s.tb, err)
	background(s.tb, c.Start)
	c.WaitForCacheSync(s.tb.Context())
	return c
}

func TestCacheHasTheUnionAndCompact(t *testing.T) {
	t.Parallel()
	for name, perNamespace := range map[string]bool{"the filter's namespaces": false, "DefaultNamespaces": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, other := newSandbox(t, apiserver.Config(t)), newSandbox(t, apiserver.Config(t))
			s.createPod("p", "a=1")
			other.createPod("elsewhere", "a=1")
			filters, opts := []informer.Filter{{Labels: selector("a=1")}, {Labels: selector("b=1")}}, cache.Options{}
			if perNamespace {
				opts.DefaultNamespaces = map[string]cache.Config{s.namespace: {}}
			} else {
				filters = s.within(filters...)
			}
			c := s.startCache(newFactory(t, informer.Options{Default: filters, Transform: informer.Compact(lean)}), opts)
			get := func(obj client.Object) cache.Informer {
				obj.GetObjectKind().SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Pod"))
				i, err := c.GetInformer(t.Context(), obj)
				must(t, err)
				return i
			}
			journals := []*eventLog{
				record[*corev1.Pod](t, get(&corev1.Pod{})),
				record[*unstructured.Unstructured](t, get(&unstructured.Unstructured{})),
				record[*metav1.PartialObjectMetadata](t, get(&metav1.PartialObjectMetadata{})),
			}
			expect := func(event string) {
				t.Helper()
				for _, j := range journals {
					j.expect(t, event)
				}
			}
			must(t, c.IndexField(t.Context(), &corev1.Pod{}, "b", func(obj client.Object) []string { return []string{obj.GetLabels()["b"]} }))
			expect("added p a=1")
			s.relabel("pods", "p", `{"a":null,"b":"1"}`)
			expect("updated p b=1")

			var pods corev1.PodList
			if must(t, c.List(t.Context(), &pods, client.MatchingFields{"b": "1"})); len(pods.Items) != 1 || pods.Items[0].ManagedFields != nil {
				t.Errorf("got %v, want one pod without managedFields", pods.Items)
			}
			s.relabel("pods", "p", `{"b":"2"}`)
			expect("left p b=2")
			if err := c.Get(t.Context(), client.ObjectKey{Namespace: s.namespace, Name: "p"}, &corev1.Pod{}); !apierrors.IsNotFound(err) {
				t.Errorf("got %v, want NotFound", err)
			}
		})
	}
}

func TestCacheWithAnIndexedLister(t *testing.T) {
	t.Parallel()
	s := newSandbox(t, apiserver.Config(t))
	run := s.createOwner("run")
	s.createPod("p", "", run)
	c, ctx := s.startCache(newFactory(t, informer.Options{Default: s.within(informer.Filter{})}), cache.Options{}), t.Context()

	shared, err := c.GetInformer(ctx, &corev1.Pod{})
	must(t, err)
	pods := informer.NewLister[*corev1.Pod](shared.(toolscache.SharedIndexInformer).GetIndexer(), corev1.Resource("pods"))
	if children, err := pods.OwnedBy(run.UID); len(children) != 1 {
		t.Errorf("got %d children: %v", len(children), err)
	}
}

func TestCacheMistakes(t *testing.T) {
	t.Parallel()
	s := newSandbox(t, apiserver.Config(t))
	s.createPod("p", "mistake=1")
	factory := newFactory(t, informer.Options{Resources: map[schema.GroupResource][]informer.Filter{
		podsResource.GroupResource(): s.within(informer.Filter{Labels: selector("a=1")}),
	}})
	c := s.startCache(factory, cache.Options{DefaultLabelSelector: selector("mistake=1")})
	for want, obj := range map[string]client.Object{
		"do controller-runtime's cache options set one too?": &corev1.Pod{},
		"informer of secrets: it has no filter":              &corev1.Secret{},
	} {
		_, err := c.GetInformer(t.Context(), obj, cache.BlockUntilSynced(false))
		must(t, err)
		wantError(t, factory.WaitForSync(t.Context()), want)
		must(t, c.RemoveInformer(t.Context(), obj))
		kube.Eventually(t, "the factory to forget the informer", func() bool { return factory.Check(nil) == nil })
	}
}
