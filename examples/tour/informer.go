package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	metadatafake "k8s.io/client-go/metadata/fake"
	"k8s.io/klog/v2"

	"github.com/evenkeel-k8s/evenkeel/informer"
)

// informerStory upgrades a pipeline controller from a label that users may override to one of its own.
func informerStory(ctx context.Context, w io.Writer) error {
	const managedBy = "app.kubernetes.io/managed-by"
	run := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: "ci", Name: "run", UID: "uid-run"}}
	ours := *metav1.NewControllerRef(run, batchv1.SchemeGroupVersion.WithKind("Job"))
	pod := func(name, manager string, owners ...metav1.OwnerReference) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ci", Name: name, Labels: labels.Set{managedBy: manager}, OwnerReferences: owners}}
	}
	cluster := fake.NewClientset(run, pod("build", "pipelines", ours), pod("test", "helm", ours), pod("stranger", "pipelines"))
	owned, older := informer.MustLabel("pipelines.example/owned", "true"), labels.SelectorFromSet(labels.Set{managedBy: "pipelines"})

	fmt.Fprintln(w, "What goes wrong")
	fmt.Fprintln(w, "  A controller runs the pods build and test. A user has set managed-by=helm on test.")
	for _, selector := range []labels.Selector{older, owned.Selector()} {
		list, err := cluster.CoreV1().Pods("ci").List(ctx, metav1.ListOptions{LabelSelector: selector.String()})
		if err != nil {
			return err
		}
		fmt.Fprintf(w, "  Filtered by %s, its cache has %v.\n", selector, informerNames(list.Items, func(pod corev1.Pod) string { return pod.Name }))
	}
	fmt.Fprintln(w, "With Evenkeel")
	return informerUpgrade(ctx, w, cluster, owned, older)
}

func informerUpgrade(ctx context.Context, w io.Writer, cluster kubernetes.Interface, owned informer.Label, older labels.Selector) error {
	factory, err := informer.NewFactory(informer.Options{
		Default:   owned.Filters(older),
		Resources: map[schema.GroupResource][]informer.Filter{batchv1.Resource("jobs"): informer.Everything()},
	})
	if err != nil {
		return err
	}
	_, jobsErr := informer.For(factory, batchv1.Resource("jobs"), cluster.BatchV1().Jobs)
	pods, podsErr := informer.For(factory, corev1.Resource("pods"), cluster.CoreV1().Pods)
	keeper, err := informer.NewKeeper(factory, metadatafake.NewSimpleMetadataClient(metadatafake.NewTestScheme()), owned, informer.KeeperOptions{
		Resources: []schema.GroupVersionResource{corev1.SchemeGroupVersion.WithResource("pods")},
		Ours:      factory.ControlledBy(batchv1.Resource("jobs")),
	})
	if err := errors.Join(jobsErr, podsErr, err); err != nil {
		return err
	}
	events := make(chan string, 16)
	tell := func(event string, pod *corev1.Pod) { events <- event + " " + pod.Name }
	if _, err := pods.AddEventHandler(informer.Handler[*corev1.Pod]{
		Added:   func(pod *corev1.Pod) { tell("added", pod) },
		Updated: func(_, pod *corev1.Pod) { tell("updated", pod) },
		Left:    func(_, pod *corev1.Pod) { tell("left", pod) },
		Deleted: func(pod *corev1.Pod) { tell("deleted", pod) },
	}); err != nil {
		return err
	}

	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(klog.NewContext(ctx, klog.Logger{}))
	defer stop()
	for _, step := range []struct {
		what   string
		events int
		do     func() error
	}{
		{"It watches both labels as one informer.", 2, func() error {
			running.Go(func() { _ = factory.Run(ctx) })
			return factory.WaitForSync(ctx)
		}},
		{"The keeper labels the pods whose owner is ours.", 2, func() error {
			running.Go(func() { _ = keeper.Start(ctx) })
			return keeper.WaitForMigration(ctx)
		}},
		{"None is left to label, so the old selector goes.", 1, func() error { return factory.Drop(older) }},
		{"Someone strips the labels of build. The keeper puts its own back.", 1, func() error {
			_, err := cluster.CoreV1().Pods("ci").Patch(ctx, "build", types.MergePatchType, []byte(`{"metadata":{"labels":null}}`), metav1.PatchOptions{})
			return err
		}},
	} {
		if err := step.do(); err != nil {
			return err
		}
		var seen []string
		for range step.events {
			select {
			case event := <-events:
				seen = append(seen, event)
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		slices.Sort(seen)
		cached, err := pods.List("", nil)
		if err != nil {
			return err
		}
		fmt.Fprintf(w, "  %s\n    events %q, cache %v\n", step.what, seen, informerNames(cached, (*corev1.Pod).GetName))
	}
	return nil
}

func informerNames[T any](items []T, name func(T) string) (names []string) {
	for _, item := range items {
		names = append(names, name(item))
	}
	slices.Sort(names)
	return names
}
