package informer_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"pgregory.net/rapid"

	"github.com/evenkeel-k8s/evenkeel/informer"
)

func newIndexer() cache.Indexer {
	return cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{})
}

func keysOf[T informer.Object](objects []T, err error) []string {
	keys := []string{}
	if err != nil {
		keys = append(keys, err.Error())
	}
	for _, obj := range objects {
		keys = append(keys, cache.MetaObjectToName(obj).String())
	}
	slices.Sort(keys)
	return keys
}

func TestListerAgreesWithAScan(t *testing.T) {
	requirement := rapid.SampledFrom([]string{"a=0", "a==1", "a=", "a!=0", "a", "!a", "b=0", "b in (0,1)", "b in (0,2)", "b notin (1)", "c=2", "c>0", "d=0"})
	rapid.Check(t, func(t *rapid.T) {
		typed, untyped := newIndexer(), newIndexer()
		pods, objects := informer.NewLister[*corev1.Pod](typed, podsResource), informer.NewLister[*unstructured.Unstructured](untyped, podsResource)
		scan := func(keep func(*corev1.Pod) bool) []string {
			var kept []*corev1.Pod
			for _, item := range typed.List() {
				if pod := item.(*corev1.Pod); keep(pod) {
					kept = append(kept, pod)
				}
			}
			return keysOf(kept, nil)
		}
		t.Repeat(map[string]func(*rapid.T){
			"write": func(t *rapid.T) {
				pod := newPod(rapid.SampledFrom([]string{"x", "y"}).Draw(t, "namespace"), "", "")
				pod.Labels = rapid.MapOf(rapid.SampledFrom([]string{"a", "b", "c"}), rapid.SampledFrom([]string{"", "0", "1", "2"})).Draw(t, "labels")
				for _, uid := range rapid.SliceOfN(rapid.SampledFrom([]types.UID{"", "u", "v"}), 0, 3).Draw(t, "owners") {
					pod.OwnerReferences = append(pod.OwnerReferences, metav1.OwnerReference{UID: uid})
				}
				first, remove := rapid.IntRange(0, 100).Draw(t, "first"), rapid.IntRange(0, 4).Draw(t, "remove") == 0
				for i := range rapid.SampledFrom([]int{1, 5, 40}).Draw(t, "count") {
					pod := pod.DeepCopy()
					pod.Name = strconv.Itoa(first + i)
					if remove {
						_, _ = typed.Delete(pod), untyped.Delete(pod)
					} else {
						_, _ = typed.Update(pod), untyped.Update(toUnstructured(pod))
					}
				}
			},
			"list": func(t *rapid.T) {
				namespace := rapid.SampledFrom([]string{"", "x", "z"}).Draw(t, "namespace")
				s := selector(strings.Join(rapid.SliceOfN(requirement, 0, 3).Draw(t, "selector"), ","))
				want := scan(func(pod *corev1.Pod) bool {
					return (namespace == "" || namespace == pod.Namespace) && s.Matches(labels.Set(pod.Labels))
				})
				if a, b := keysOf(pods.List(namespace, s)), keysOf(objects.List(namespace, s)); !slices.Equal(a, want) || !slices.Equal(b, want) {
					t.Fatalf("got %v and %v, want %v", a, b, want)
				}
			},
			"owned": func(t *rapid.T) {
				uid := rapid.SampledFrom([]types.UID{"", "u", "w"}).Draw(t, "owner")
				want := scan(func(pod *corev1.Pod) bool {
					return uid != "" && slices.ContainsFunc(pod.OwnerReferences, func(r metav1.OwnerReference) bool { return r.UID == uid })
				})
				if a, b := keysOf(pods.OwnedBy(uid)), keysOf(objects.OwnedBy(uid)); !slices.Equal(a, want) || !slices.Equal(b, want) {
					t.Fatalf("got %v and %v, want %v", a, b, want)
				}
			},
		})
	})
}

// countingIndexer counts the objects that it hands out.
type countingIndexer struct {
	cache.Indexer
	count int
}

func (c *countingIndexer) List() []any {
	c.count += len(c.ListKeys())
	return c.Indexer.List()
}

func (c *countingIndexer) ByIndex(name, value string) ([]any, error) {
	items, err := c.Indexer.ByIndex(name, value)
	c.count += len(items)
	return items, err
}

func TestListerLearnsWhichLabelIsRare(t *testing.T) {
	indexer := &countingIndexer{Indexer: newIndexer()}
	for i := range 1000 {
		must(t, indexer.Add(newPod("x", strconv.Itoa(i), fmt.Sprintf("chart=web,release=r%d,tier=front", i/10))))
	}
	pods := informer.NewLister[*corev1.Pod](indexer, podsResource)
	for i := range 5 {
		indexer.count = 0
		found, err := pods.List("x", selector(fmt.Sprintf("chart=web,release=r%d,tier=front", i)))
		if err != nil || len(found) != 10 || i > 0 && indexer.count != 10 {
			t.Errorf("list %d looked at %d pods to find %d: %v", i, indexer.count, len(found), err)
		}
	}
}

func TestListerBoundsItsIndexes(t *testing.T) {
	indexer := newIndexer()
	pods := informer.NewLister[*corev1.Pod](indexer, podsResource)
	for i := range 200 {
		name := strconv.Itoa(i)
		must(t, indexer.Add(newPod("x", name, "k"+name+"=1")))
		wantEqual(t, []string{"x/" + name}, keysOf(pods.List("", selector("k"+name+"=1"))))
	}
	wantEqual(t, 64, len(indexer.GetIndexers()))
}

func TestListerEdges(t *testing.T) {
	indexer := newIndexer()
	must(t, indexer.Add(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n"}}))
	nodes := informer.NewLister[*corev1.Node](indexer, corev1.Resource("nodes"))
	_, err := nodes.Get("", "n")
	must(t, err)
	if _, err := nodes.Get("", "other"); !apierrors.IsNotFound(err) {
		t.Errorf("got %v, want NotFound", err)
	}
	wantEqual(t, []string{"n"}, keysOf(nodes.List("", nil)))
	wantEqual(t, []string{}, keysOf(nodes.List("", labels.Nothing())))
	_, err = informer.NewLister[*corev1.Pod](indexer, podsResource).List("", nil)
	wantError(t, err, "holds a *v1.Node, not a *v1.Pod")
}

func TestListerSeesAnObjectThatMovesBetweenItsValues(t *testing.T) {
	indexer := newIndexer()
	pods := informer.NewLister[*corev1.Pod](indexer, podsResource)
	must(t, indexer.Add(newPod("x", "p", "a=0")))
	var readers sync.WaitGroup
	for range 3 {
		readers.Go(func() {
			for range 500 {
				wantEqual(t, []string{"x/p"}, keysOf(pods.List("x", selector("a in (0,1)"))))
			}
		})
	}
	for i := range 5000 {
		must(t, indexer.Update(newPod("x", "p", "a="+strconv.Itoa(i%2))))
	}
	readers.Wait()
}
