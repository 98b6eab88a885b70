package informer_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	apiruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/randfill"

	"github.com/evenkeel-k8s/evenkeel/informer"
)

func inBothModes(t *testing.T, test func(t *testing.T, compact cache.TransformFunc, share bool)) {
	for name, share := range map[string]bool{"default": false, "Share": true} {
		t.Run(name, func(t *testing.T) { test(t, informer.Compact(informer.CompactOptions{Share: share}), share) })
	}
}

func through[T any](compact cache.TransformFunc, obj T) T {
	result, err := compact(obj)
	if err != nil {
		panic(err)
	}
	return result.(T)
}

// replica returns a freshly decoded pod of a workload.
func replica(workload, i int) *corev1.Pod {
	pod := &corev1.Pod{}
	if err := json.Unmarshal(fmt.Appendf(nil, `{
		"metadata": {"name": "p-%[1]d-%[2]d", "labels": {"app": "app-%[1]d"}, "annotations": {"note": "%[3]s-%[1]d"},
			"managedFields": [{"manager": "m", "fieldsV1": {"f:spec": {"f:containers-%[1]d": {}}}}]},
		"spec": {"terminationGracePeriodSeconds": 30,
			"volumes": [{"name": "v", "emptyDir": {"sizeLimit": "1024Mi"}}],
			"containers": [{"name": "main", "image": "registry.example/image-%[1]d", "args": ["a", "b", "c"],
				"resources": {"limits": {"cpu": "0.5"}}}]}}`, workload, i, strings.Repeat("long", 100)), pod); err != nil {
		panic(err)
	}
	return pod
}

// writable collects the addresses of the maps, slices and pointers that a caller can reach from v.
func writable(v reflect.Value, into map[unsafe.Pointer]string) map[unsafe.Pointer]string {
	switch v.Kind() {
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				writable(value, into)
			}
		}
	case reflect.Interface:
		writable(v.Elem(), into)
	case reflect.Pointer:
		if !v.IsNil() && v.Type().Elem().Size() > 0 {
			into[v.UnsafePointer()] = v.Type().String()
			writable(v.Elem(), into)
		}
	case reflect.Map, reflect.Slice:
		if v.IsNil() || v.Kind() == reflect.Slice && (v.Cap() == 0 || v.Type().Elem().Size() == 0) {
			break
		}
		into[v.UnsafePointer()] = v.Type().String()
		for _, element := range v.Seq2() {
			writable(element, into)
		}
	}
	return into
}

// common returns the types of the writable memory that two objects share.
func common(a, b any) (types []string) {
	ofA := writable(reflect.ValueOf(a), map[unsafe.Pointer]string{})
	for p, name := range writable(reflect.ValueOf(b), map[unsafe.Pointer]string{}) {
		if ofA[p] != "" {
			types = append(types, name)
		}
	}
	return types
}

// TestCompactOnEveryKind packs random objects of all built-in kinds, typed and unstructured. They are made of few
// distinct values, so that many of their parts are equal or nearly so.
func TestCompactOnEveryKind(t *testing.T) {
	kinds := slices.SortedFunc(maps.Keys(scheme.Scheme.AllKnownTypes()), func(a, b schema.GroupVersionKind) int { return strings.Compare(a.String(), b.String()) })
	inBothModes(t, func(t *testing.T, compact cache.TransformFunc, share bool) {
		filler := randfill.NewWithSeed(1).NilChance(0.3).NumElements(0, 2).MaxDepth(12).Funcs(
			func(s *string, c randfill.Continue) { *s = strings.Repeat("ab"[c.Intn(2):], c.Intn(3)) },
			func(n *int32, c randfill.Continue) { *n = c.Int31n(2) },
			func(n *int64, c randfill.Continue) { *n = c.Int63n(2) },
			func(q *resource.Quantity, c randfill.Continue) {
				*q = resource.MustParse([]string{"1", "1Gi", "500m"}[c.Intn(3)])
				_ = q.String()
			},
			func(f *metav1.FieldsV1, c randfill.Continue) {
				_ = f.UnmarshalJSON(fmt.Appendf(nil, `{"f:%d":{}}`, c.Intn(2)))
			},
			func(r *apiruntime.RawExtension, c randfill.Continue) { r.Raw = fmt.Appendf(nil, `{"n":%d}`, c.Intn(2)) },
		)
		var got, want []apiruntime.Object
		for _, kind := range kinds {
			for range 2 {
				typed, _ := scheme.Scheme.New(kind)
				if _, ok := typed.(metav1.Object); !ok {
					continue
				}
				filler.Fill(typed)
				for _, obj := range []apiruntime.Object{typed, toUnstructured(typed)} {
					a, b := through(compact, obj.DeepCopyObject()), through(compact, obj.DeepCopyObject())
					if shared := common(a, b); !share && len(shared) > 0 {
						t.Fatalf("two %s share %v", kind, shared)
					}
					if shared := common(a, b.DeepCopyObject()); len(shared) > 0 {
						t.Fatalf("a deep copy of a %s shares %v", kind, shared)
					}
					got, want = append(got, a, b), append(want, obj, obj)
				}
			}
		}
		runtime.GC()
		for i := range got {
			// Share makes quantities store their text, which only DeepEqual can see.
			if !reflect.DeepEqual(want[i], got[i]) && (!share || !cmp.Equal(want[i], got[i])) {
				t.Fatalf("a %T has changed (-want +got):\n%s", got[i], cmp.Diff(want[i], got[i]))
			}
		}
		if len(got) < 800 {
			t.Errorf("tried only %d objects", len(got))
		}
	})
}

func TestCompactShares(t *testing.T) {
	inBothModes(t, func(t *testing.T, compact cache.TransformFunc, share bool) {
		var pods []*corev1.Pod
		var objects []*unstructured.Unstructured
		for i := range 4 {
			pods, objects = append(pods, through(compact, replica(0, i))), append(objects, through(compact, toUnstructured(replica(0, i))))
		}
		runtime.GC()
		if later := through(compact, replica(0, 4)); unsafe.StringData(later.Annotations["note"]) != unsafe.StringData(pods[0].Annotations["note"]) {
			t.Error("sharing has not outlasted a collection")
		}
		a, b := pods[2], pods[3]
		if unsafe.StringData(a.Spec.Containers[0].Image) != unsafe.StringData(b.Spec.Containers[0].Image) {
			t.Error("the images are two strings")
		}
		for _, name := range []string{"[]v1.Container", "[]v1.ManagedFieldsEntry", "map[string]string"} {
			wantEqual(t, share, slices.Contains(common(a, b), name))
		}
		wantEqual(t, share, slices.Contains(common(objects[2], objects[3]), "map[string]interface {}"))
		wantEqual(t, 3, cap(b.Spec.Containers[0].Args))
	})
}

func TestCompactKeepsNearEqualsApart(t *testing.T) {
	values := func() []any {
		return []any{nil, "", "0", false, int64(0), 0.0, math.Copysign(0, -1), int64(1), 1.0, true, 1, json.Number("1"),
			[]any(nil), []any{}, []any{nil}, map[string]any(nil), map[string]any{}, map[string]any{"": nil}, []string{"a"}}
	}
	inBothModes(t, func(t *testing.T, compact cache.TransformFunc, _ bool) {
		var alive []any
		for range 3 {
			for _, value := range values() {
				obj := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"v": value}}}
				want := fmt.Sprintf("%T %#v", value, value)
				got := through(compact, obj).Object["spec"].(map[string]any)["v"]
				wantEqual(t, want, fmt.Sprintf("%T %#v", got, got))
				alive = append(alive, obj)
			}
		}
		runtime.KeepAlive(alive)
	})
}

var staticPod = corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "static"}}

func TestCompactPassesOtherValuesThrough(t *testing.T) {
	compact, pod := informer.Compact(informer.CompactOptions{Share: true, DropManagedFields: true}), replica(0, 0)
	for _, value := range []any{nil, "text", (*corev1.Pod)(nil), &unstructured.Unstructured{}, &staticPod, cache.DeletedFinalStateUnknown{Key: "k", Obj: pod}} {
		if got, err := compact(value); got != value || err != nil {
			t.Errorf("got %v, %v for %v", got, err, value)
		}
	}
	wantEqual(t, replica(0, 0), pod)
}

func TestCompactStopsAtGreatDepth(t *testing.T) {
	nested := func() *unstructured.Unstructured {
		content := map[string]any{"leaf": "value"}
		for range 5000 {
			content = map[string]any{"list": []any{content}}
		}
		return &unstructured.Unstructured{Object: content}
	}
	inBothModes(t, func(t *testing.T, compact cache.TransformFunc, _ bool) {
		if a, b := through(compact, nested()), through(compact, nested()); !reflect.DeepEqual(a, nested()) || !reflect.DeepEqual(b, a) {
			t.Error("the object has changed")
		}
	})
}

func TestDropManagedFields(t *testing.T) {
	compact, want := informer.Compact(informer.CompactOptions{DropManagedFields: true}), replica(0, 0)
	want.ManagedFields = nil
	wantEqual(t, want, through(compact, replica(0, 0)))
	wantEqual(t, toUnstructured(want), through(compact, toUnstructured(replica(0, 0))))
	wantEqual(t, want.ObjectMeta, through(compact, &metav1.PartialObjectMetadata{ObjectMeta: replica(0, 0).ObjectMeta}).ObjectMeta)
}

// TestCompactedObjectsAreOnlyRead needs the race detector.
func TestCompactedObjectsAreOnlyRead(t *testing.T) {
	inBothModes(t, func(t *testing.T, compact cache.TransformFunc, _ bool) {
		var workers sync.WaitGroup
		for i := range 8 {
			pod := replica(0, i)
			pod.Spec.Volumes[0].EmptyDir.SizeLimit = resource.NewQuantity(1<<30, resource.BinarySI) // It has yet to store its text.
			pod, obj := through(compact, pod), through(compact, toUnstructured(replica(0, i)))
			workers.Go(func() {
				wantEqual(t, "1Gi", pod.Spec.Volumes[0].EmptyDir.SizeLimit.String())
				wantEqual(t, "500m", pod.Spec.Containers[0].Resources.Limits.Cpu().String())
				if _, err := pod.Marshal(); err != nil {
					t.Error(err)
				}
				private := pod.DeepCopy()
				private.Labels["app"], private.Spec.Containers[0].Args[0] = "other", "other"
				obj.DeepCopy().SetName("other")
			})
			workers.Go(func() {
				through(compact, obj) // Again, while it is being read.
				through(compact, replica(0, 100+i))
			})
		}
		workers.Wait()
	})
}

func TestCompactAgainAllocatesNothing(t *testing.T) {
	inBothModes(t, func(t *testing.T, compact cache.TransformFunc, _ bool) {
		pod := through(compact, replica(0, 0))
		wantEqual(t, 0.0, testing.AllocsPerRun(10, func() { through(compact, pod) }))
	})
}

func TestCompactTablesShrinkWhenObjectsGo(t *testing.T) {
	heap := func() int {
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	inBothModes(t, func(t *testing.T, compact cache.TransformFunc, _ bool) {
		survivor := through(compact, replica(-1, 0))
		heap()
		before := heap()
		var pods []*corev1.Pod
		for i := range 6000 {
			pods = append(pods, through(compact, replica(i/3, i)))
		}
		runtime.KeepAlive(pods)
		const slack = 32 << 10 // The full tables take ten times that.
		for deadline := time.Now().Add(time.Minute); heap() > before+slack; {
			if time.Now().After(deadline) {
				t.Fatalf("%d bytes are still in use", heap()-before)
			}
		}
		runtime.KeepAlive(survivor)
		runtime.KeepAlive(compact)
	})
}
