package informer_test

import (
	"context"
	"errors"
	"log"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/evenkeel-k8s/evenkeel/informer"
)

// newManager returns a manager that caches all parents, and of other kinds only what has the owned label. The keeper
// puts that label back on the parents' children.
func newManager(config *rest.Config, options ctrl.Options, owned informer.Label, parents schema.GroupResource) (ctrl.Manager, *informer.Keeper, error) {
	factory, err := informer.NewFactory(informer.Options{
		Default:   owned.Filters(),
		Resources: map[schema.GroupResource][]informer.Filter{parents: informer.Everything()},
	})
	if err != nil {
		return nil, nil, err
	}
	options.NewCache = func(config *rest.Config, opts cache.Options) (cache.Cache, error) {
		opts.NewInformer = factory.NewInformerFunc(opts.Scheme, opts.Mapper)
		return cache.New(config, opts)
	}
	mgr, err := ctrl.NewManager(config, options)
	if err != nil {
		return nil, nil, err
	}
	core := corev1.SchemeGroupVersion.WithResource
	keeper, err := informer.NewKeeper(factory, metadata.NewForConfigOrDie(config), owned, informer.KeeperOptions{
		Resources: []schema.GroupVersionResource{core("pods"), core("configmaps"), core("services")},
		Ours:      factory.ControlledBy(parents),
	})
	if err != nil {
		return nil, nil, err
	}
	return mgr, keeper, errors.Join(mgr.Add(keeper), mgr.AddReadyzCheck("caches", factory.Check))
}

func Example_controllerRuntime() {
	owned := informer.MustLabel("example.com/managed-by", "my-controller")
	mgr, _, err := newManager(ctrl.GetConfigOrDie(), ctrl.Options{}, owned, schema.GroupResource{Group: "example.com", Resource: "pools"})
	if err == nil {
		err = mgr.Start(context.Background())
	}
	if err != nil {
		log.Fatal(err)
	}
}
