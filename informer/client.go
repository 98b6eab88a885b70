package informer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/evenkeel-k8s/evenkeel/internal/fakeclient"
)

// client lists and watches one resource.
type client struct {
	list  func(ctx context.Context, namespace string, opts metav1.ListOptions) (runtime.Object, error)
	watch func(ctx context.Context, namespace string, opts metav1.ListOptions) (watch.Interface, error)
	// patch sends a merge patch. Only keepers use it.
	patch func(ctx context.Context, name cache.ObjectName, data []byte) (Object, error)
	// example has the objects' type. It may be a nil pointer.
	example       any
	clusterScoped bool
	fake          bool
}

// clientOf adapts the clients that in returns. origin is one of them, or what made them.
func clientOf[T Object, L runtime.Object, C interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}](in func(namespace string) C, origin any) client {
	return client{
		list: func(ctx context.Context, namespace string, opts metav1.ListOptions) (runtime.Object, error) {
			return in(namespace).List(ctx, opts)
		},
		watch: func(ctx context.Context, namespace string, opts metav1.ListOptions) (watch.Interface, error) {
			return in(namespace).Watch(ctx, opts)
		},
		patch: func(ctx context.Context, name cache.ObjectName, data []byte) (Object, error) {
			c, ok := any(in(name.Namespace)).(interface {
				Patch(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (T, error)
			})
			if !ok {
				return nil, errors.New("the client has no method Patch")
			}
			return c.Patch(ctx, name.Name, types.MergePatchType, data, metav1.PatchOptions{})
		},
		example: *new(T),
		fake:    fakeclient.Is(origin),
	}
}

// page makes one list request.
func (c client) page(ctx context.Context, namespace string, opts metav1.ListOptions) (runtime.Object, metav1.ListMeta, error) {
	if opts.Limit > 0 { // The server gives up after a minute. A request that outlives that has stalled on the way.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 2*time.Minute)
		defer cancel()
	}
	list, err := c.list(ctx, namespace, opts)
	if err != nil {
		return nil, metav1.ListMeta{}, err
	}
	page, err := meta.ListAccessor(list)
	if err == nil && !c.fake {
		err = checkVersion(page.GetResourceVersion())
	}
	if err != nil {
		return nil, metav1.ListMeta{}, err
	}
	return list, metav1.ListMeta{
		ResourceVersion:    page.GetResourceVersion(),
		Continue:           page.GetContinue(),
		RemainingItemCount: page.GetRemainingItemCount(),
	}, nil
}

// eachObject visits the items of a page. Each is a copy of its own, so that keeping one does not keep the page.
func eachObject(list runtime.Object, visit func(Object) error) error {
	return meta.EachListItemWithAlloc(list, func(item runtime.Object) error {
		obj, err := asObject(item)
		if err != nil {
			return err
		}
		return visit(obj)
	})
}

func asObject(item runtime.Object) (Object, error) {
	obj, ok := item.(Object)
	if !ok {
		return nil, fmt.Errorf("got a %T, which has no object metadata", item)
	}
	return obj, nil
}
