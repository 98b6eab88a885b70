package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-k8s/evenkeel/selector"
	"github.com/evenkeel-k8s/evenkeel/selector/audit"
)

// selectorStory follows a VerticalPodAutoscaler that borrows its Deployment's selector.
func selectorStory(_ context.Context, w io.Writer) error {
	probe := &appsv1.Deployment{ObjectMeta: selectorMeta("probe", nil, "")}
	probe.Spec.Selector, probe.Spec.Template = selectorTemplate("probe", labels.Set{"stack": "search"})
	store := &appsv1.StatefulSet{ObjectMeta: selectorMeta("store", nil, "")}
	store.Spec.Selector, store.Spec.Template = selectorTemplate("store", labels.Set{"stack": "search", "role": "store"})
	replicaSet := &appsv1.ReplicaSet{ObjectMeta: selectorMeta("probe-5b6c", probe, "Deployment")}
	pods := []*corev1.Pod{
		selectorPod(selectorMeta("probe-5b6c-x", replicaSet, "ReplicaSet"), probe.Spec.Template),
		selectorPod(selectorMeta("store-0", store, "StatefulSet"), store.Spec.Template),
		selectorPod(selectorMeta("store-1", store, "StatefulSet"), store.Spec.Template),
	}
	vpa := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "autoscaling.k8s.io/v1", "kind": "VerticalPodAutoscaler",
		"metadata": map[string]any{"name": "probe"},
		"spec":     map[string]any{"targetRef": map[string]any{"apiVersion": "apps/v1", "kind": "Deployment", "name": "probe"}},
	}}

	borrowed, err := selector.FromLabelSelector(probe.Spec.Selector)
	if err != nil {
		return err
	}
	fmt.Fprintln(w, "What goes wrong")
	fmt.Fprintf(w, "  An autoscaler for Deployment probe finds pods by its selector, %s.\n", borrowed)
	selectorRecommend(w, slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool {
		return !borrowed.Matches(labels.Set(pod.Labels))
	}))

	fmt.Fprintln(w, "With Evenkeel")
	cache := map[types.UID]metav1.Object{replicaSet.UID: replicaSet, store.UID: store}
	matches := selector.Resolve(probe, borrowed, pods, func(_ string, ref metav1.OwnerReference) (metav1.Object, error) {
		return cache[ref.UID], nil
	})
	for _, pod := range matches.Foreign {
		fmt.Fprintf(w, "  %s matches, but belongs to %s %s.\n", pod.Object.Name, pod.Owner.Kind, pod.Owner.Name)
	}
	selectorRecommend(w, matches.Owned)

	findings, err := audit.Check(vpa, []runtime.Object{probe, store}, audit.Options{})
	for _, f := range findings {
		fmt.Fprintf(w, "  The audit sees it in the manifests: %s [%s], on pods with %s.\n", f.Severity, f.Rule, labels.Set(f.Labels))
		fmt.Fprintf(w, "    %s\n", f.Consequence)
	}
	return err
}

func selectorRecommend(w io.Writer, pods []*corev1.Pod) {
	var names []string
	containers := map[string]bool{}
	for _, pod := range pods {
		names, containers[pod.Spec.Containers[0].Name] = append(names, pod.Name), true
	}
	fmt.Fprintf(w, "  It measures %v, and recommends for the containers %v.\n", names, slices.Sorted(maps.Keys(containers)))
}

func selectorMeta(name string, controller metav1.Object, kind string) metav1.ObjectMeta {
	meta := metav1.ObjectMeta{Name: name, UID: types.UID("uid-" + name)}
	if controller != nil {
		meta.OwnerReferences = append(meta.OwnerReferences, *metav1.NewControllerRef(controller, appsv1.SchemeGroupVersion.WithKind(kind)))
	}
	return meta
}

func selectorTemplate(container string, set labels.Set) (*metav1.LabelSelector, corev1.PodTemplateSpec) {
	return &metav1.LabelSelector{MatchLabels: set}, corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: set},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: container}}},
	}
}

func selectorPod(meta metav1.ObjectMeta, template corev1.PodTemplateSpec) *corev1.Pod {
	meta.Labels = template.Labels
	return &corev1.Pod{ObjectMeta: meta, Spec: template.Spec}
}
