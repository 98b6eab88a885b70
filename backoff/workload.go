package backoff

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Workload is one parent, its pods, and the means to change them. All fields are required unless they say otherwise.
type Workload struct {
	// Parent owns the pods. It must be a copy that may be changed, not the object in a lister's cache.
	Parent interface {
		metav1.Object
		runtime.Object
	}
	// Kind is the parent's, for the pods' owner reference.
	Kind schema.GroupVersionKind
	// Replicas is how many pods are wanted.
	Replicas int32
	// Template gives new pods their labels, annotations, finalizers and spec. Their names begin with its GenerateName,
	// or else with the parent's name. They are made in the parent's namespace, or in the template's if the parent has
	// none. It is not changed.
	Template *corev1.PodTemplateSpec
	// Revision is any string that changes when a new try is worth making at once. The default is the whole template.
	Revision string
	// Pods must hold all the parent's pods, finished ones included. Any that the parent does not control are ignored.
	// It may come from a cache, and is not changed.
	Pods []*corev1.Pod

	// Status points into the parent's status.
	Status *Status
	// Conditions points into the parent's status, and gets [ConditionThrottled]. It is optional.
	Conditions *[]metav1.Condition
	// StatusChanged has the status saved even if nothing here is new, so that the caller's own changes to it need no
	// write of their own. It is optional.
	StatusChanged bool

	// Save writes the parent's status, and must fail if the parent's resourceVersion is stale, as an update does. It
	// is called twice when pods are made, so it must leave the new resourceVersion in Parent, as controller-runtime's
	// client does.
	Save func(ctx context.Context) error
	// Create makes a pod. It may add to the pod, but must keep its name and annotations.
	Create func(ctx context.Context, pod *corev1.Pod) error
	// Delete removes one of Pods, and must not change it.
	Delete func(ctx context.Context, pod *corev1.Pod) error
}

// Items returns pointers to the list's pods, for [Workload.Pods] or [Input.Pods].
func Items(list *corev1.PodList) []*corev1.Pod {
	pods := make([]*corev1.Pod, len(list.Items))
	for i := range list.Items {
		pods[i] = &list.Items[i]
	}
	return pods
}

func (w *Workload) check() error {
	missing := ""
	switch {
	case w.Parent == nil:
		missing = "Parent"
	case w.Kind.Kind == "" || w.Kind.Version == "":
		missing = "Kind"
	case w.Template == nil:
		missing = "Template"
	case w.Status == nil:
		missing = "Status"
	case w.Save == nil:
		missing = "Save"
	case w.Create == nil:
		missing = "Create"
	case w.Delete == nil:
		missing = "Delete"
	default:
		return nil
	}
	return fmt.Errorf("backoff: Workload.%s is not set", missing)
}

func (w *Workload) input(now time.Time) (Input, error) {
	namespace, name, uid := w.Parent.GetNamespace(), w.Parent.GetName(), w.Parent.GetUID()
	in := Input{
		Key:      namespace + "/" + name + "/" + string(uid),
		Replicas: w.Replicas,
		Pods:     make([]*corev1.Pod, 0, len(w.Pods)),
		Revision: w.Revision,
		State:    w.Status.State,
		Now:      now,
	}
	for _, pod := range w.Pods {
		if pod == nil || namespace != "" && pod.Namespace != namespace {
			continue
		}
		// The name and kind tell parents apart under fake clients, which assign no UIDs.
		if ref := metav1.GetControllerOfNoCopy(pod); ref != nil && ref.UID == uid && ref.Name == name && ref.Kind == w.Kind.Kind {
			in.Pods = append(in.Pods, pod)
		}
	}
	if in.Revision == "" {
		template, err := json.Marshal(w.Template)
		if err != nil {
			return Input{}, fmt.Errorf("backoff: Workload.Template: %w", err)
		}
		in.Revision = string(template)
	}
	return in, nil
}

// pod returns a copy of what new pods are made from.
func (w *Workload) pod() *corev1.Pod {
	pod := corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       cmp.Or(w.Parent.GetNamespace(), w.Template.Namespace),
			GenerateName:    cmp.Or(w.Template.GenerateName, w.Parent.GetName()+"-"),
			Labels:          w.Template.Labels,
			Annotations:     w.Template.Annotations,
			Finalizers:      w.Template.Finalizers,
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(w.Parent, w.Kind)},
		},
		Spec: w.Template.Spec,
	}
	return pod.DeepCopy()
}

// create stops at the first failure.
func (w *Workload) create(ctx context.Context, pods iter.Seq[*corev1.Pod]) (created int, err error) {
	for pod := range pods {
		if err := w.Create(ctx, pod); err != nil && !apierrors.IsAlreadyExists(err) {
			return created, err
		}
		created++
	}
	return created, nil
}

// delete goes on after a failure, so that one protected pod does not shield the rest, and returns the first.
func (w *Workload) delete(ctx context.Context, pods []*corev1.Pod) error {
	var first error
	for _, pod := range pods {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := w.Delete(ctx, pod); err != nil && !apierrors.IsNotFound(err) && first == nil {
			first = fmt.Errorf("deleting pod %s: %w", pod.Name, err)
		}
	}
	return first
}
