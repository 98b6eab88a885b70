package apply_test

import (
	"context"
	"net/http"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-k8s/evenkeel/merge"
	"github.com/evenkeel-k8s/evenkeel/merge/apply"
	"github.com/evenkeel-k8s/evenkeel/test/internal/kube"
)

// over is a pass over this cache that must succeed with this summary and these requests.
func (w *world) over(cache objects, want, requests string, desired ...apply.Object) {
	w.Helper()
	report, err := w.syncFrom(cache, desired...)
	w.check(err)
	w.wantReport(report, want)
	w.wantRequests(requests)
}

func TestStaleCache(t *testing.T) {
	w := newWorld(t, apply.Options{})
	w.sync("c Created Missing", configMap("c", "1"))
	stale := w.cache()
	w.edit(configMap("c", ""), "someone", `{data: {theirs: x}}`)
	w.over(stale, "c Updated Differs", "PATCH GET PATCH", configMap("c", "2"))
	w.wantField(configMap("c", ""), "data", "map[key:2 theirs:x]")
	w.over(stale, "c Unchanged UpToDate", "PATCH GET", configMap("c", "2"))
	w.check(w.admin.Delete(t.Context(), stale[0]))
	w.over(stale, "c Created Missing", "PATCH GET POST", configMap("c", "2"))
	w.wantQuiet(configMap("c", "2"))
}

func TestFilteredCacheMeetsAlreadyExistsOnce(t *testing.T) {
	w := newWorld(t, apply.Options{})
	w.over(nil, "c Created Missing", "POST", configMap("c", "1"))
	w.over(nil, "c Unchanged UpToDate", "POST GET", configMap("c", "1"))
	w.over(nil, "c Unchanged UpToDate", "GET", configMap("c", "1"))
	w.over(nil, "c Updated Differs", "GET PATCH", configMap("c", "2"))
	w.restart()
	w.over(nil, "c Updated Differs", "POST GET PATCH", configMap("c", "3"))
	w.over(nil, "c Updated Differs", "GET PATCH", configMap("c", "4"))
}

// blind reads from a cache that holds nothing, as a controller-runtime client can be set to.
type blind struct{ apply.Client }

func (blind) Get(_ context.Context, ref apply.Ref) (*unstructured.Unstructured, error) {
	return nil, apierrors.NewNotFound(schema.GroupResource{}, ref.Name)
}

func TestClientThatReadsFromACache(t *testing.T) {
	w := newWorld(t, apply.Options{})
	w.use(blind{must(apply.ForConfig(w.config))})
	w.over(nil, "c Created Missing", "POST", configMap("c", "1"))
	w.over(nil, "c Updated Differs", "POST patch PATCH", configMap("c", "2"))
}

func TestConflictsAreTriedAFewTimes(t *testing.T) {
	w := newWorld(t, apply.Options{})
	c := configMap("c", "1")
	w.sync("c Created Missing", c)
	races := 0
	w.config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return kube.RoundTripper(func(r *http.Request) (*http.Response, error) {
			if r.Method == http.MethodPatch && races > 0 {
				w.edit(c, "someone", `{data: {race`+string(rune('a'+races))+`: x}}`)
				races--
			}
			return next.RoundTrip(r)
		})
	})
	w.restart()
	races = 2
	w.sync("c Updated Differs", configMap("c", "2"))
	w.wantField(c, "data", "map[key:2 raceb:x racec:x]")
	races = 20
	if _, err := w.try(configMap("c", "3")); !apierrors.IsConflict(err) || races != 15 {
		t.Errorf("got %v after %d attempts", err, 20-races)
	}
}

func TestTrimmedCacheErasesNothing(t *testing.T) {
	container := func(d *appsv1.Deployment) *corev1.Container { return &d.Spec.Template.Spec.Containers[1] }
	for name, trim := range map[string]func(*appsv1.Deployment){
		"their field in our item": func(d *appsv1.Deployment) { container(d).WorkingDir = "" },
		"their item":              func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers = d.Spec.Template.Spec.Containers[1:] },
		"our list":                func(d *appsv1.Deployment) { container(d).Env = nil },
		"our item":                func(d *appsv1.Deployment) { container(d).Env = container(d).Env[:1] },
		"our value":               func(d *appsv1.Deployment) { container(d).Image = "" },
		"annotations":             func(d *appsv1.Deployment) { d.Annotations = nil },
		"the spec":                func(d *appsv1.Deployment) { d.Spec = appsv1.DeploymentSpec{} },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, apply.Options{})
			w.sync("web Created Missing", deployment("web", "web:1"))
			web := deployment("web", "web:2")
			w.edit(web, "someone", `{metadata: {annotations: {theirs: x}}, spec: {template: {spec: {containers: [
				{name: proxy, image: proxy}, {name: app, workingDir: /w, env: [{name: MODE}, {name: LEVEL}, {name: THEIRS}]}]}}}}`)
			for i, want := range []string{"web Updated Differs", "web Unchanged UpToDate", "web Unchanged UpToDate"} {
				cache := w.cache()
				trim(cache[0].(*appsv1.Deployment))
				report, err := w.syncFrom(cache, web)
				w.check(err)
				if w.wantReport(report, want); i == 2 {
					w.wantRequests("")
				}
			}
			w.wantField(web, "metadata.annotations.theirs", "x")
			w.wantField(web, image, "proxy")
			w.wantField(web, "spec.template.spec.containers.1.image", "web:2")
			w.wantField(web, "spec.template.spec.containers.1.workingDir", "/w")
			w.wantField(web, "spec.template.spec.containers.1.env", "[map[name:MODE value:fast] map[name:LEVEL value:info] map[name:THEIRS]]")
		})
	}
}

func TestTrimmedCacheKeepsAGeneratedPassword(t *testing.T) {
	w := newWorld(t, apply.Options{Merge: merge.Options{Rules: []merge.Rule{{Path: "data.password", CreateOnly: true}}}})
	w.sync("s Created Missing", secret("s", "one"))
	w.edit(secret("s", ""), "someone", `{stringData: {user: me}}`)
	cache := w.cache()
	delete(cache[0].(*corev1.Secret).Data, "password")
	w.over(cache, "s Unchanged UpToDate", "PATCH GET", secret("s", "two"))
	w.wantField(secret("s", ""), "data.password", "b25l")
}

func TestMetadataOnlyCache(t *testing.T) {
	w := newWorld(t, apply.Options{})
	w.sync("a Created Missing, b Created Missing", configMap("a", "1"), configMap("b", "1"))
	cache := func() (partial objects) {
		for _, o := range w.cache() {
			partial = append(partial, &metav1.PartialObjectMetadata{
				TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, ObjectMeta: o.(*corev1.ConfigMap).ObjectMeta,
			})
		}
		return partial
	}
	w.over(cache(), "a Updated Differs, b Deleted NotDesired", "GET PATCH DELETE", configMap("a", "2"))
	w.over(cache(), "a Unchanged UpToDate", "GET", configMap("a", "2"))
}

func TestCacheOfAnotherVersion(t *testing.T) {
	w := newWorld(t, apply.Options{})
	scaler := func(version string, most int) apply.Object {
		return parse(`{apiVersion: autoscaling/%s, kind: HorizontalPodAutoscaler, metadata: {name: h},
			spec: {maxReplicas: %d, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}`, version, most)
	}
	w.sync("h Created Missing", scaler("v1", 2))
	w.sync("h Updated Differs", scaler("v2", 3))
	w.wantRequests("GET PATCH")
}
