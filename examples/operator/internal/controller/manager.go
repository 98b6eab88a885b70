// Package controller has the two controllers of WorkerPools: one looks after pools, and one stops sidecars.
package controller

import (
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	v1 "github.com/evenkeel-k8s/evenkeel/examples/operator/api/v1"
	"github.com/evenkeel-k8s/evenkeel/informer"
)

// owned is on all that the operator makes, and its cache holds no other pod, ConfigMap or Service.
var owned = informer.MustLabel("evenkeel.example/managed-by", "workerpool")

// NewManager returns a manager that runs both controllers. It sets the scheme and the cache in options.
func NewManager(ctx context.Context, config *rest.Config, options ctrl.Options) (ctrl.Manager, error) {
	pools := v1.GroupVersion.WithResource("workerpools").GroupResource()
	factory, err := informer.NewFactory(informer.Options{
		Default: owned.Filters(),
		Resources: map[schema.GroupResource][]informer.Filter{
			pools:                           informer.Everything(),
			appsv1.Resource("deployments"):  informer.Everything(),
			appsv1.Resource("statefulsets"): informer.Everything(),
			appsv1.Resource("daemonsets"):   informer.Everything(),
		},
		Transform: informer.Compact(informer.CompactOptions{Share: true}),
	})
	options.Scheme = runtime.NewScheme()
	if err := errors.Join(err, scheme.AddToScheme(options.Scheme), v1.AddToScheme(options.Scheme)); err != nil {
		return nil, err
	}
	options.NewCache = func(config *rest.Config, opts cache.Options) (cache.Cache, error) {
		opts.NewInformer = factory.NewInformerFunc(opts.Scheme, opts.Mapper)
		return cache.New(config, opts)
	}
	options.Controller.MaxConcurrentReconciles = 8
	mgr, err := ctrl.NewManager(config, options)
	if err != nil {
		return nil, err
	}

	// The keeper puts the label back on a child that loses it, which would otherwise vanish from the cache.
	ours, core := factory.ControlledBy(pools), corev1.SchemeGroupVersion.WithResource
	keeper, err := informer.NewKeeper(factory, metadata.NewForConfigOrDie(config), owned, informer.KeeperOptions{
		Resources: []schema.GroupVersionResource{core("pods"), core("configmaps"), core("services")},
		Ours:      ours,
	})
	if err != nil {
		return nil, err
	}
	return mgr, errors.Join(
		mgr.Add(keeper),
		mgr.AddReadyzCheck("caches", factory.Check),
		addPoolController(ctx, mgr, keeper),
		addSidecarController(mgr, ours),
	)
}
