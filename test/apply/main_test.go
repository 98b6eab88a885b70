package apply_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-k8s/evenkeel/merge/apply"
	"github.com/evenkeel-k8s/evenkeel/test/internal/apiserver"
	"github.com/evenkeel-k8s/evenkeel/test/internal/kube"
)

func TestMain(m *testing.M) {
	log.SetLogger(klog.Background())
	apiserver.Main(m)
}

const annotation = "example.test/applied"

type objects = []apply.Object

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// world is a controller, its parent and its namespace on the shared server.
type world struct {
	testing.TB
	admin     client.Client
	namespace string
	parent    apply.Object

	config   *rest.Config // the controller's
	requests *kube.Requests
	clock    *clocktesting.FakeClock
	opts     apply.Options
	applier  *apply.Applier

	known objects // whatever has been desired
}

func newWorld(tb testing.TB, opts apply.Options) *world {
	config := apiserver.Config(tb)
	w := &world{TB: tb, admin: must(client.New(config, client.Options{})), namespace: kube.Namespace(tb, config), opts: opts}
	w.parent = w.newParent("parent")
	w.config, w.requests = kube.Record(config)
	w.clock = clocktesting.NewFakeClock(time.Now())
	w.opts.Clock = w.clock
	w.restart()
	return w
}

func (w *world) newParent(name string) apply.Object {
	return w.create(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}})
}

// restart forgets all that the controller held in memory.
func (w *world) restart() { w.use(must(apply.ForConfig(w.config))) }

func (w *world) use(c apply.Client) { w.applier = must(apply.New(c, annotation, w.opts)) }

func (w *world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// placed returns a copy of o in the world's namespace, unless it names another.
func (w *world) placed(o apply.Object) apply.Object {
	o = o.DeepCopyObject().(apply.Object)
	if o.GetNamespace() == "" {
		o.SetNamespace(w.namespace)
	}
	return o
}

// create makes an object as someone else would.
func (w *world) create(o apply.Object) apply.Object {
	w.Helper()
	o = w.placed(o)
	w.check(w.admin.Create(w.Context(), o, client.FieldOwner("someone")))
	return o
}

// edit sends a strategic merge patch, or for a custom resource a merge patch, written in YAML.
func (w *world) edit(o apply.Object, manager, patch string) {
	w.Helper()
	style := types.StrategicMergePatchType
	if strings.HasSuffix(o.GetObjectKind().GroupVersionKind().Group, ".test") {
		style = types.MergePatchType
	}
	w.check(w.admin.Patch(w.Context(), w.placed(o), client.RawPatch(style, must(yaml.YAMLToJSON([]byte(patch)))), client.FieldOwner(manager)))
}

// live returns the server's copy of o, unstructured, or nil.
func (w *world) live(o apply.Object) *unstructured.Unstructured {
	w.Helper()
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(o.GetObjectKind().GroupVersionKind())
	if u.GetKind() == "" {
		u.SetGroupVersionKind(must(w.admin.GroupVersionKindFor(o)))
	}
	err := w.admin.Get(w.Context(), client.ObjectKeyFromObject(w.placed(o)), u)
	if apierrors.IsNotFound(err) {
		return nil
	}
	w.check(err)
	return u
}

// field returns the text of a live value, by a path such as "spec.ports.0.port".
func (w *world) field(o apply.Object, path string) string {
	w.Helper()
	var value any = w.live(o).Object
	for step := range strings.SplitSeq(path, ".") {
		if list, ok := value.([]any); ok {
			var i int
			_, _ = fmt.Sscan(step, &i)
			value = list[i]
		} else {
			fields, _ := value.(map[string]any)
			value = fields[step]
		}
	}
	return fmt.Sprint(value)
}

func (w *world) wantField(o apply.Object, path, want string) {
	w.Helper()
	if got := w.field(o, path); got != want {
		w.Errorf("%s of %s is %s, want %s", path, o.GetName(), got, want)
	}
}

// cache returns what an up-to-date cache would hold of the objects that have been desired, in their Go types.
func (w *world) cache() objects {
	w.Helper()
	var cached objects
	for _, like := range w.known {
		u := w.live(like)
		if u == nil {
			continue
		}
		o := apply.Object(u)
		if _, ok := like.(*unstructured.Unstructured); !ok {
			o = reflect.New(reflect.TypeOf(like).Elem()).Interface().(apply.Object)
			w.check(runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, o))
			o.GetObjectKind().SetGroupVersionKind(like.GetObjectKind().GroupVersionKind())
		}
		cached = append(cached, o)
	}
	return cached
}

func (w *world) know(desired ...apply.Object) {
	for _, o := range desired {
		if !slices.ContainsFunc(w.known, func(k apply.Object) bool { return k.GetName() == o.GetName() && k.GetNamespace() == o.GetNamespace() }) {
			w.known = append(w.known, o)
		}
	}
}

// syncFrom is one pass over this cache. It checks that no argument changes.
func (w *world) syncFrom(cache objects, desired ...apply.Object) (apply.Report, error) {
	w.Helper()
	w.know(desired...)
	arguments := slices.Concat(cache, desired)
	var before objects
	for _, o := range arguments {
		before = append(before, o.DeepCopyObject().(apply.Object))
	}
	w.requests.Take()
	report, err := w.applier.Sync(w.Context(), w.parent, cache, desired)
	if diff := cmp.Diff(before, arguments); diff != "" {
		w.Errorf("Sync changed its arguments:\n%s", diff)
	}
	return report, err
}

func (w *world) try(desired ...apply.Object) (apply.Report, error) {
	w.Helper()
	w.know(desired...)
	return w.syncFrom(w.cache(), desired...)
}

// sync is a pass that must succeed with this summary.
func (w *world) sync(want string, desired ...apply.Object) apply.Report {
	w.Helper()
	report, err := w.try(desired...)
	w.check(err)
	w.wantReport(report, want)
	return report
}

// summary returns text such as "a Created Missing, b Deleted NotDesired".
func summary(report apply.Report) string {
	var parts []string
	for _, r := range report.Results {
		parts = append(parts, fmt.Sprint(r.Ref.Name, " ", r.Action, " ", r.Reason))
	}
	return strings.Join(parts, ", ")
}

func (w *world) wantReport(report apply.Report, want string) {
	w.Helper()
	if got := summary(report); got != want {
		w.Fatalf("got %s, want %s\n%s", got, want, report.Diff())
	}
}

// wantRequests checks the methods of the last pass's requests to objects. A dry run's is in lower case.
func (w *world) wantRequests(want string) {
	w.Helper()
	var methods []string
	for _, request := range w.requests.Take() {
		method, path, _ := strings.Cut(request, " ")
		if strings.Contains(path, "dryRun") {
			method = strings.ToLower(method)
		}
		if strings.Contains(path, "/namespaces") || method != "GET" {
			methods = append(methods, method)
		}
	}
	if got := strings.Join(methods, " "); got != want {
		w.Errorf("got requests %q, want %q", got, want)
	}
}

// wantQuiet checks that further passes make no request at all.
func (w *world) wantQuiet(desired ...apply.Object) {
	w.Helper()
	for range 2 {
		report, err := w.try(desired...)
		if requests := w.requests.Take(); err != nil || requests != nil {
			w.Fatalf("not quiet: %v, %q\n%s", err, requests, report.Diff())
		}
	}
}

func mutate[T any](w *world, resource string, change func(*T) error) {
	kube.Mutate(w, apiserver.Config(w), kube.Webhook{
		Host: "127.0.0.1", Namespace: w.namespace, Resource: resource,
		Operations: []registrationv1.OperationType{registrationv1.Create, registrationv1.Update},
	}, change)
}

func parse(format string, args ...any) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	return must(u, u.UnmarshalJSON(must(yaml.YAMLToJSON(fmt.Appendf(nil, format, args...)))))
}

func configMap(name, value string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{"key": value}}
}

func secret(name, value string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: map[string]string{"password": value}}
}

func service(name string, port int) *unstructured.Unstructured {
	return parse(`{apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {ports: [{name: web, port: %d}]}}`, name, port)
}

func template(app, image string) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": app}},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Name: "app", Image: image,
			Env:   []corev1.EnvVar{{Name: "MODE", Value: "fast"}, {Name: "LEVEL", Value: "info"}},
			Ports: []corev1.ContainerPort{{Name: "web", ContainerPort: 8080}},
		}}},
	}
}

func deployment(name, image string) *appsv1.Deployment {
	pod := template(name, image)
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{MatchLabels: pod.Labels}, Template: pod},
	}
}

const image = "spec.template.spec.containers.0.image"
