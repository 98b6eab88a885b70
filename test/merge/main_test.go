// Package merge_test holds merge to a real API server, and times it beside its peers.
package merge_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp/cmpopts"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/evenkeel-k8s/evenkeel/merge"
	"github.com/evenkeel-k8s/evenkeel/test/internal/apiserver"
	"github.com/evenkeel-k8s/evenkeel/test/internal/kube"
)

const annotation = "example.test/applied"

type content = map[string]any

var scheme = runtime.NewScheme()

func TestMain(m *testing.M) {
	check(errors.Join(clientscheme.AddToScheme(scheme), apiextensionsv1.AddToScheme(scheme)))
	scheme.AddKnownTypes(fleetKind.GroupVersion(), &Fleet{})
	metav1.AddToGroupVersion(scheme, fleetKind.GroupVersion())
	log.SetLogger(klog.Background())
	if peer := os.Getenv(firstUseVariable); peer != "" {
		printFirstUse(peer)
		return
	}
	apiserver.Main(m)
}

// check and must are for steps that fail only if the test itself is wrong.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func newMerger(opts merge.Options) *merge.Merger { return must(merge.New(annotation, opts)) }

// readObjects returns the objects in a YAML file, with the items of lists.
func readObjects(file string) []*unstructured.Unstructured {
	var objects []*unstructured.Unstructured
	for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(must(os.ReadFile(file)))); ; {
		var u *unstructured.Unstructured
		err := decoder.Decode(&u)
		if errors.Is(err, io.EOF) {
			return objects
		}
		switch check(err); {
		case u == nil:
		case u.IsList():
			for _, item := range must(u.ToList()).Items {
				objects = append(objects, &item)
			}
		default:
			objects = append(objects, u)
		}
	}
}

// fixture returns the first object of this kind in testdata.
func fixture(kind string) *unstructured.Unstructured {
	for _, u := range readObjects("testdata/objects.yaml") {
		if u.GetKind() == kind {
			return u
		}
	}
	panic("no fixture is a " + kind)
}

// at returns the map at a path of fields, taking the first item of each list on the way.
func at(u *unstructured.Unstructured, path string) content {
	var value any = u.Object
	for field := range strings.SplitSeq(path, ".") {
		value = value.(content)[field]
		if list, ok := value.([]any); ok {
			value = list[0]
		}
	}
	return value.(content)
}

// A form is how a controller holds its objects.
type form string

const (
	asUnstructured form = "unstructured"
	asTyped        form = "typed" // where the kind has a Go type
)

var forms = []form{asUnstructured, asTyped}

// of returns a copy of u in this form. A typed one has no TypeMeta, as when a client returns it.
func (f form) of(u *unstructured.Unstructured) client.Object {
	object, err := scheme.New(u.GroupVersionKind())
	if f == asUnstructured || err != nil {
		return u.DeepCopy()
	}
	check(json.Unmarshal(must(json.Marshal(u)), object))
	object.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	return object.(client.Object)
}

// A writer is one way in which a controller plans and writes.
type writer struct {
	form  form
	patch bool // with Result.Patch, or else an update with Result.Object
}

var writers = []writer{{asUnstructured, true}, {asTyped, false}, {asTyped, true}, {asUnstructured, false}}

// A site is a namespace of one test's own.
type site struct {
	client.Client
	tb        testing.TB
	namespace string
}

func newSite(tb testing.TB) site {
	config := apiserver.Config(tb)
	config.ContentType = runtime.ContentTypeJSON // a Fleet has no other encoding
	c, err := client.New(config, client.Options{Scheme: scheme})
	if err != nil {
		tb.Fatal(err)
	}
	return site{c, tb, kube.Namespace(tb, config)}
}

func (s site) in(tb testing.TB) site {
	s.tb = tb
	return s
}

func (s site) ok(err error) {
	s.tb.Helper()
	if err != nil {
		s.tb.Fatal(err)
	}
}

// define makes custom kinds of example.test/v1 that take any content.
func (s site) define(kinds ...string) {
	var crds []*apiextensionsv1.CustomResourceDefinition
	for _, kind := range kinds {
		crd, plural := &apiextensionsv1.CustomResourceDefinition{}, strings.ToLower(kind)+"s"
		crd.Name = plural + ".example.test"
		crd.Spec = apiextensionsv1.CustomResourceDefinitionSpec{
			Group: "example.test", Scope: apiextensionsv1.NamespaceScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: kind, Plural: plural},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: "v1", Served: true, Storage: true,
				Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{
					Type: "object", XPreserveUnknownFields: new(true),
				}},
			}},
		}
		crds = append(crds, crd)
	}
	_, err := envtest.InstallCRDs(apiserver.Config(s.tb), envtest.CRDInstallOptions{CRDs: crds})
	s.ok(err)
}

// place returns a copy of u in the site's namespace.
func (s site) place(u *unstructured.Unstructured) *unstructured.Unstructured {
	u = u.DeepCopy()
	u.SetNamespace(s.namespace)
	return u
}

// get returns what the server holds under an object's name, in the same Go type, or nil.
func (s site) get(like client.Object) client.Object {
	s.tb.Helper()
	live := reflect.New(reflect.TypeOf(like).Elem()).Interface().(client.Object)
	live.GetObjectKind().SetGroupVersionKind(like.GetObjectKind().GroupVersionKind())
	if err := s.Get(s.tb.Context(), client.ObjectKeyFromObject(like), live); err != nil {
		s.ok(client.IgnoreNotFound(err))
		return nil
	}
	return live
}

func (s site) stored(u *unstructured.Unstructured) *unstructured.Unstructured {
	s.tb.Helper()
	return s.get(u).(*unstructured.Unstructured)
}

func (s site) plan(m *merge.Merger, desired client.Object) merge.Result[client.Object] {
	s.tb.Helper()
	result, err := merge.Plan(m, s.get(desired), desired)
	s.ok(err)
	return result
}

// write is one pass of a controller.
func (s site) write(m *merge.Merger, w writer, desired *unstructured.Unstructured) (merge.Result[client.Object], error) {
	s.tb.Helper()
	ctx, result := s.tb.Context(), s.plan(m, w.form.of(desired))
	object := result.Object().DeepCopyObject().(client.Object)
	switch {
	case !result.Changed():
		return result, nil
	case result.Patch() == nil:
		return result, s.Create(ctx, object)
	case w.patch:
		return result, s.Patch(ctx, object, client.RawPatch(types.JSONPatchType, result.Patch()))
	default:
		return result, s.Update(ctx, object)
	}
}

// apply writes desired, and checks that the server accepts it and that a second pass would write nothing.
func (s site) apply(m *merge.Merger, w writer, desired *unstructured.Unstructured) merge.Result[client.Object] {
	s.tb.Helper()
	result, err := s.write(m, w, desired)
	if err != nil {
		s.tb.Fatalf("%+v: the server refuses: %v\n%s", w, err, result.Diff())
	}
	s.expectQuiet(m, w.form, desired)
	return result
}

func (s site) expectQuiet(m *merge.Merger, f form, desired *unstructured.Unstructured) {
	s.tb.Helper()
	if result := s.plan(m, f.of(desired)); result.Changed() {
		s.tb.Errorf("%s: a needless write (only the record: %v)\n%s", f, result.RecordOnly(), result.Diff())
	}
}

// change edits a stored object as someone else would.
func (s site) change(u *unstructured.Unstructured, edit func(*unstructured.Unstructured)) {
	s.tb.Helper()
	live := s.stored(u)
	edit(live)
	s.ok(s.Update(s.tb.Context(), live, client.FieldOwner("someone")))
}

// delete removes an object at once. No controller runs that would see to its finalizers.
func (s site) delete(u *unstructured.Unstructured) {
	s.tb.Helper()
	s.change(u, func(live *unstructured.Unstructured) { live.SetFinalizers(nil) })
	s.ok(s.Delete(s.tb.Context(), u.DeepCopy(), client.GracePeriodSeconds(0), client.PropagationPolicy("Background")))
}

// replacement returns what the server would hold if u took the place of the stored object.
func (s site) replacement(u *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	u = u.DeepCopy()
	u.SetResourceVersion(s.stored(u).GetResourceVersion())
	return u, s.Update(s.tb.Context(), u, client.DryRunAll)
}

// substance returns an object without its status, its record and the metadata that the server keeps.
func substance(u *unstructured.Unstructured) content {
	u = u.DeepCopy()
	for _, field := range strings.Fields("uid resourceVersion generation creationTimestamp managedFields") {
		unstructured.RemoveNestedField(u.Object, "metadata", field)
	}
	for _, key := range []string{annotation, "deprecated.daemonset.template.generation"} {
		unstructured.RemoveNestedField(u.Object, "metadata", "annotations", key)
	}
	if len(u.GetAnnotations()) == 0 {
		u.SetAnnotations(nil)
	}
	delete(u.Object, "status")
	return u.Object
}

// noise hides empty lists, and the node ports that a dry run makes up.
var noise = cmpopts.IgnoreMapEntries(func(key string, value any) bool {
	list, isList := value.([]any)
	port, _ := value.(int64)
	return isList && len(list) == 0 || port > 32767 && (key == "nodePort" || key == "healthCheckNodePort")
})
