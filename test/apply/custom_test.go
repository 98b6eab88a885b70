package apply_test

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/evenkeel-k8s/evenkeel/merge/apply"
	"github.com/evenkeel-k8s/evenkeel/test/internal/apiserver"
	"github.com/evenkeel-k8s/evenkeel/test/internal/kube"
)

func group(w *world) string { return w.namespace + ".example.test" }

// definition returns the CRD of the world's own kind of Widget, with these properties in its spec.
func definition(w *world, properties string) *unstructured.Unstructured {
	return parse(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.%[1]s},
		spec: {group: %[1]s, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true, storage: true,
			schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, description: %[3]q, properties: %[2]s}}}}}]}}`,
		group(w), properties, "revision "+strings.Repeat("i", len(properties))+".")
}

// define installs or changes the definition, and waits until it is published.
func (w *world) define(properties string) *unstructured.Unstructured {
	w.Helper()
	crd := definition(w, properties)
	w.check(w.admin.Apply(w.Context(), client.ApplyConfigurationFromUnstructured(crd), client.FieldOwner("test")))
	server := kubernetes.NewForConfigOrDie(apiserver.Config(w)).RESTClient()
	kube.Eventually(w, "the definition to be published", func() bool {
		document, _ := server.Get().AbsPath("/openapi/v3/apis", group(w), "v1").DoRaw(w.Context())
		return strings.Contains(string(document), "revision "+strings.Repeat("i", len(properties))+".") &&
			w.admin.Create(w.Context(), w.placed(widget(w, "probe", `{}`)), client.DryRunAll) == nil
	})
	return crd
}

func widget(w *world, name, spec string) *unstructured.Unstructured {
	return parse(`{apiVersion: %s/v1, kind: Widget, metadata: {name: %s}, spec: %s}`, group(w), name, spec)
}

const (
	sized    = `{size: {type: integer}}`
	coloured = `{size: {type: integer}, colour: {type: string}}`
)

func TestPrunedField(t *testing.T) {
	for name, connect := range map[string]func(w *world){
		"OpenAPI":            (*world).restart,
		"the CRD by request": func(w *world) { w.use(apply.ForControllerRuntime(must(client.New(w.config, client.Options{})))) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, apply.Options{})
			w.define(sized)
			connect(w)
			x := widget(w, "x", `{size: 1, colour: red}`)
			report := w.sync("x Created Missing", x)
			w.wantRequests("POST PATCH")
			if !slices.Equal(rewritten(report), []string{"spec.colour"}) || report.RequeueAfter == 0 {
				t.Errorf("got %v after %v", report.Results, report.RequeueAfter)
			}
			w.wantQuiet(x)
			connect(w)
			w.sync("x Unchanged Rewritten", x)
			w.wantRequests("")
			w.wantQuiet(x)

			w.define(coloured)
			w.clock.Step(report.RequeueAfter)
			w.sync("x Updated Differs", x)
			w.wantField(x, "spec.colour", "red")
			w.clock.Step(time.Hour)
			w.wantQuiet(x)
			connect(w)
			w.wantQuiet(x)
		})
	}
}

func TestSchemaFromACRDObject(t *testing.T) {
	w := newWorld(t, apply.Options{})
	w.check(w.applier.UseCRD(w.define(sized)))
	x := widget(w, "x", `{size: 1, colour: red}`)
	w.sync("x Created Missing", x)
	w.clock.Step(time.Hour)
	w.wantQuiet(x)
	w.check(w.applier.UseCRD(w.define(coloured)))
	w.sync("x Updated Differs", x)
	if requests := w.requests.Take(); strings.Contains(strings.Join(requests, " "), "GET") {
		t.Errorf("got %q", requests)
	}
	w.wantField(x, "spec.colour", "red")
}

// routes is keyed by zone, where a guess would take name.
const routes = `{routes: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [zone], items: {type: object, required: [zone],
	properties: {zone: {type: string}, name: {type: string}, weight: {type: integer}}}}}`

func TestListKeysComeFromTheSchema(t *testing.T) {
	w := newWorld(t, apply.Options{})
	w.define(routes)
	w.sync("x Created Missing", widget(w, "x", `{routes: [{zone: a, name: one}, {zone: b, name: two}]}`))
	swapped := widget(w, "x", `{routes: [{zone: a, name: two}, {zone: b, name: one}]}`)
	w.edit(swapped, "someone", `{spec: {routes: [{zone: a, name: one, weight: 5}, {zone: b, name: two}]}}`)
	w.restart()
	w.sync("x Updated Differs", swapped)
	w.wantField(swapped, "spec.routes", "[map[name:two weight:5 zone:a] map[name:one zone:b]]")

	w.sync("x Updated Differs", widget(w, "x", `{routes: [{zone: a, name: three}]}`))
	if requests := w.requests.Take(); len(requests) != 1 {
		t.Errorf("the schema is not cached: %q", requests)
	}
}

func TestWithoutDiscovery(t *testing.T) {
	w := newWorld(t, apply.Options{})
	w.define(sized)
	w.config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return kube.RoundTripper(func(r *http.Request) (*http.Response, error) {
			if !strings.Contains(r.URL.Path, "/namespaces/") {
				return &http.Response{StatusCode: http.StatusForbidden, Body: io.NopCloser(strings.NewReader(""))}, nil
			}
			return next.RoundTrip(r)
		})
	})
	w.restart()
	w.sync("x Created Missing", widget(w, "x", `{size: 1}`))
	x := widget(w, "x", `{size: 2, colour: red}`)
	w.sync("x Updated Differs", x)
	w.wantQuiet(x)
}

func TestUnknownKind(t *testing.T) {
	w := newWorld(t, apply.Options{})
	x := widget(w, "x", `{size: 1}`)
	if _, err := w.syncFrom(nil, x); !meta.IsNoMatchError(err) {
		t.Errorf("got %v", err)
	}
	w.define(sized)
	w.sync("x Created Missing", x)
}

// oldWidget is a Go type from before routes had weights and Widgets had colours.
type oldWidget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Routes []route `json:"routes"`
	} `json:"spec"`
}

type route struct {
	Zone string `json:"zone"`
	Name string `json:"name,omitempty"`
}

func (o *oldWidget) DeepCopyObject() runtime.Object {
	c := *o
	c.ObjectMeta, c.Spec.Routes = *o.DeepCopy(), slices.Clone(o.Spec.Routes)
	return &c
}

func TestGoTypeThatLacksFields(t *testing.T) {
	w := newWorld(t, apply.Options{})
	w.define(`{colour: {type: string}, ` + routes[1:])
	x := &oldWidget{TypeMeta: metav1.TypeMeta{APIVersion: group(w) + "/v1", Kind: "Widget"}, ObjectMeta: metav1.ObjectMeta{Name: "x"}}
	x.Spec.Routes = []route{{"a", "one"}, {"b", "two"}, {"c", "three"}}
	w.sync("x Created Missing", x)
	w.edit(widget(w, "x", `{}`), "newer", `{spec: {colour: red, routes: [{zone: a, name: one, weight: 1}, {zone: b, name: two, weight: 2}, {zone: c, name: three, weight: 3}]}}`)
	x.Spec.Routes = []route{{"d", ""}, {"c", ""}, {"b", "changed"}}
	cache := w.cache()
	cache[0].(*oldWidget).TypeMeta = metav1.TypeMeta{} // as a typed cache leaves it
	w.over(cache, "x Updated Differs", "PATCH", x)
	w.wantField(x, "spec", "map[colour:red routes:[map[zone:d] map[weight:3 zone:c] map[name:changed weight:2 zone:b]]]")
	w.wantQuiet(x)
}

func TestDefinitionAndItsObjectInOnePass(t *testing.T) {
	w := newWorld(t, apply.Options{})
	all := objects{definition(w, sized), widget(w, "x", `{size: 1}`)}
	for _, applier := range []*apply.Applier{w.applier.DryRun(), w.applier} {
		if report, err := applier.Sync(t.Context(), w.parent, nil, all); err != nil || report.String() != "2 created" {
			t.Errorf("got %v, %v", report, err)
		}
	}
}
