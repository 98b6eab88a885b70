package apply_test

import (
	"context"
	"fmt"
	goruntime "runtime"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/evenkeel-k8s/evenkeel/merge/apply"
	"github.com/evenkeel-k8s/evenkeel/test/internal/apiserver"
	"github.com/evenkeel-k8s/evenkeel/test/internal/kube"
)

// contender reconciles a parent's children in a namespace of its own, over a controller-runtime cache.
type contender struct {
	*world
	name   string
	client client.Client
	pass   func(c *contender, desired objects)
	cost   map[string]*cost // by phase
}

type cost struct {
	time                     time.Duration
	passes, requests, writes int
}

// children is a third each of Deployments, ConfigMaps and Secrets. A revision changes one field of each.
func children(n, revision int) objects {
	all := make(objects, n)
	for i := range all {
		name, value := fmt.Sprint("child-", i), fmt.Sprint("v", revision)
		all[i] = objects{deployment(name, "web:"+value), configMap(name, value), &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string][]byte{"password": []byte(value)},
		}}[i%3]
	}
	return all
}

func (c *contender) observed() objects {
	lists := []runtime.Object{&appsv1.DeploymentList{}, &corev1.ConfigMapList{}, &corev1.SecretList{}}
	for _, list := range lists {
		c.check(c.client.List(c.Context(), list.(client.ObjectList), client.UnsafeDisableDeepCopy))
	}
	return apply.Items(lists...)
}

func evenkeel(c *contender, desired objects) {
	must(c.applier.Sync(c.Context(), c.parent, c.observed(), desired))
}

// peer does each child in turn, as operators do, or several at once, as Sync does.
func peer(workers int, one func(*contender, apply.Object)) func(*contender, objects) {
	return func(c *contender, desired objects) {
		workqueue.ParallelizeUntil(c.Context(), workers, len(desired), func(i int) { one(c, desired[i]) })
	}
}

func serverSideApply(c *contender, desired apply.Object) {
	u := &unstructured.Unstructured{Object: must(runtime.DefaultUnstructuredConverter.ToUnstructured(c.ownedBy(c.parent, desired)))}
	u.SetGroupVersionKind(must(c.client.GroupVersionKindFor(desired)))
	c.check(c.client.Apply(c.Context(), client.ApplyConfigurationFromUnstructured(u), client.FieldOwner("peer"), client.ForceOwnership))
}

// createOrUpdate has the usual mutate function, which assigns the pod template whole.
func createOrUpdate(c *contender, desired apply.Object) {
	o := c.placed(desired)
	must(controllerutil.CreateOrUpdate(c.Context(), c.client, o, func() error {
		switch o := o.(type) {
		case *appsv1.Deployment:
			o.Spec.Template = *desired.(*appsv1.Deployment).Spec.Template.DeepCopy()
		case *corev1.ConfigMap:
			o.Data = desired.(*corev1.ConfigMap).Data
		case *corev1.Secret:
			o.Data = desired.(*corev1.Secret).Data
		}
		return controllerutil.SetControllerReference(c.parent, o, c.client.Scheme())
	}))
}

func newContender(b *testing.B, name string, pass func(*contender, objects)) *contender {
	c := &contender{world: newWorld(b, apply.Options{}), name: name, pass: pass, cost: map[string]*cost{"changed": {}, "unchanged": {}}}
	informers := must(cache.New(apiserver.Config(b), cache.Options{DefaultNamespaces: map[string]cache.Config{c.namespace: {}}}))
	ctx, stop := context.WithCancel(b.Context())
	b.Cleanup(stop)
	go func() { _ = informers.Start(ctx) }()
	informers.WaitForCacheSync(ctx)
	c.client = must(client.New(c.config, client.Options{Cache: &client.CacheOptions{Reader: informers}}))
	if strings.HasSuffix(name, "controller-runtime") {
		c.use(apply.ForControllerRuntime(c.client))
	}
	return c
}

// run times one pass, and waits for the cache to show it.
func (c *contender) run(phase string, n, revision int) {
	desired := children(n, revision)
	c.requests.Take()
	if n >= 1000 { // each pays for its own garbage; before a short pass, this would only empty pools and caches
		goruntime.GC()
	}
	start := time.Now()
	c.pass(c, desired)
	if total := c.cost[phase]; total != nil {
		total.time += time.Since(start)
		total.passes++
		for _, request := range c.requests.Take() {
			if total.requests++; !strings.HasPrefix(request, "GET") {
				total.writes++
			}
		}
	}
	kube.Eventually(c, "the cache", func() bool {
		current, value := 0, fmt.Sprint("v", revision)
		for _, o := range c.observed() {
			switch o := o.(type) {
			case *appsv1.Deployment:
				current += count(o.Spec.Template.Spec.Containers[0].Image == "web:"+value)
			case *corev1.ConfigMap:
				current += count(o.Data["key"] == value)
			case *corev1.Secret:
				current += count(string(o.Data["password"]) == value)
			}
		}
		return current == n
	})
}

func count(b bool) int {
	if b {
		return 1
	}
	return 0
}

// BenchmarkReconcile prints, for each contender, the cost of a pass in which every child changes and of one in which
// none does. Every write of the latter is needless. The contenders take turns.
func BenchmarkReconcile(b *testing.B) {
	for _, size := range []struct{ children, rounds int }{{10, 30}, {1000, 2}, {10000, 1}} {
		b.Run(fmt.Sprint(size.children), func(b *testing.B) {
			all := []*contender{
				newContender(b, "Sync", evenkeel),
				newContender(b, "server-side apply", peer(1, serverSideApply)),
				newContender(b, "CreateOrUpdate", peer(1, createOrUpdate)),
			}
			if size.children <= 1000 {
				all = append(all,
					newContender(b, "Sync, controller-runtime", evenkeel),
					newContender(b, "server-side apply, 8 at once", peer(8, serverSideApply)),
					newContender(b, "CreateOrUpdate, 8 at once", peer(8, createOrUpdate)))
			}
			for _, c := range all {
				c.run("create", size.children, 0)
			}
			for revision := range size.rounds * b.N {
				for _, c := range all {
					c.run("changed", size.children, revision+1)
					c.run("unchanged", size.children, revision+1)
				}
			}
			mean := func(c *contender, phase string) time.Duration {
				return c.cost[phase].time / time.Duration(c.cost[phase].passes)
			}
			for _, phase := range []string{"unchanged", "changed"} {
				for _, c := range all {
					total := c.cost[phase]
					fmt.Printf("%6d %-9s  %-30s %12v %7.2fx %6d requests %6d writes\n", size.children, phase, c.name, mean(c, phase).Round(time.Microsecond),
						float64(mean(c, phase))/float64(mean(all[0], phase)), total.requests/total.passes, total.writes/total.passes)
				}
			}
			b.ReportMetric(float64(mean(all[0], "unchanged")), "ns/op")
		})
	}
}
