package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	appsclient "k8s.io/client-go/kubernetes/typed/apps/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/retry"

	"github.com/evenkeel-k8s/evenkeel/merge"
)

// mergeStory follows a Deployment that mounts five files of one ConfigMap: in memory, or on kubeconfig's cluster.
func mergeStory(ctx context.Context, w io.Writer, kubeconfig string) (err error) {
	if kubeconfig == "" {
		return mergeMounts(ctx, w, fake.NewSimpleClientset().AppsV1().Deployments("tour"))
	}
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	config.Timeout = 30 * time.Second
	cluster, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	// An interrupt must not leave the namespace behind.
	namespaces, lasting := cluster.CoreV1().Namespaces(), context.WithoutCancel(ctx)
	namespace, err := namespaces.Create(lasting, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "evenkeel-tour-"}}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, namespaces.Delete(lasting, namespace.Name, metav1.DeleteOptions{})) }()
	fmt.Fprintf(w, "On %s, in namespace %s, which is removed afterwards.\n", config.Host, namespace.Name)
	return mergeMounts(ctx, w, cluster.AppsV1().Deployments(namespace.Name))
}

func mergeMounts(ctx context.Context, w io.Writer, deployments appsclient.DeploymentInterface) error {
	desired := mergeDeployment("a", "b", "c", "d", "e")
	app := &desired.Spec.Template.Spec.Containers[0]
	byName := slices.CompactFunc(slices.Clone(app.VolumeMounts), func(a, b corev1.VolumeMount) bool { return a.Name == b.Name })
	fmt.Fprintln(w, "What goes wrong")
	fmt.Fprintf(w, "  A Deployment mounts %d files of one ConfigMap. A merge that keys mounts by name keeps %d,\n", len(app.VolumeMounts), len(byName))
	fmt.Fprintln(w, "  never reaches what it wants, and writes for ever.")

	fmt.Fprintln(w, "With Evenkeel")
	m, err := merge.New("example.com/applied", merge.Options{})
	if err != nil {
		return err
	}
	pass := func(when string) error {
		// On a real cluster, the Deployment controller writes too.
		return retry.RetryOnConflict(retry.DefaultBackoff, func() error { return mergePass(ctx, w, when, m, deployments, desired) })
	}
	for _, when := range []string{"First pass", "Second pass"} {
		if err := pass(when); err != nil {
			return err
		}
	}
	const mount = `[{"op": "add", "path": "/spec/template/spec/containers/0/volumeMounts/-", "value": {"name": "conf", "mountPath": "/debug"}}]`
	if _, err := deployments.Patch(ctx, desired.Name, types.JSONPatchType, []byte(mount), metav1.PatchOptions{}); err != nil {
		return err
	}
	if err := pass("Someone else mounts /debug"); err != nil {
		return err
	}
	app.Image, app.VolumeMounts = "app:2", slices.Delete(app.VolumeMounts, 2, 3)
	if err := pass("We change the image and drop a mount"); err != nil {
		return err
	}
	return pass("Next pass")
}

// mergePass is one pass of a controller.
func mergePass(ctx context.Context, w io.Writer, when string, m *merge.Merger, deployments appsclient.DeploymentInterface, desired *appsv1.Deployment) error {
	live, err := deployments.Get(ctx, desired.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		live = nil
	} else if err != nil {
		return err
	}
	result, err := merge.Plan(m, live, desired)
	if err != nil {
		return err
	}
	did, changes := "no write", []merge.Change(nil)
	if live == nil {
		did = "create"
		live, err = deployments.Create(ctx, result.Object(), metav1.CreateOptions{})
	} else if result.Changed() {
		did, changes = "patch", result.Changes()
		live, err = deployments.Patch(ctx, desired.Name, types.JSONPatchType, result.Patch(), metav1.PatchOptions{})
	}
	if err != nil {
		return err
	}
	var paths []string
	for _, mount := range live.Spec.Template.Spec.Containers[0].VolumeMounts {
		paths = append(paths, mount.MountPath)
	}
	fmt.Fprintf(w, "  %-38s%-10s%v\n", when+":", did, paths)
	for _, change := range changes {
		fmt.Fprintf(w, "    %s\n", change)
	}
	return nil
}

// mergeDeployment has no replicas, so that it starts nothing on a real cluster.
func mergeDeployment(files ...string) *appsv1.Deployment {
	d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "app"}, Spec: appsv1.DeploymentSpec{Replicas: new(int32(0))}}
	d.Spec.Selector, d.Spec.Template = selectorTemplate("app", map[string]string{"app": "tour"})
	pod := &d.Spec.Template.Spec
	pod.Volumes = []corev1.Volume{{Name: "conf", VolumeSource: corev1.VolumeSource{
		ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: "conf"}},
	}}}
	pod.Containers[0].Image = "app:1"
	for _, file := range files {
		pod.Containers[0].VolumeMounts = append(pod.Containers[0].VolumeMounts, corev1.VolumeMount{Name: "conf", MountPath: "/etc/" + file, SubPath: file})
	}
	return d
}
