package apply

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-k8s/evenkeel/merge"
)

// Client is what an [Applier] needs of a cluster. [ForConfig], [ForDynamic] and [ForControllerRuntime] each make one.
// It must be safe for concurrent use, and must not change its arguments.
type Client interface {
	// Get reads an object from the server, not from a cache.
	Get(ctx context.Context, ref Ref) (*unstructured.Unstructured, error)
	// Create returns the object as the server stored it.
	Create(ctx context.Context, object *unstructured.Unstructured, opts metav1.CreateOptions) (*unstructured.Unstructured, error)
	// Patch sends a JSON patch, and returns the object as the server stored it.
	Patch(ctx context.Context, ref Ref, patch []byte, opts metav1.PatchOptions) (*unstructured.Unstructured, error)
	// Delete asks for an object's deletion.
	Delete(ctx context.Context, ref Ref, opts metav1.DeleteOptions) error
	// Mapping returns a kind's resource and scope. The error for a kind that it does not know satisfies
	// [meta.IsNoMatchError].
	Mapping(ctx context.Context, kind schema.GroupVersionKind) (*meta.RESTMapping, error)
	// Schema returns the present schema of a custom kind. Without one, lists are merged by a guess.
	Schema(ctx context.Context, kind schema.GroupVersionKind) (merge.Schema, error)
}

// Ref names an object. Its Namespace is empty if the kind is cluster-scoped.
type Ref struct {
	Kind            schema.GroupVersionKind
	Namespace, Name string
}

// String returns text such as "Deployment.apps shop/web", which is safe to print.
func (r Ref) String() string {
	name := r.Name
	if r.Namespace != "" {
		name = r.Namespace + "/" + name
	}
	return line(r.Kind.GroupKind().String() + " " + name)
}

// key identifies an object whatever version it is read at.
type key struct {
	kind            schema.GroupKind
	namespace, name string
}

func (r Ref) key() key { return key{r.Kind.GroupKind(), r.Namespace, r.Name} }

// defines reports whether r is a definition in a kind's group.
func (r Ref) defines(kind schema.GroupVersionKind) bool {
	_, group, _ := strings.Cut(r.Name, ".")
	return r.Kind == crdKind && group == kind.Group
}

// stub returns an object that holds nothing but its name.
func (r Ref) stub() *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(r.Kind)
	u.SetNamespace(r.Namespace)
	u.SetName(r.Name)
	return u
}

// The kinds that get special treatment.
var (
	crdKind       = schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}
	namespaceKind = schema.GroupKind{Kind: "Namespace"}
	serviceKind   = schema.GroupKind{Kind: "Service"}
)

// schemaFromDefinition is [Client.Schema] for clients that cannot reach the OpenAPI documents.
func schemaFromDefinition(ctx context.Context, c Client, kind schema.GroupVersionKind) (merge.Schema, error) {
	mapping, err := c.Mapping(ctx, kind)
	if err != nil {
		return merge.Schema{}, err
	}
	crd, err := c.Get(ctx, Ref{Kind: crdKind, Name: mapping.Resource.GroupResource().String()})
	if err != nil {
		return merge.Schema{}, fmt.Errorf("reading the definition: %w", err)
	}
	return merge.SchemaFromCRD(crd)
}

// guessMapping serves where a kind cannot be looked up, as on a fake client.
func guessMapping(kind schema.GroupVersionKind) *meta.RESTMapping {
	resource, _ := meta.UnsafeGuessKindToResource(kind)
	mapping := &meta.RESTMapping{Resource: resource, GroupVersionKind: kind, Scope: meta.RESTScopeNamespace}
	switch kind.Kind {
	case "APIService", "CSIDriver", "CSINode", "CertificateSigningRequest", "ClusterRole", "ClusterRoleBinding",
		"ClusterTrustBundle", "CustomResourceDefinition", "DeviceClass", "DeviceTaintRule", "FlowSchema", "IPAddress",
		"IngressClass", "MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding", "MutatingWebhookConfiguration",
		"Namespace", "Node", "PersistentVolume", "PriorityClass", "PriorityLevelConfiguration", "ResourceSlice",
		"RuntimeClass", "ServiceCIDR", "StorageClass", "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding",
		"ValidatingWebhookConfiguration", "VolumeAttachment", "VolumeAttributesClass":
		if kind.Group == "" || strings.HasSuffix(kind.Group, ".k8s.io") {
			mapping.Scope = meta.RESTScopeRoot
		}
	}
	return mapping
}
