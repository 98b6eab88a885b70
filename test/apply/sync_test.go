package apply_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/evenkeel-k8s/evenkeel/merge/apply"
	"github.com/evenkeel-k8s/evenkeel/test/internal/apiserver"
	"github.com/evenkeel-k8s/evenkeel/test/internal/kube"
)

func TestChildrenComeChangeAndGo(t *testing.T) {
	for name, connect := range map[string]func(w *world) apply.Client{
		"config": func(w *world) apply.Client { return must(apply.ForConfig(w.config)) },
		"dynamic": func(w *world) apply.Client {
			return apply.ForDynamic(dynamic.NewForConfigOrDie(w.config), w.admin.RESTMapper())
		},
		"controller-runtime": func(w *world) apply.Client {
			return apply.ForControllerRuntime(must(client.New(w.config, client.Options{})))
		},
		"controller-runtime's fake": func(w *world) apply.Client {
			w.admin = fake.NewClientBuilder().Build()
			w.parent.SetUID("")
			return apply.ForControllerRuntime(w.admin)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, apply.Options{})
			w.use(connect(w))
			all := objects{configMap("config", "1"), deployment("web", "web:1"), service("front", 80), secret("login", "1")}
			report := w.sync("config Created Missing, web Created Missing, front Created Missing, login Created Missing", all...)
			if got := report.Results[1].Object().(*appsv1.Deployment); got.ResourceVersion == "" || !metav1.IsControlledBy(got, w.parent) {
				t.Errorf("the result's object is %+v", got.ObjectMeta)
			}
			w.wantQuiet(all...)

			next := objects{configMap("config", "1"), deployment("web", "web:2"), secret("login", "2")}
			const want = "config Unchanged UpToDate, web Updated Differs, login Updated Differs, front Deleted NotDesired"
			wet, before := w.applier, w.cache()
			w.applier = wet.DryRun()
			dry := w.sync(want, next...)
			if diff := cmp.Diff(before, w.cache()); diff != "" {
				t.Errorf("a dry run changed:\n%s", diff)
			}
			w.applier = wet
			if report = w.sync(want, next...); dry.Diff() != report.Diff() || !strings.Contains(dry.Diff(), `image: "web:1" -> "web:2"`) {
				t.Errorf("the dry run gave\n%s\nand the real one\n%s", dry.Diff(), report.Diff())
			}
			w.wantField(next[1], image, "web:2")
			if w.live(all[2]) != nil {
				t.Error("the Service is still there")
			}
			w.wantQuiet(next...)
			w.use(connect(w))
			w.wantQuiet(next...)
		})
	}
}

func TestEachChangeIsOneRequest(t *testing.T) {
	w := newWorld(t, apply.Options{})
	web := deployment("web", "web:1")
	w.sync("web Created Missing", web)
	w.wantRequests("POST")
	container := &web.Spec.Template.Spec.Containers[0]
	container.Env = append(container.Env[1:], corev1.EnvVar{Name: "NEW", Value: "1"})
	container.Ports = nil
	w.sync("web Updated Differs", web)
	w.wantRequests("PATCH")
	w.edit(web, "someone", `{spec: {template: {spec: {containers: [{name: app, image: other}]}}}}`)
	w.sync("web Updated Differs", web)
	w.wantRequests("PATCH")
	w.edit(web, "someone", `{metadata: {annotations: {`+annotation+`: null}}}`)
	if r := w.sync("web Recorded RecordOutdated", web).Results[0]; r.Wrote() || r.Changes != nil {
		t.Errorf("got %v", r)
	}
	w.wantRequests("PATCH")
	w.sync("web Deleted NotDesired")
	w.wantRequests("DELETE")
}

func TestOneFailureStopsOnlyDeletes(t *testing.T) {
	w := newWorld(t, apply.Options{})
	w.sync("old Created Missing", configMap("old", "1"))
	report, err := w.try(service("bad", 99999), configMap("good", "1"), deployment("worse", ""))
	w.wantReport(report, "bad Failed Error, good Created Missing, worse Failed Error, old Skipped WritesPending")
	for _, name := range []string{"Service " + w.namespace + "/bad", "Deployment.apps " + w.namespace + "/worse"} {
		if !apierrors.IsInvalid(err) || !strings.Contains(err.Error(), name) {
			t.Errorf("%v does not name %s", err, name)
		}
	}
	w.sync("good Unchanged UpToDate, old Deleted NotDesired", configMap("good", "1"))
}

func TestDryRunOfANamespaceAndItsContents(t *testing.T) {
	w := newWorld(t, apply.Options{})
	inside := configMap("inside", "1")
	inside.Namespace = w.namespace + "-new"
	all := objects{&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: inside.Namespace}}, inside}
	want := inside.Namespace + " Created Missing, inside Created Missing"
	wet := w.applier
	w.applier = wet.DryRun()
	w.sync(want, all...)
	w.applier = wet
	w.sync(want, all...)
}

func TestConcurrencyIsBounded(t *testing.T) {
	w := newWorld(t, apply.Options{Concurrency: 3})
	var flying, creates atomic.Int32
	var tooMany atomic.Bool
	full := make(chan struct{})
	w.config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return kube.RoundTripper(func(r *http.Request) (*http.Response, error) {
			if flying.Add(1) > 3 {
				tooMany.Store(true)
			}
			defer flying.Add(-1)
			if r.Method == http.MethodPost { // the first three must meet
				if creates.Add(1) == 3 {
					close(full)
				}
				<-full
			}
			return next.RoundTrip(r)
		})
	})
	w.restart()
	var all objects
	for i := range 30 {
		all = append(all, configMap(fmt.Sprint("c", i), "1"))
	}
	if report, err := w.try(all...); err != nil || report.String() != "30 created" || tooMany.Load() {
		t.Errorf("got %v, %v; more than 3 at once: %t", report, err, tooMany.Load())
	}
}

// The verbs that docs/apply.md lists are enough.
func TestLeastPrivilege(t *testing.T) {
	w := newWorld(t, apply.Options{Policy: apply.Policy{Strategy: apply.RecreateIfImmutable}})
	w.config = kube.User(t, apiserver.Config(t),
		rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"get", "create", "patch", "delete"}})
	w.restart()
	c := configMap("c", "1")
	w.sync("c Created Missing", c)
	c.Data["key"], c.Immutable = "2", new(true)
	w.sync("c Updated Differs", c)
	c.Data["key"] = "3"
	w.sync("c Recreated Immutable", c)
	w.sync("c Deleted NotDesired")
	if _, err := w.try(secret("s", "value")); !apierrors.IsForbidden(err) {
		t.Errorf("got %v, want Forbidden", err)
	}
}

func TestSecretValuesAreNeverShown(t *testing.T) {
	w := newWorld(t, apply.Options{})
	mutate(w, "secrets", func(s *corev1.Secret) error {
		if strings.Contains(string(s.Data["password"]), "weak") {
			return fmt.Errorf("%q, or %s, will not do", s.Data["password"], must(json.Marshal(s.Data)))
		}
		return nil
	})
	// The values, plain and in base64.
	forbidden := []string{"hunter", "aHVudGVy", "104 117 110", "0x68, 0x75, 0x6e"}
	inspect := func(report apply.Report, err error) {
		t.Helper()
		text := fmt.Sprintf("%v %#v %+v %s %s %v %+v", report, report, report.Results, report.Diff(), must(json.Marshal(report)), err, errors.Unwrap(err))
		if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
			text += fmt.Sprintf("%+v %+v", status.ErrStatus, status.ErrStatus.Details)
		}
		for _, value := range forbidden {
			if strings.Contains(text, value) {
				t.Errorf("%s is in %s", value, text)
			}
		}
	}
	report, err := w.try(secret("s", "hunter2"))
	inspect(report, err)
	if got := report.Results[0].Object().(*corev1.Secret).Data["password"]; string(got) != "hunter2" {
		t.Errorf("the result's object holds %q", got)
	}
	inspect(w.try(secret("s", "hunter3")))
	for _, name := range []string{"s", "new"} {
		report, err = w.try(secret(name, "hunter\tweak"))
		if inspect(report, err); err == nil || !strings.Contains(err.Error(), "will not do") {
			t.Errorf("got %v", err)
		}
	}
	// The server cannot decode this, and quotes the whole object.
	w.edit(secret("s", ""), "someone", `{stringData: {other: hunter4}}`)
	report, err = w.try(parse(`{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {password: "hunter!"}}`))
	if inspect(report, err); err == nil {
		t.Error("bad base64 was accepted")
	}
}
