package merge_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/evenkeel-k8s/evenkeel/merge"
)

// TestCases holds the cases of the unit tests to the server: it accepts each merge, and stores what the case wants.
func TestCases(t *testing.T) {
	var cases []struct {
		ID          string  `json:"id"`
		Observed    content `json:"observed"`
		LastApplied content `json:"lastApplied"`
		Desired     content `json:"desired"`
		Want        content `json:"want"`
		WantChanged bool    `json:"wantChanged"`
	}
	check(utiljson.Unmarshal(must(os.ReadFile("../../merge/testdata/cases.json")), &cases))
	s, m := newSite(t), newMerger(merge.Options{})
	s.define("Runner", "Route", "Workload")
	// here returns an object of a case without what another server gave it.
	here := func(c content) *unstructured.Unstructured {
		u := s.place(&unstructured.Unstructured{Object: c})
		u.Object = substance(u)
		if ip, _, _ := unstructured.NestedString(u.Object, "spec", "clusterIP"); strings.Contains(ip, ".") {
			delete(at(u, "spec"), "clusterIP")
			delete(at(u, "spec"), "clusterIPs")
		}
		return u
	}
	for _, c := range cases {
		t.Run(c.ID, func(t *testing.T) {
			s := s.in(t)
			for _, w := range writers {
				observed := here(c.Observed)
				if c.LastApplied != nil {
					record := must(merge.Plan(m, nil, here(c.LastApplied))).Object().GetAnnotations()[annotation]
					check(unstructured.SetNestedField(observed.Object, record, "metadata", "annotations", annotation))
				}
				s.ok(s.Create(t.Context(), observed.DeepCopy()))
				want, err := s.replacement(here(c.Want))
				s.ok(err)
				if result := s.apply(m, w, s.place(&unstructured.Unstructured{Object: c.Desired})); c.WantChanged != (len(result.Changes()) > 0) {
					t.Errorf("%+v: changes %v, want some: %v", w, result.Changes(), c.WantChanged)
				}
				if diff := cmp.Diff(substance(want), substance(s.stored(observed)), noise); diff != "" {
					t.Errorf("%+v (-want +got):\n%s", w, diff)
				}
				s.delete(observed)
			}
		})
	}
}

func TestStalePatchIsAConflict(t *testing.T) {
	s, m := newSite(t), newMerger(merge.Options{})
	desired := s.place(fixture("Deployment"))
	s.apply(m, writers[0], desired)
	at(desired, "spec")["replicas"] = int64(5)
	patch := s.plan(m, desired).Patch()
	s.change(desired, func(live *unstructured.Unstructured) { at(live, "spec")["paused"] = true })
	if err := s.Patch(t.Context(), desired, client.RawPatch(types.JSONPatchType, patch)); !apierrors.IsConflict(err) {
		t.Errorf("got %v", err)
	}
}

func TestTwoControllers(t *testing.T) {
	for _, w := range writers {
		s, app, mesh := newSite(t), newMerger(merge.Options{}), must(merge.New("example.test/mesh", merge.Options{}))
		ofApp := s.place(fixture("Deployment"))
		meshWith := func(pod content) *unstructured.Unstructured {
			return s.place(&unstructured.Unstructured{Object: content{
				"apiVersion": "apps/v1", "kind": "Deployment", "metadata": content{"name": "web"},
				"spec": content{"template": content{"spec": pod}},
			}})
		}
		ofMesh := meshWith(content{
			"serviceAccountName": "web",
			"containers": []any{
				content{"name": "mesh", "image": "registry.test/mesh:1"},
				content{"name": "app", "env": []any{content{"name": "HTTP_PROXY", "value": "localhost:15001"}}},
			},
		})
		s.apply(app, w, ofApp)
		s.apply(mesh, w, ofMesh)
		s.expectQuiet(app, w.form, ofApp)

		container := at(ofApp, "spec.template.spec.containers")
		container["image"], container["env"] = "registry.test/shop/web:2", container["env"].([]any)[1:]
		s.apply(app, w, ofApp)
		s.expectQuiet(mesh, w.form, ofMesh)

		// When one withdraws, the object is what the other alone would have made.
		s.apply(mesh, w, meshWith(content{}))
		s.expectQuiet(app, w.form, ofApp)
		want, err := s.replacement(ofApp)
		s.ok(err)
		if diff := cmp.Diff(want.Object["spec"], s.stored(ofApp).Object["spec"]); diff != "" {
			t.Errorf("%+v (-want +got):\n%s", w, diff)
		}
	}
}

// largeObject returns a ConfigMap or a Secret of random text, which does not compress much.
func largeObject(kind string, keys, keySize, valueSize int) *unstructured.Unstructured {
	random := rand.New(rand.NewPCG(1, 1))
	text := func(size int) string {
		letters := make([]byte, size)
		for i := range letters {
			letters[i] = 'a' + byte(random.IntN(26))
		}
		return string(letters)
	}
	data := content{"first": text(valueSize)}
	for range keys - 1 {
		data[text(keySize)] = text(valueSize)
	}
	return &unstructured.Unstructured{Object: content{"apiVersion": "v1", "kind": kind, "metadata": content{"name": "large"}, "data": data}}
}

func TestLargeObjects(t *testing.T) {
	for _, c := range []struct {
		kind                     string
		keys, keySize, valueSize int
		otherAnnotation          int
		omitted                  []string
	}{
		{"ConfigMap", 2, 8, 300 << 10, 0, nil},
		{"Secret", 2, 8, 400 << 10, 0, nil},
		{"ConfigMap", 5000, 20, 44, 0, nil},
		{"Secret", 5000, 20, 44, 0, nil},
		{"ConfigMap", 2000, 200, 4, 0, []string{"data"}},
		{"ConfigMap", 1000, 20, 300, 250 << 10, []string{"data"}},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			for _, w := range writers[:2] {
				s, m := newSite(t), newMerger(merge.Options{})
				desired := s.place(largeObject(c.kind, c.keys, c.keySize, c.valueSize))
				desired.SetAnnotations(map[string]string{"other": strings.Repeat("x", c.otherAnnotation)})
				desired.SetLabels(map[string]string{"dropped": "x"})
				s.apply(m, w, desired)

				delete(at(desired, "data"), "first")
				desired.SetLabels(nil)
				result := s.apply(m, w, desired)
				live := s.stored(desired)
				_, kept := at(live, "data")["first"]
				if !slices.Equal(result.Omitted(), c.omitted) || kept != (c.omitted != nil) || live.GetLabels() != nil {
					t.Errorf("%+v: omitted %v, the dropped key stays: %v, labels %v", w, result.Omitted(), kept, live.GetLabels())
				}
			}
		})
	}
}
