package apply_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/evenkeel-k8s/evenkeel/merge"
	"github.com/evenkeel-k8s/evenkeel/merge/apply"
	"github.com/evenkeel-k8s/evenkeel/test/internal/apiserver"
	"github.com/evenkeel-k8s/evenkeel/test/internal/kube"
)

func (w *world) ownedBy(parent, child apply.Object) apply.Object {
	child = w.placed(child)
	w.check(controllerutil.SetControllerReference(parent, child, w.admin.Scheme()))
	return child
}

func TestOthersObjectsAreLeftAlone(t *testing.T) {
	w := newWorld(t, apply.Options{Policy: apply.Policy{Adopt: true, Strategy: apply.Recreate}})
	ours := w.parent
	w.parent = w.newParent("rival")
	w.sync("c Created Missing", configMap("c", "theirs"))
	before := w.cache()
	w.parent = ours
	for _, cache := range []objects{before, nil} {
		report, err := w.syncFrom(cache, configMap("c", "ours"))
		w.wantReport(report, "c Failed NotOwned")
		if owner, ok := errors.AsType[*apply.OwnerError](err); !ok || owner.Owner.Name != "rival" || !strings.Contains(err.Error(), "ServiceAccount "+w.namespace+"/rival") {
			t.Errorf("got %v", err)
		}
	}
	if _, err := w.applier.Apply(t.Context(), nil, before[0], w.placed(configMap("c", "ours"))); err == nil {
		t.Error("with no parent, someone's child was changed")
	}
	w.sync("")
	if diff := cmp.Diff(before, w.cache()); diff != "" {
		t.Error(diff)
	}
}

func TestAdoptionIsOnRequest(t *testing.T) {
	for strategy, want := range map[apply.Strategy]string{
		apply.InPlace: "c Updated Adopted", apply.OnDelete: "c Updated Adopted", apply.Recreate: "c Recreated Differs",
	} {
		w := newWorld(t, apply.Options{})
		c := configMap("c", "ours")
		w.create(configMap("c", "theirs"))
		report, _ := w.try(c)
		w.wantReport(report, "c Failed NotOwned")
		w.opts.Policy = apply.Policy{Adopt: true, Strategy: strategy}
		w.restart()
		w.sync(want, c)
		w.wantField(c, "data.key", map[bool]string{true: "theirs", false: "ours"}[strategy == apply.OnDelete])
		w.wantQuiet(c)
		if report, _ = w.try(c); (report.Unfinished() != nil) != (strategy == apply.OnDelete) {
			t.Errorf("strategy %d leaves %v unfinished", strategy, report.Unfinished())
		}
		w.sync("c Deleted NotDesired")
	}
}

func TestAdoptionAloneRecreatesNothing(t *testing.T) {
	w := newWorld(t, apply.Options{Policy: apply.Policy{Adopt: true, Strategy: apply.Recreate}})
	far := configMap("far", "1")
	far.Namespace = kube.Namespace(t, apiserver.Config(t))
	w.create(configMap("near", "1"))
	w.create(far)
	w.sync("near Updated Adopted, far Updated Adopted", configMap("near", "1"), far)
}

func TestParentBeingDeletedGetsNoNewChildren(t *testing.T) {
	w := newWorld(t, apply.Options{Policy: apply.Policy{Adopt: true}})
	w.sync("kept Created Missing, dropped Created Missing", configMap("kept", "1"), configMap("dropped", "1"))
	w.create(configMap("orphan", "1"))
	w.parent.SetDeletionTimestamp(new(metav1.Now()))
	w.sync("kept Updated Differs, new Skipped ParentDeleting, orphan Skipped ParentDeleting, dropped Deleted NotDesired",
		configMap("kept", "2"), configMap("new", "1"), configMap("orphan", "1"))
	w.wantRequests("PATCH DELETE")
}

func TestChildrenThatCannotHaveAnOwnerReference(t *testing.T) {
	w := newWorld(t, apply.Options{})
	far := configMap("far", "1")
	far.Namespace = kube.Namespace(t, apiserver.Config(t))
	role := parse(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %s, namespace: ignored}}`, w.namespace)
	w.sync("far Created Missing, "+w.namespace+" Created Missing", far, role)
	w.wantQuiet(far, role)
	for _, child := range w.cache() {
		parent, _ := apply.ParentOf(child)
		if child.GetOwnerReferences() != nil || child.GetLabels()[apply.ParentLabel] != string(w.parent.GetUID()) || parent.String() != "ServiceAccount "+w.namespace+"/parent" {
			t.Errorf("%s has owners %v, labels %v and parent %v", child.GetName(), child.GetOwnerReferences(), child.GetLabels(), parent)
		}
	}

	// A namesake is another parent, but may adopt.
	w.check(w.admin.Delete(t.Context(), w.parent))
	w.parent = w.newParent("parent")
	w.sync("")
	report, _ := w.try(far)
	w.wantReport(report, "far Failed NotOwned")
	w.opts.Policy.Adopt = true
	w.restart()
	w.sync("far Updated Adopted, "+w.namespace+" Updated Adopted", far, role)

	w.parent.SetDeletionTimestamp(new(metav1.Now()))
	w.sync("far Deleted NotDesired, " + w.namespace + " Deleted NotDesired")
	if left := w.cache(); left != nil {
		t.Errorf("%v are left", left)
	}
}

func TestClusterScopedParent(t *testing.T) {
	w := newWorld(t, apply.Options{})
	w.parent = w.create(parse(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %s}}`, w.namespace))
	c := w.placed(configMap("c", "1"))
	w.sync("c Created Missing", c)
	w.wantField(c, "metadata.ownerReferences.0.kind", "ClusterRole")
	if _, err := w.try(configMap("nowhere", "1")); err == nil || !strings.Contains(err.Error(), "no namespace") {
		t.Errorf("got %v", err)
	}
}

func TestDeletesTouchOnlyWhatWeApplied(t *testing.T) {
	w := newWorld(t, apply.Options{})
	w.sync("applied Created Missing", configMap("applied", "1"))
	copied := configMap("copied", "1")
	copied.Annotations = w.cache()[0].GetAnnotations()
	w.know(w.create(w.ownedBy(w.parent, configMap("unrecorded", "1"))), w.create(w.ownedBy(w.parent, copied)), w.create(configMap("stranger", "1")))
	w.sync("applied Deleted NotDesired, unrecorded Skipped NoRecord, copied Skipped NoRecord")
	w.wantRequests("DELETE")
}

func TestDeletesHavePreconditions(t *testing.T) {
	w := newWorld(t, apply.Options{Concurrency: 1})
	all := objects{configMap("replaced", "1"), configMap("released", "1"), configMap("touched", "1")}
	w.sync("replaced Created Missing, released Created Missing, touched Created Missing", all...)
	stale := w.cache()
	w.check(w.admin.Delete(t.Context(), stale[0]))
	w.create(all[0])
	w.edit(all[1], "someone", `{metadata: {ownerReferences: null}}`)
	w.edit(all[2], "someone", `{data: {more: x}}`)
	w.over(stale, "replaced Unchanged Gone, released Skipped NotOwned, touched Deleted NotDesired", "DELETE GET DELETE GET DELETE GET DELETE")
	if left := w.cache(); len(left) != 2 {
		t.Errorf("%d objects are left", len(left))
	}
}

func TestDataIsDeletedOnlyOnRequest(t *testing.T) {
	w := newWorld(t, apply.Options{Policy: apply.Policy{Strategy: apply.RecreateIfImmutable}})
	claim := func(mode string) apply.Object {
		return parse(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [%s], resources: {requests: {storage: 1Gi}}}}`, mode)
	}
	space := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.namespace + "-child"}}
	crd := definition(w, `{}`)
	each := func(outcome string) string {
		return "data " + outcome + ", " + space.Name + " " + outcome + ", " + crd.GetName() + " " + outcome
	}
	w.sync(each("Created Missing"), claim("ReadWriteOnce"), space, crd)
	w.sync(each("Skipped Protected"))
	report, _ := w.try(claim("ReadWriteMany"))
	if r := report.Results[0]; r.Action != apply.Failed || r.Reason != apply.ReasonImmutable {
		t.Errorf("got %v", r)
	}
	w.opts.Policy.DeleteProtected = true
	w.restart()
	w.sync(each("Deleted NotDesired"))
}

func TestTerminatingChild(t *testing.T) {
	w := newWorld(t, apply.Options{})
	held := configMap("held", "1")
	held.Finalizers = []string{"example.test/hold"}
	w.sync("held Created Missing, old Created Missing", held, configMap("old", "1"))
	w.check(w.admin.Delete(t.Context(), w.placed(held)))
	if w.sync("held Skipped Terminating, old Skipped WritesPending", held).RequeueAfter == 0 {
		t.Error("no time to look again")
	}
	w.wantRequests("")
	held.Finalizers = nil
	w.sync("held Updated Terminating, old Skipped WritesPending", held)
	w.sync("held Created Missing, old Deleted NotDesired", held)
}

func TestTerminatingChildGetsNoFinalizerBack(t *testing.T) {
	w := newWorld(t, apply.Options{Policy: apply.Policy{Strategy: apply.RecreateIfImmutable}})
	c := configMap("c", "1")
	c.Finalizers = []string{"example.test/ours"}
	w.sync("c Created Missing", c)
	w.edit(c, "someone", `{metadata: {finalizers: [example.test/theirs], $deleteFromPrimitiveList/finalizers: [example.test/ours]}}`)
	w.check(w.admin.Delete(t.Context(), w.placed(c)))
	w.sync("c Skipped Terminating", c)
	w.wantRequests("")
}

func TestObservedInAnotherNamespaceThanTheParents(t *testing.T) {
	w := newWorld(t, apply.Options{Policy: apply.Policy{Adopt: true}})
	far := configMap("c", "theirs")
	far.Namespace = kube.Namespace(t, apiserver.Config(t))
	if _, err := w.applier.Apply(t.Context(), w.parent, w.create(far), configMap("c", "ours")); err == nil {
		t.Error("no error")
	}
	w.wantField(far, "data.key", "theirs")
}

// A CreateOrUpdate user moves over, and back, and no pod is rolled.
func TestMovingFromCreateOrUpdate(t *testing.T) {
	w := newWorld(t, apply.Options{Merge: merge.Options{AdoptManagers: []string{"old-operator"}}})
	web := deployment("web", "web:1")
	createOrUpdate := func() {
		d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "web", Namespace: w.namespace}}
		must(controllerutil.CreateOrUpdate(t.Context(), client.WithFieldOwner(w.admin, "old-operator"), d, func() error {
			d.Labels, d.Spec.Selector, d.Spec.Template = map[string]string{"dropped": "x"}, web.Spec.Selector, *web.Spec.Template.DeepCopy()
			return controllerutil.SetControllerReference(w.parent, d, w.admin.Scheme())
		}))
	}
	createOrUpdate()
	pods := w.field(web, "spec.template")
	w.sync("web Updated Differs", web)
	w.wantField(web, "metadata.labels", "<nil>")
	w.wantField(web, "spec.template", pods)
	w.wantQuiet(web)
	createOrUpdate()
	w.wantField(web, "spec.template", pods)
}
