package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/pager"

	"github.com/evenkeel-k8s/evenkeel/selector/audit"
)

// readCluster adds every kind that the auditor reads and the cluster serves. It only lists.
func readCluster(ctx context.Context, opts options, described []audit.Kind, auditor *audit.Auditor, r *report, progress func(string)) error {
	defer progress("")
	config, namespace, err := loadConfig(opts)
	if err != nil {
		return err
	}
	progress("Connecting to " + config.Host)
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	served, err := client.ServerPreferredResources()
	failed, partial := discovery.GroupDiscoveryFailedErrorGroups(err)
	if err != nil && !partial {
		return fmt.Errorf("reaching the cluster: %w", err)
	}

	for _, kind := range auditor.Kinds() {
		resource, ok := find(served, kind)
		switch {
		case !ok && slices.ContainsFunc(described, func(k audit.Kind) bool { return k.Group == kind.Group && k.Kind == kind.Kind }):
			r.fail(opts.kinds, fmt.Errorf("the cluster does not serve %s", kind))
		case !ok: // Not installed, unless its group did not answer.
			for version, err := range failed {
				if version.Group == kind.Group {
					r.fail("discovering "+kind.String(), err)
				}
			}
		case kind.Kind == "Namespace" && namespace != metav1.NamespaceAll:
			// Their labels matter only between namespaces, and few users may list them.
		default:
			name := schema.GroupResource{Group: resource.Group, Resource: resource.Name}.String()
			progress(fmt.Sprintf("Listing %s; %s so far", name, count(r.Read, "object")))
			r.fail("listing "+name, list(ctx, config, resource, namespace, opts.chunkSize, func(object runtime.Object) error {
				r.fail(name, auditor.Add(object))
				if r.Read++; r.Read%500 == 0 {
					progress(fmt.Sprintf("Listing %s; %s so far", name, count(r.Read, "object")))
				}
				return nil
			}))
		}
	}
	if r.Read == 0 && len(r.Errors) == 0 && namespace != metav1.NamespaceAll {
		return checkNamespace(ctx, config, namespace)
	}
	return nil
}

func loadConfig(opts options) (config *rest.Config, namespace string, err error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = opts.kubeconfig
	overrides := &clientcmd.ConfigOverrides{CurrentContext: opts.context}
	overrides.Context.Namespace = opts.namespace
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
	if config, err = loader.ClientConfig(); clientcmd.IsEmptyConfig(err) {
		return nil, "", errors.New("no files were named, and there is no kubeconfig for a cluster; see --help")
	} else if err != nil {
		return nil, "", err
	}
	config.Timeout, config.WarningHandler = opts.timeout, rest.NoWarnings{}
	config.QPS = -1 // Lists go one page at a time.
	if !opts.allNamespaces {
		namespace, _, err = loader.Namespace()
	}
	return config, namespace, err
}

// find returns the resource of a kind, with its group and version set.
func find(served []*metav1.APIResourceList, kind schema.GroupKind) (metav1.APIResource, bool) {
	for _, resources := range served {
		version, err := schema.ParseGroupVersion(resources.GroupVersion)
		i := slices.IndexFunc(resources.APIResources, func(r metav1.APIResource) bool {
			return r.Kind == kind.Kind && !strings.Contains(r.Name, "/")
		})
		if err == nil && version.Group == kind.Group && i >= 0 {
			resource := resources.APIResources[i]
			resource.Group, resource.Version = version.Group, version.Version
			return resource, true
		}
	}
	return metav1.APIResource{}, false
}

// clientFor returns a client that reads built-in kinds as protobuf, which decodes several times as fast as JSON.
func clientFor(config *rest.Config, gvk schema.GroupVersionKind) (*rest.RESTClient, error) {
	if scheme.Scheme.Recognizes(gvk) {
		config = rest.CopyConfig(config)
		config.ContentType, config.NegotiatedSerializer = runtime.ContentTypeProtobuf, scheme.Codecs.WithoutConversion()
	} else {
		config = dynamic.ConfigFor(config)
	}
	if config.GroupVersion, config.APIPath = new(gvk.GroupVersion()), "/apis"; gvk.Group == "" {
		config.APIPath = "/api"
	}
	return rest.RESTClientFor(config)
}

func list(ctx context.Context, config *rest.Config, resource metav1.APIResource, namespace string, pageSize int64, each func(runtime.Object) error) error {
	client, err := clientFor(config, schema.GroupVersionKind{Group: resource.Group, Version: resource.Version, Kind: resource.Kind})
	if err != nil {
		return err
	}
	pages := pager.New(func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		return client.Get().NamespaceIfScoped(namespace, resource.Namespaced && namespace != "").Resource(resource.Name).
			SpecificallyVersionedParams(&opts, metav1.ParameterCodec, metav1.SchemeGroupVersion).Do(ctx).Get()
	})
	pages.PageSize, pages.PageBufferSize = pageSize, 1
	return pages.EachListItem(ctx, metav1.ListOptions{}, each)
}

// checkNamespace keeps a misspelt namespace, which lists as empty, from passing as clean.
func checkNamespace(ctx context.Context, config *rest.Config, namespace string) error {
	client, err := clientFor(config, schema.GroupVersionKind{Version: "v1", Kind: "Namespace"})
	if err != nil {
		return err
	}
	if err := client.Get().Resource("namespaces").Name(namespace).Do(ctx).Error(); apierrors.IsNotFound(err) {
		return err
	}
	return nil
}
