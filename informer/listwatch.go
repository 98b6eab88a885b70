package informer

import (
	"context"
	"fmt"
	"reflect"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/evenkeel-k8s/evenkeel/internal/typednil"
)

// run keeps a reflector running for the source until ctx ends or the source is dropped.
func (s *source) run(ctx context.Context) {
	u := s.union
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	helpers.Go(func() {
		select {
		case <-s.dropped:
			cancel()
		case <-ctx.Done():
		}
	})

	var store cache.ReflectorStore = s
	if u.client.fake {
		store = fakeSource{s}
	}
	reflector := cache.NewReflectorWithOptions(&cache.ListWatch{
		ListWithContextFunc: s.list,
		WatchFuncWithContext: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
			return s.watch(ctx, opts, &helpers)
		},
	}, nil, store, cache.ReflectorOptions{
		Logger:          new(klog.FromContext(ctx)),
		Name:            "evenkeel/informer",
		TypeDescription: u.resource.String(),
		Clock:           impatientClock{ctx: ctx},
	})
	_ = reflectorDelays().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		if err := reflector.ListAndWatchWithContext(ctx); err != nil && ctx.Err() == nil {
			u.onError(ctx, reflector, err)
		}
		return false, nil
	})
}

// fail records a failed request, unless it is of a kind that a reflector gets over by listing again.
func (s *source) fail(ctx context.Context, verb string, err error) error {
	if ctx.Err() != nil || expired(err) || apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge) {
		return err
	}
	failure := requestError(s.union.resource, verb, s.namespace, s.filter.narrow(metav1.ListOptions{}), err)
	s.locked(func(u *union) { u.health.set(s, failure) })
	return failure
}

func expired(err error) bool { return apierrors.IsResourceExpired(err) || apierrors.IsGone(err) }

// list returns one page, transformed, so that a long list is never in memory at full size.
func (s *source) list(ctx context.Context, opts metav1.ListOptions) (_ runtime.Object, err error) {
	defer func() {
		if err != nil {
			err = s.fail(ctx, "list", err)
		}
	}()
	if opts.ResourceVersion == "0" {
		opts.ResourceVersion = "" // "0" allows any age, and servers do not page it.
	}
	pinned := opts.Continue == "" && s.needsPin()
	if pinned {
		if opts.ResourceVersion, err = s.union.pin.get(ctx, s); err != nil {
			return nil, err
		}
		opts.ResourceVersionMatch = metav1.ResourceVersionMatchExact
	}
	list, listMeta, err := s.union.client.page(ctx, s.namespace, s.filter.narrow(opts))
	if err != nil {
		if pinned && expired(err) {
			s.union.pin.renew(s.union, version(opts.ResourceVersion))
		}
		return nil, err
	}
	page := &metainternalversion.List{ListMeta: listMeta}
	err = eachObject(list, func(item Object) error {
		obj, err := s.accept(item)
		page.Items = append(page.Items, obj)
		return err
	})
	return page, err
}

// accept checks and transforms an object that the server says matches.
func (s *source) accept(item runtime.Object) (Object, error) {
	obj, err := asObject(item)
	switch {
	case err != nil:
		return nil, err
	case s.union.client.fake:
		return obj.DeepCopyObject().(Object), nil // A fake may hand out its own copy.
	case !s.filter.admits(obj):
		return nil, fmt.Errorf("got %s, which does not match: the selector did not reach the server (do controller-runtime's cache options set one too?)",
			cache.MetaObjectToName(obj))
	}
	if err := checkVersion(obj.GetResourceVersion()); err != nil {
		return nil, err
	}
	return s.union.prepare(obj)
}

func checkVersion(v string) error {
	if _, err := resourceversion.CompareResourceVersion(v, v); err != nil {
		return fmt.Errorf("the server's versions cannot be put in order: %w", err)
	}
	return nil
}

// prepare transforms an object, and keeps what the union tells objects and versions apart by.
func (u *union) prepare(obj Object) (Object, error) {
	name, uid, resourceVersion := cache.MetaObjectToName(obj), obj.GetUID(), obj.GetResourceVersion()
	result, err := u.transform(obj)
	if err != nil {
		return nil, fmt.Errorf("transforming %s: %w", name, err)
	}
	if reflect.TypeOf(result) != reflect.TypeOf(obj) || typednil.Is(result) || cache.MetaObjectToName(result.(Object)) != name {
		return nil, fmt.Errorf("transforming %s: the result, a %T, is not a %T of that name", name, result, obj)
	}
	if obj = result.(Object); obj.GetUID() != uid || obj.GetResourceVersion() != resourceVersion {
		obj.SetUID(uid)
		obj.SetResourceVersion(resourceVersion)
	}
	return obj, nil
}
