package merge_test

import (
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/evenkeel-k8s/evenkeel/internal/corpus"
	"github.com/evenkeel-k8s/evenkeel/merge"
)

const oldManager = "old-operator"

// predecessors are the tools that an object may come from. Each creates it as that tool does.
var predecessors = map[string]func(site, *unstructured.Unstructured) error{
	"CreateOrUpdate": func(s site, u *unstructured.Unstructured) error {
		_, err := controllerutil.CreateOrUpdate(s.tb.Context(), client.WithFieldOwner(s, oldManager), asTyped.of(u), func() error { return nil })
		return err
	},
	"server-side apply": func(s site, u *unstructured.Unstructured) error {
		return s.Apply(s.tb.Context(), client.ApplyConfigurationFromUnstructured(u.DeepCopy()), client.FieldOwner(oldManager))
	},
	"kubectl":        createWithRecord(merge.KubectlAnnotation),
	"metacontroller": createWithRecord(merge.MetacontrollerAnnotation),
}

func createWithRecord(key string) func(site, *unstructured.Unstructured) error {
	return func(s site, u *unstructured.Unstructured) error {
		u = u.DeepCopy()
		check(unstructured.SetNestedField(u.Object, string(must(json.Marshal(u))), "metadata", "annotations", key))
		return s.Create(s.tb.Context(), u)
	}
}

var adopting = merge.Options{
	AdoptAnnotations: []string{merge.KubectlAnnotation, merge.MetacontrollerAnnotation},
	AdoptManagers:    []string{oldManager},
}

// checkAdoption checks that taking an object over changes nothing but the record, and so rolls no pods.
func checkAdoption(t *testing.T, objects []*unstructured.Unstructured) {
	s, m := newSite(t), newMerger(adopting)
	s.define("Fleet")
	for _, u := range objects {
		for tool, create := range predecessors {
			t.Run(u.GetKind()+"/"+u.GetName()+"/"+tool, func(t *testing.T) {
				s, desired := s.in(t), s.place(u)
				if err := create(s, desired); err != nil && tool == "server-side apply" {
					t.Skipf("it refuses the object itself: %v", err)
				} else {
					s.ok(err)
				}
				defer s.delete(desired)
				before := s.stored(desired)
				for _, f := range forms {
					if result := s.plan(m, f.of(desired)); !result.RecordOnly() || result.Record() != merge.RecordAdopted {
						t.Errorf("%s: record %s, changes:\n%s", f, result.Record(), result.Diff())
					}
				}
				s.apply(m, writer{asTyped, true}, desired)
				if diff := cmp.Diff(substance(before), substance(s.stored(desired))); diff != "" {
					t.Error(diff)
				}
			})
		}
	}
}

func TestAdoptingFixtures(t *testing.T) { checkAdoption(t, readObjects("testdata/objects.yaml")) }

func TestAdoptingCorpus(t *testing.T) {
	var objects []*unstructured.Unstructured
	for _, folder := range corpus.Folders(t) {
		for _, u := range readFolder(folder) {
			switch u.GetKind() {
			case "Deployment", "StatefulSet", "DaemonSet", "Service":
				objects = append(objects, u)
			}
		}
	}
	checkAdoption(t, objects)
}

func TestAdoptionDropsOnlyWhatWasOurs(t *testing.T) {
	const path = "spec.template.spec.containers"
	for tool, create := range predecessors {
		t.Run(tool, func(t *testing.T) {
			for _, w := range writers {
				s := newSite(t)
				desired, foreign := s.place(fixture("Deployment")), content{"name": "FOREIGN", "value": "x"}
				addForeign := func(u *unstructured.Unstructured) { at(u, path)["env"] = append(at(u, path)["env"].([]any), foreign) }
				s.ok(create(s, desired))
				s.change(desired, addForeign)

				at(desired, path)["env"] = at(desired, path)["env"].([]any)[1:]
				delete(at(desired, path), "livenessProbe")
				delete(at(desired, "spec.template.spec"), "serviceAccountName")
				s.apply(newMerger(adopting), w, desired)

				addForeign(desired)
				want, err := s.replacement(desired)
				s.ok(err)
				if diff := cmp.Diff(want.Object["spec"], s.stored(desired).Object["spec"]); diff != "" {
					t.Errorf("%+v (-want +got):\n%s", w, diff)
				}
			}
		})
	}
}
