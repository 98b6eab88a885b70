package main

import (
	"context"
	"fmt"
	"io"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/evenkeel-k8s/evenkeel/merge/apply"
)

// applyStory has a parent gain, change and lose children on a fake client, and counts the requests.
func applyStory(ctx context.Context, w io.Writer) error {
	cluster := dynamicfake.NewSimpleDynamicClient(scheme.Scheme)
	applier, err := apply.New(apply.ForDynamic(cluster, nil), "example.com/applied", apply.Options{})
	if err != nil {
		return err
	}
	parent := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "shop", UID: "1"}}
	settings := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "settings"}, Data: map[string]string{"level": "info"}}
	login := func(password string) apply.Object {
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "login"}, StringData: map[string]string{"password": password}}
	}

	fmt.Fprintln(w, "What goes wrong")
	fmt.Fprintln(w, "  Server-side apply sends every child on every pass, and deletes none that is no longer desired.")
	fmt.Fprintln(w, "With Evenkeel")
	var cache []apply.Object
	for _, pass := range []struct {
		event   string
		desired []apply.Object
	}{
		{"A parent gains two children", []apply.Object{settings, login("one")}},
		{"Nothing has happened", []apply.Object{settings, login("one")}},
		{"One changes and one goes", []apply.Object{login("two")}},
	} {
		cluster.ClearActions()
		report, err := applier.Sync(ctx, parent, cache, pass.desired)
		if err != nil {
			return err
		}
		fmt.Fprintf(w, "  %s: %s, in %d requests.\n", pass.event, report, len(cluster.Actions()))
		cache = nil
		for _, result := range report.Results {
			if cache = append(cache, result.Object()); result.Action == apply.Updated {
				fmt.Fprintf(w, "    %s %s", result.Ref, result.Diff())
			}
		}
	}
	return nil
}
