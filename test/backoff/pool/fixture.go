package pool

import (
	_ "embed" // For the CustomResourceDefinition.
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-k8s/evenkeel/backoff"
	"github.com/evenkeel-k8s/evenkeel/test/internal/kube"
)

//go:embed backoff.example.test_pools.yaml
var definition []byte

// Definition returns the CustomResourceDefinition that controller-gen made.
func Definition() *apiextensionsv1.CustomResourceDefinition {
	crd := &apiextensionsv1.CustomResourceDefinition{}
	utilruntime.Must(yaml.UnmarshalStrict(definition, crd))
	return crd
}

func newScheme() *runtime.Scheme {
	s := runtime.NewScheme()
	utilruntime.Must(scheme.AddToScheme(s))
	s.AddKnownTypes(Kind.GroupVersion(), &Pool{})
	s.AddKnownTypeWithName(Kind.GroupVersion().WithKind("PoolList"), &List{})
	metav1.AddToGroupVersion(s, Kind.GroupVersion())
	return s
}

var installing sync.Mutex // Parallel tests would race to create the definition.

// Install adds crd to the cluster, and waits until it is served.
func Install(tb testing.TB, admin *rest.Config, crd *apiextensionsv1.CustomResourceDefinition) {
	tb.Helper()
	installing.Lock()
	defer installing.Unlock()
	log.SetLogger(logr.Discard())
	_, err := envtest.InstallCRDs(admin, envtest.CRDInstallOptions{
		CRDs: []*apiextensionsv1.CustomResourceDefinition{crd}, MaxTime: 2 * time.Minute,
	})
	if err != nil {
		tb.Fatal(err)
	}
}

// A Fixture is one pool, alone in its namespace, and an administrator's client with no cache.
type Fixture struct {
	client.WithWatch
	Namespace string

	tb    testing.TB
	admin *rest.Config
}

// New creates a pool. No controller runs yet.
func New(tb testing.TB, admin *rest.Config, namespace string, replicas int32, spec corev1.PodSpec) *Fixture {
	tb.Helper()
	Install(tb, admin, Definition())
	f := &Fixture{Namespace: namespace, tb: tb, admin: admin}
	var err error
	f.WithWatch, err = client.NewWithWatch(admin, client.Options{Scheme: newScheme()})
	f.Must(err)
	f.Must(f.Create(tb.Context(), &Pool{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "pool"},
		Spec:       Spec{Replicas: replicas, Template: corev1.PodTemplateSpec{Spec: spec}},
	}))
	return f
}

// Must ends the test on an error.
func (f *Fixture) Must(err error) {
	f.tb.Helper()
	if err != nil {
		f.tb.Fatal(err)
	}
}

// Start runs the controller until the test ends, with just the rights that the documentation lists.
func (f *Fixture) Start() {
	f.tb.Helper()
	user := kube.User(f.tb, f.admin,
		rbacv1.PolicyRule{APIGroups: []string{Kind.Group}, Resources: []string{"pools"}, Verbs: []string{"list", "watch"}},
		rbacv1.PolicyRule{APIGroups: []string{Kind.Group}, Resources: []string{"pools/status", "pools/finalizers"}, Verbs: []string{"update"}},
		rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"list", "watch", "create", "delete"}},
		rbacv1.PolicyRule{APIGroups: []string{eventsv1.GroupName}, Resources: []string{"events"}, Verbs: []string{"create", "patch"}},
	)
	var running sync.WaitGroup
	f.tb.Cleanup(running.Wait)
	running.Go(func() {
		if err := Run(f.tb.Context(), user, f.Namespace); err != nil {
			f.tb.Error(err)
		}
	})
}

// Pool returns the pool as the server has it.
func (f *Fixture) Pool() *Pool {
	f.tb.Helper()
	pool := &Pool{}
	f.Must(f.Get(f.tb.Context(), client.ObjectKey{Namespace: f.Namespace, Name: "pool"}, pool))
	return pool
}

// Edit changes the pool's spec.
func (f *Fixture) Edit(edit func(*Spec)) {
	f.tb.Helper()
	tries := retry.DefaultRetry
	tries.Steps = 100
	f.Must(retry.RetryOnConflict(tries, func() error {
		pool := f.Pool()
		edit(&pool.Spec)
		return f.Update(f.tb.Context(), pool)
	}))
}

// Condition returns the throttle's condition, or a zero one.
func (f *Fixture) Condition() metav1.Condition {
	f.tb.Helper()
	if c := meta.FindStatusCondition(f.Pool().Status.Conditions, backoff.ConditionThrottled); c != nil {
		return *c
	}
	return metav1.Condition{}
}

// Pods returns the namespace's pods.
func (f *Fixture) Pods() []*corev1.Pod {
	f.tb.Helper()
	var pods corev1.PodList
	f.Must(f.List(f.tb.Context(), &pods, client.InNamespace(f.Namespace)))
	return backoff.Items(&pods)
}

// AwaitEvent waits for an event on the pool with this reason, and returns it.
func (f *Fixture) AwaitEvent(reason string) eventsv1.Event {
	f.tb.Helper()
	var events eventsv1.EventList
	i := -1
	kube.Eventually(f.tb, "the event "+reason, func() bool {
		f.Must(f.List(f.tb.Context(), &events, client.InNamespace(f.Namespace)))
		i = slices.IndexFunc(events.Items, func(e eventsv1.Event) bool { return e.Regarding.Kind == Kind.Kind && e.Reason == reason })
		return i >= 0
	})
	return events.Items[i]
}
