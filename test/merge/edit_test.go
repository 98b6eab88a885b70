package merge_test

import (
	"flag"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/evenkeel-k8s/evenkeel/internal/corpus"
	"github.com/evenkeel-k8s/evenkeel/merge"
	"github.com/evenkeel-k8s/evenkeel/test/internal/kube"
)

var moreEdits = flag.Int("edits", 1, "multiplies the number of edits that are tried on each object")

// An edit drops or changes one value of an object.
type edit struct {
	path []any // fields and indexes
	drop bool
}

// editsOf lists the edits of value and of all that it holds, apart from the object's name and status.
func editsOf(value any, path []any) []edit {
	if slices.Contains([]string{"[apiVersion]", "[kind]", "[status]", "[metadata name]", "[metadata namespace]"}, fmt.Sprint(path)) {
		return nil
	}
	var edits []edit
	if len(path) > 0 && fmt.Sprint(path) != "[metadata]" {
		edits = append(edits, edit{path, true})
	}
	switch value := value.(type) {
	case content:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			edits = append(edits, editsOf(value[key], append(slices.Clip(path), key))...)
		}
	case []any:
		for i, item := range value {
			edits = append(edits, editsOf(item, append(slices.Clip(path), i))...)
		}
	case string, int64, bool:
		edits = append(edits, edit{path, false})
	}
	return edits
}

// in changes value, and returns it.
func (e edit) in(value any) any {
	switch value := value.(type) {
	case content:
		if key := e.path[0].(string); len(e.path) == 1 && e.drop {
			delete(value, key)
		} else {
			value[key] = edit{e.path[1:], e.drop}.in(value[key])
		}
		return value
	case []any:
		i := e.path[0].(int)
		if len(e.path) == 1 && e.drop {
			return slices.Delete(value, i, i+1)
		}
		value[i] = edit{e.path[1:], e.drop}.in(value[i])
		return value
	case int64:
		return value + 1
	case bool:
		return !value
	default:
		return fmt.Sprint(value, "1")
	}
}

// checkEdits tries some edits of an object that has been applied, and reverts each. The server is the judge: where it
// would let the edited object replace the stored one, the merge must be accepted too, and come to the same.
// It returns the number of such edits.
func (s site) checkEdits(m *merge.Merger, original *unstructured.Unstructured, count int) (accepted int) {
	edits := editsOf(original.Object, nil)
	random := rand.New(rand.NewPCG(uint64(len(edits)), uint64(crc32.ChecksumIEEE([]byte(original.GetName())))))
	random.Shuffle(len(edits), func(i, j int) { edits[i], edits[j] = edits[j], edits[i] })
	for _, e := range edits[:min(count**moreEdits, len(edits))] {
		w, changed := writers[random.IntN(len(writers))], original.DeepCopy()
		e.in(changed.Object)
		// An update that changes a Service's type silently clears fields that are invalid in any other write.
		if changed.GetKind() == "Service" && apierrors.IsInvalid(s.Create(s.tb.Context(), changed.DeepCopy(), client.DryRunAll)) {
			continue
		}
		for _, desired := range []*unstructured.Unstructured{changed, original} {
			want, err := s.replacement(desired)
			if err != nil {
				if desired == original { // the edit cannot be undone, as when a volume has grown
					s.delete(original)
					s.apply(m, w, original)
				}
				break
			}
			if replicas, ok, _ := unstructured.NestedInt64(s.stored(desired).Object, "spec", "replicas"); ok && desired == changed && fmt.Sprint(e) == "{[spec replicas] true}" {
				at(want, "spec")["replicas"] = replicas
			}
			result, err := s.write(m, w, desired)
			if err != nil {
				s.tb.Fatalf("%v, %+v: the server refuses: %v\n%s", e, w, err, result.Diff())
			}
			s.expectQuiet(m, w.form, desired)
			if diff := cmp.Diff(respelled(want), respelled(s.stored(desired)), noise); diff != "" {
				s.tb.Errorf("%v, %+v, reverting %v (-replaced +merged):\n%s", e, w, desired == original, diff)
			}
			if desired == changed {
				accepted++
			}
		}
	}
	return accepted
}

// respelled returns the substance of an object as its Go type writes it, with that type's empty structs.
func respelled(u *unstructured.Unstructured) content {
	return substance(&unstructured.Unstructured{Object: must(runtime.DefaultUnstructuredConverter.ToUnstructured(asTyped.of(u)))})
}

// checkObject creates an object in each form, plans it again in every way, and edits it.
func (s site) checkObject(desired *unstructured.Unstructured, edits int) (accepted int) {
	m, stranger := newMerger(merge.Options{}), must(merge.New("example.test/stranger", merge.Options{}))
	for i, created := range forms {
		if slowToGo := desired.GetKind() == "Namespace" || desired.GetKind() == "CustomResourceDefinition"; i > 0 && !slowToGo {
			s.delete(desired)
		}
		s.apply(m, writer{form: created}, desired)
		for _, f := range forms {
			s.expectQuiet(m, f, desired)
			if diff := s.plan(stranger, f.of(desired)).Diff(); diff != "" {
				s.tb.Errorf("%s, with no record:\n%s", f, diff)
			}
		}
		live := s.stored(desired).Object
		if diff := cmp.Diff(live, must(merge.Merge(live, runtime.DeepCopyJSON(desired.Object), desired.Object))); diff != "" {
			s.tb.Errorf("Merge:\n%s", diff)
		}
	}
	return s.checkEdits(m, desired, edits)
}

func TestFixtures(t *testing.T) {
	s, accepted := newSite(t), 0
	s.define("Fleet")
	objects := readObjects("testdata/objects.yaml")
	for _, u := range objects {
		t.Run(u.GetKind()+"/"+u.GetName(), func(t *testing.T) { accepted += s.in(t).checkObject(s.place(u), 20) })
	}
	if t.Logf("%d objects, %d edits", len(objects), accepted); accepted == 0 {
		t.Error("the server accepted no edit")
	}
}

func TestCorpus(t *testing.T) {
	for _, folder := range corpus.Folders(t) {
		t.Run(filepath.Base(folder), func(t *testing.T) {
			s, accepted := newSite(t), 0
			objects := readFolder(folder)
			var schemas []merge.Schema
			for _, u := range objects {
				t.Run(u.GetKind()+"/"+u.GetName(), func(t *testing.T) {
					kube.Eventually(t, "the kind to be served", func() bool {
						_, err := s.IsObjectNamespaced(u)
						return err == nil
					})
					if u.GetNamespace() == "" { // on a cluster-scoped kind too, as a controller might
						u = s.place(u)
					}
					edits := 4
					if u.GetKind() == "CustomResourceDefinition" { // each write takes the server a while
						edits, schemas = 1, append(schemas, must(merge.SchemaFromCRD(u)))
					}
					accepted += s.in(t).checkObject(u, edits)
					if diff := s.in(t).plan(newMerger(merge.Options{Schemas: schemas}), u).Diff(); diff != "" {
						t.Errorf("with the project's schemas:\n%s", diff)
					}
					if u.GetKind() == "APIService" { // with no server behind it, it would slow discovery down
						s.in(t).delete(u)
					}
				})
			}
			if t.Logf("%d objects, %d edits", len(objects), accepted); accepted == 0 {
				t.Error("the server accepted no edit")
			}
		})
	}
}

// readFolder returns a project's objects, with those first that others need.
func readFolder(folder string) []*unstructured.Unstructured {
	var first, rest []*unstructured.Unstructured
	check(filepath.WalkDir(folder, func(file string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(file, ".yaml") {
			for _, u := range readObjects(file) {
				if u.GetKind() == "Namespace" || u.GetKind() == "CustomResourceDefinition" {
					first = append(first, u)
				} else {
					rest = append(rest, u)
				}
			}
		}
		return err
	}))
	return append(first, rest...)
}
