package apply

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/evenkeel-k8s/evenkeel/merge"
)

// ForConfig returns a client that has the config's rate limit. It makes no request until it is used, and then reads
// the discovery and OpenAPI documents of just the groups that it needs.
func ForConfig(config *rest.Config) (Client, error) {
	if config == nil {
		return nil, errors.New("apply: the config is nil")
	}
	server, err := rest.UnversionedRESTClientFor(dynamic.ConfigFor(config))
	if err != nil {
		return nil, fmt.Errorf("apply: %w", err)
	}
	c := &configClient{
		server: server, discovering: newTurn(),
		mappings: map[schema.GroupVersionKind]*meta.RESTMapping{}, documents: map[string]document{},
	}
	c.dynamicClient = dynamicClient{client: dynamic.New(server), mapping: c.discover}
	return c, nil
}

type configClient struct {
	dynamicClient
	server      *rest.RESTClient
	discovering turn

	mu        sync.Mutex // guards the maps
	mappings  map[schema.GroupVersionKind]*meta.RESTMapping
	documents map[string]document // by pathOf
}

// document is the OpenAPI document of a group and version.
type document struct {
	etag   string
	schema merge.Schema
}

func pathOf(kind schema.GroupVersionKind) string {
	if kind.Group == "" {
		return "api/" + kind.Version
	}
	return "apis/" + kind.GroupVersion().String()
}

func (c *configClient) known(kind schema.GroupVersionKind) *meta.RESTMapping {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.mappings[kind]
}

func (c *configClient) discover(ctx context.Context, kind schema.GroupVersionKind) (*meta.RESTMapping, error) {
	if mapping := c.known(kind); mapping != nil {
		return mapping, nil
	}
	if err := c.discovering.lock(ctx); err != nil {
		return nil, err
	}
	defer c.discovering.unlock()
	if mapping := c.known(kind); mapping != nil {
		return mapping, nil
	}
	var list metav1.APIResourceList
	body, err := c.server.Get().AbsPath(pathOf(kind)).SetHeader("Accept", runtime.ContentTypeJSON).DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(body, &list)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if apierrors.IsForbidden(err) {
		c.mappings[kind] = guessMapping(kind)
	} else if err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("discovering %s: %w", kind.GroupVersion(), err)
	}
	for _, r := range list.APIResources {
		if !strings.Contains(r.Name, "/") {
			found := &meta.RESTMapping{Resource: kind.GroupVersion().WithResource(r.Name), GroupVersionKind: kind.GroupVersion().WithKind(r.Kind), Scope: meta.RESTScopeRoot}
			if c.mappings[found.GroupVersionKind] = found; r.Namespaced {
				found.Scope = meta.RESTScopeNamespace
			}
		}
	}
	if c.mappings[kind] == nil {
		return nil, &meta.NoKindMatchError{GroupKind: kind.GroupKind(), SearchedVersions: []string{kind.Version}}
	}
	return c.mappings[kind], nil
}

// Create forgets a mapping that leads nowhere, since a kind can be defined again with another resource or scope.
func (c *configClient) Create(ctx context.Context, object *unstructured.Unstructured, opts metav1.CreateOptions) (*unstructured.Unstructured, error) {
	stored, err := c.dynamicClient.Create(ctx, object, opts)
	if apierrors.IsNotFound(err) {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.mappings, object.GroupVersionKind())
	}
	return stored, err
}

// Schema asks for the document of the kind's group unless it is unchanged. The REST client does not show an ETag.
func (c *configClient) Schema(ctx context.Context, kind schema.GroupVersionKind) (merge.Schema, error) {
	path := pathOf(kind)
	c.mu.Lock()
	known := c.documents[path]
	c.mu.Unlock()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.server.Get().AbsPath("/openapi/v3", path).URL().String(), nil)
	if err != nil {
		return merge.Schema{}, err
	}
	request.Header.Set("Accept", runtime.ContentTypeJSON)
	request.Header.Set("If-None-Match", known.etag)
	response, err := cmp.Or(c.server.Client, http.DefaultClient).Do(request)
	if err != nil {
		return merge.Schema{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	switch {
	case err != nil || response.StatusCode == http.StatusNotModified:
		return known.schema, err
	case response.StatusCode != http.StatusOK:
		return merge.Schema{}, apierrors.NewGenericServerResponse(response.StatusCode, "get", schema.GroupResource{Resource: "openapi"}, path, "", 0, false)
	}
	s, err := merge.SchemaFromOpenAPI(body)
	if err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.documents[path] = document{response.Header.Get("ETag"), s}
	}
	return s, err
}
