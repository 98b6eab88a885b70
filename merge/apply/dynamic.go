package apply

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/evenkeel-k8s/evenkeel/internal/fakeclient"
	"github.com/evenkeel-k8s/evenkeel/merge"
)

// ForDynamic adapts a dynamic client, or its fake. With a nil mapper, resources are guessed from kinds as the fake
// guesses them. Schemas come from CustomResourceDefinitions, if the client may get those.
func ForDynamic(client dynamic.Interface, mapper meta.RESTMapper) Client {
	if client == nil {
		return nil
	}
	c := &dynamicClient{client: client, fake: fakeclient.Is(client)}
	c.mapping = func(_ context.Context, kind schema.GroupVersionKind) (*meta.RESTMapping, error) {
		if mapper == nil {
			return guessMapping(kind), nil
		}
		return mapper.RESTMapping(kind.GroupKind(), kind.Version)
	}
	return c
}

type dynamicClient struct {
	client  dynamic.Interface
	mapping func(context.Context, schema.GroupVersionKind) (*meta.RESTMapping, error)
	fake    bool // it would carry a dry run out
}

func (c *dynamicClient) Mapping(ctx context.Context, kind schema.GroupVersionKind) (*meta.RESTMapping, error) {
	return c.mapping(ctx, kind)
}

func (c *dynamicClient) Schema(ctx context.Context, kind schema.GroupVersionKind) (merge.Schema, error) {
	if c.fake {
		return merge.Schema{}, nil
	}
	return schemaFromDefinition(ctx, c, kind)
}

func (c *dynamicClient) resource(ctx context.Context, kind schema.GroupVersionKind, namespace string) (dynamic.ResourceInterface, error) {
	mapping, err := c.mapping(ctx, kind)
	if err != nil {
		return nil, err
	}
	return c.client.Resource(mapping.Resource).Namespace(namespace), nil
}

func (c *dynamicClient) withholds(dryRun []string) bool {
	return c.fake && slices.Contains(dryRun, metav1.DryRunAll)
}

func (c *dynamicClient) Get(ctx context.Context, ref Ref) (*unstructured.Unstructured, error) {
	resource, err := c.resource(ctx, ref.Kind, ref.Namespace)
	if err != nil {
		return nil, err
	}
	return resource.Get(ctx, ref.Name, metav1.GetOptions{})
}

func (c *dynamicClient) Create(ctx context.Context, object *unstructured.Unstructured, opts metav1.CreateOptions) (*unstructured.Unstructured, error) {
	resource, err := c.resource(ctx, object.GroupVersionKind(), object.GetNamespace())
	if err != nil || c.withholds(opts.DryRun) {
		return object, err
	}
	return resource.Create(ctx, object, opts)
}

func (c *dynamicClient) Patch(ctx context.Context, ref Ref, patch []byte, opts metav1.PatchOptions) (*unstructured.Unstructured, error) {
	resource, err := c.resource(ctx, ref.Kind, ref.Namespace)
	if err != nil || c.withholds(opts.DryRun) {
		return ref.stub(), err
	}
	return resource.Patch(ctx, ref.Name, types.JSONPatchType, patch, opts)
}

func (c *dynamicClient) Delete(ctx context.Context, ref Ref, opts metav1.DeleteOptions) error {
	resource, err := c.resource(ctx, ref.Kind, ref.Namespace)
	if err != nil || c.withholds(opts.DryRun) {
		return err
	}
	return resource.Delete(ctx, ref.Name, opts)
}
