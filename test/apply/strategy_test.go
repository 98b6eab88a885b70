package apply_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-k8s/evenkeel/merge"
	"github.com/evenkeel-k8s/evenkeel/merge/apply"
)

func statefulSet(serviceName, image string) *appsv1.StatefulSet {
	pod := template("x", image)
	return &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: "x"},
		Spec:       appsv1.StatefulSetSpec{ServiceName: serviceName, Selector: &metav1.LabelSelector{MatchLabels: pod.Labels}, Template: pod},
	}
}

func TestImmutableFields(t *testing.T) {
	in := func(text string) func(*world, string) apply.Object {
		return func(_ *world, value string) apply.Object { return parse("%s", strings.ReplaceAll(text, "$", value)) }
	}
	for name, c := range map[string]struct {
		object func(w *world, value string) apply.Object
		fields []string
	}{
		"StatefulSet": {func(_ *world, v string) apply.Object { return statefulSet("s"+v, "web:"+v) }, []string{"spec.serviceName"}},
		"Deployment": {in(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: x}, spec: {selector: {matchLabels: {app: a$}},
			template: {metadata: {labels: {app: a$}}, spec: {containers: [{name: app, image: web}]}}}}`), []string{"spec.selector.matchLabels.app"}},
		"Job": {in(`{apiVersion: batch/v1, kind: Job, metadata: {name: x}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: app, image: "web:$"}]}}}}`),
			[]string{"spec.template.spec.containers[name=app].image"}},
		"Pod": {in(`{apiVersion: v1, kind: Pod, metadata: {name: x}, spec: {containers: [{name: app, image: "web:$", workingDir: /$}]}}`),
			[]string{"spec.containers[name=app].workingDir"}},
		"RoleBinding": {in(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: x}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: r$}}`),
			[]string{"roleRef.name"}},
		"Secret": {in(`{apiVersion: v1, kind: Secret, metadata: {name: x}, immutable: true, stringData: {password: hunter$}}`), []string{"data.password"}},
		"Service that holds a node port": {in(`{apiVersion: v1, kind: Service, metadata: {name: x}, spec: {type: NodePort, clusterIP: 10.0.0.$, ports: [{port: 80, nodePort: 30007}]}}`),
			[]string{"spec.clusterIPs[0]"}},
		"a CRD's rule": {func(w *world, v string) apply.Object {
			if v == "5" {
				w.define(`{zone: {type: string, x-kubernetes-validations: [{rule: self == oldSelf}]}, size: {type: string}}`)
			}
			return widget(w, "x", `{zone: z`+v+`, size: s`+v+`}`)
		}, []string{"spec.zone"}},
		"a webhook": {func(w *world, v string) apply.Object {
			if v == "5" {
				mutate(w, "configmaps", func(c *corev1.ConfigMap) error {
					if c.UID != "" && c.Data["key"] != "5" {
						return errors.New("the key is immutable")
					}
					return nil
				})
			}
			return configMap("x", v)
		}, []string{"data.key"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, apply.Options{})
			old, next := c.object(w, "5"), c.object(w, "6")
			w.sync("x Created Missing", old)
			uid := w.live(old).GetUID()
			report, err := w.try(next)
			w.wantReport(report, "x Failed Immutable")
			if immutable, ok := errors.AsType[*apply.ImmutableError](err); !ok || !slices.Equal(immutable.Fields, c.fields) || apierrors.ReasonForError(err) == "" && name != "a webhook" {
				t.Errorf("got %v, want fields %q", err, c.fields)
			}

			w.opts.Policy.Strategy = apply.RecreateIfImmutable
			w.restart()
			w.applier = w.applier.DryRun()
			if w.sync("x Recreated Immutable", next); w.live(old).GetUID() != uid {
				t.Error("a dry run recreated it")
			}
			w.restart()
			if w.sync("x Recreated Immutable", next); w.live(old).GetUID() == uid {
				t.Error("it is the same object")
			}
			w.wantQuiet(next)
		})
	}
}

func TestNothingIsDeletedForAnInvalidReplacement(t *testing.T) {
	for _, strategy := range []apply.Strategy{apply.Recreate, apply.RecreateIfImmutable} {
		w := newWorld(t, apply.Options{Policy: apply.Policy{Strategy: strategy}})
		w.sync("x Created Missing", statefulSet("a", "web:1"))
		version := w.cache()[0].GetResourceVersion()
		for _, serviceName := range []string{"a", "b"} {
			invalid := statefulSet(serviceName, "web:1")
			invalid.Spec.Template.Labels = map[string]string{"app": "x", "bad": "immutable!"}
			if report, err := w.try(invalid); !apierrors.IsInvalid(err) || summary(report) != "x Failed Error" || w.cache()[0].GetResourceVersion() != version {
				t.Errorf("got %s: %v", summary(report), err)
			}
		}
	}
}

func TestRecreationWithOrphanedPods(t *testing.T) {
	w := newWorld(t, apply.Options{Kinds: map[schema.GroupKind]apply.Policy{
		{Group: "apps", Kind: "StatefulSet"}: {Strategy: apply.RecreateIfImmutable, Propagation: metav1.DeletePropagationOrphan},
	}})
	w.sync("x Created Missing, old Created Missing", statefulSet("a", "web:1"), configMap("old", "1"))
	w.sync("x Updated Differs, old Unchanged UpToDate", statefulSet("a", "web:2"), configMap("old", "1"))
	next := statefulSet("b", "web:2")
	if w.sync("x Deleted Immutable, old Skipped WritesPending", next).RequeueAfter == 0 {
		t.Error("no time to look again")
	}
	w.wantField(next, "metadata.finalizers", "[orphan]")
	w.sync("x Skipped Terminating, old Skipped WritesPending", next)
	w.edit(next, "garbage-collector", `{metadata: {finalizers: null}}`)
	w.sync("x Created Missing, old Deleted NotDesired", next)
}

func TestRecreationKeepsAnAutoscalersReplicas(t *testing.T) {
	for _, propagation := range []metav1.DeletionPropagation{metav1.DeletePropagationBackground, metav1.DeletePropagationOrphan} {
		w := newWorld(t, apply.Options{Policy: apply.Policy{Strategy: apply.RecreateIfImmutable, Propagation: propagation}})
		w.sync("x Created Missing", statefulSet("a", "web:1"))
		next := statefulSet("b", "web:1")
		w.edit(next, "autoscaler", `{spec: {replicas: 7}}`)
		must(w.try(next))
		if propagation == metav1.DeletePropagationOrphan {
			w.edit(next, "garbage-collector", `{metadata: {finalizers: null}}`)
			w.sync("x Created Missing", next)
		}
		w.wantField(next, "spec.serviceName", "b")
		w.wantField(next, "spec.replicas", "7")
		w.wantQuiet(next)
	}
}

func TestStrategyByObject(t *testing.T) {
	w := newWorld(t, apply.Options{Concurrency: 1, Override: func(o apply.Object, policy apply.Policy) apply.Policy {
		policy.Strategy = map[string]apply.Strategy{"lazy": apply.OnDelete, "fresh": apply.Recreate}[o.GetName()]
		return policy
	}})
	all := func(value string) objects {
		return objects{configMap("plain", value), configMap("lazy", value), configMap("fresh", value)}
	}
	must(w.try(all("1")...))
	report := w.sync("plain Updated Differs, lazy Skipped OnDelete, fresh Recreated Differs", all("2")...)
	w.wantRequests("PATCH GET post DELETE POST")
	if got := report.Results[1].Diff(); got != "~ data.key: \"1\" -> \"2\"\n" {
		t.Errorf("the change that waits is %q", got)
	}
	w.wantQuiet(all("2")...)
	w.check(w.admin.Delete(t.Context(), w.placed(configMap("lazy", ""))))
	w.sync("plain Unchanged UpToDate, lazy Created Missing, fresh Unchanged UpToDate", all("2")...)

	trimmed := w.cache()
	trimmed[2].(*corev1.ConfigMap).Data = nil
	w.over(trimmed, "plain Unchanged UpToDate, lazy Unchanged UpToDate, fresh Unchanged UpToDate", "GET", all("2")...)
}

func TestOtherRefusalsRecreateNothing(t *testing.T) {
	w := newWorld(t, apply.Options{Policy: apply.Policy{Strategy: apply.RecreateIfImmutable}})
	w.define(`{size: {type: integer, x-kubernetes-validations: [{rule: self >= oldSelf, message: shrinking would lose data}]}}`)
	mutate(w, "configmaps", func(c *corev1.ConfigMap) error {
		if c.UID != "" {
			return errors.New("objects cannot be modified during the freeze")
		}
		return nil
	})
	w.sync("c Created Missing, x Created Missing", configMap("c", "1"), widget(w, "x", `{size: 2}`))
	report, _ := w.try(configMap("c", "2"), widget(w, "x", `{size: 1}`))
	w.wantReport(report, "c Failed Error, x Failed Error")
}

func TestHeadlessServiceCannotBecomeAnother(t *testing.T) {
	w := newWorld(t, apply.Options{})
	with := func(spec string) apply.Object {
		return parse(`{apiVersion: v1, kind: Service, metadata: {name: x}, spec: {ports: [{port: 80}], %s}}`, spec)
	}
	w.sync("x Created Missing", with("clusterIP: None"))
	report, _ := w.try(with("type: ClusterIP"))
	w.wantReport(report, "x Failed Immutable")
	w.sync("x Updated Differs", with("type: ExternalName, externalName: example.test"))
	w.sync("x Updated Differs", with("clusterIP: None"))
	w.opts.Policy.Strategy = apply.RecreateIfImmutable
	w.restart()
	w.sync("x Recreated Immutable", with("type: NodePort"))
}

func TestOutdatedChildKeepsWhatItUses(t *testing.T) {
	w := newWorld(t, apply.Options{Kinds: map[schema.GroupKind]apply.Policy{{Group: "apps", Kind: "Deployment"}: {Strategy: apply.OnDelete}}})
	must(w.try(configMap("v1", "1"), deployment("a", "web:1"), deployment("b", "web:1")))
	next := objects{configMap("v2", "1"), deployment("a", "web:2")}
	w.sync("v2 Created Missing, a Skipped OnDelete, v1 Skipped WritesPending, b Deleted NotDesired", next...)
	w.check(w.admin.Delete(t.Context(), w.placed(next[1])))
	w.sync("v2 Unchanged UpToDate, a Created Missing, v1 Deleted NotDesired", next...)
}

// The record cannot say that the image was rewritten, if another tool made the pod or we died before we could learn.
func TestRewrittenObjectIsNotTakenForOutdated(t *testing.T) {
	for _, strategy := range []apply.Strategy{apply.Recreate, apply.OnDelete} {
		w := newWorld(t, apply.Options{Policy: apply.Policy{Strategy: strategy}})
		mutate(w, "pods", func(p *corev1.Pod) error {
			if c := &p.Spec.Containers[0]; p.UID == "" {
				c.Image = "mirror/" + c.Image
			}
			return nil
		})
		pod := func(name, image string) apply.Object {
			return w.ownedBy(w.parent, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: template(name, image).Spec})
		}
		unlearned := must(merge.Plan(must(merge.New(annotation, merge.Options{})), nil, pod("ours", "web:1"))).Object()
		w.create(unlearned)
		w.create(pod("theirs", "web:1"))
		both := objects{pod("ours", "web:1"), pod("theirs", "web:1")}
		w.sync("ours Recorded Rewritten, theirs Recorded Rewritten", both...)
		w.wantQuiet(both...)
		w.edit(both[0], "someone", `{spec: {containers: [{name: app, image: other}]}}`)
		w.sync(map[apply.Strategy]string{apply.Recreate: "ours Recreated Differs", apply.OnDelete: "ours Skipped OnDelete"}[strategy]+", theirs Unchanged Rewritten", both...)
		w.wantQuiet(both...)
	}
}

func TestRewrittenSecretIsNotRecreatedAgain(t *testing.T) {
	w := newWorld(t, apply.Options{Policy: apply.Policy{Strategy: apply.Recreate}})
	shout(w)
	s := secret("s", "hunter2")
	w.sync("s Created Missing", s)
	uid := w.live(s).GetUID()
	w.passes(func() {}, s)
	w.restart()
	if w.passes(func() {}, s); w.live(s).GetUID() != uid {
		t.Error("it was recreated")
	}
	w.sync("s Recreated Differs", secret("s", "hunter3"))
}
