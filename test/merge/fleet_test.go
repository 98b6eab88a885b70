package merge_test

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var fleetKind = schema.GroupVersionKind{Group: "example.test", Version: "v1", Kind: "Fleet"}

// Fleet is a custom resource with pod templates, and lists that have no key.
type Fleet struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`
	Spec              struct {
		Paused *bool   `json:"paused,omitempty"`
		Pools  []pool  `json:"pools,omitempty"`
		Routes []route `json:"routes,omitempty"`
	} `json:"spec,omitzero"`
}

type pool struct {
	Name     string                 `json:"name,omitempty"`
	Replicas *int32                 `json:"replicas,omitempty"`
	Template corev1.PodTemplateSpec `json:"template,omitzero"`
}

type route struct {
	Match struct {
		Prefix string `json:"prefix,omitempty"`
	} `json:"match,omitzero"`
	To []struct {
		Pool   string `json:"pool,omitempty"`
		Weight int    `json:"weight,omitempty"`
	} `json:"to,omitempty"`
}

func (f *Fleet) DeepCopyObject() runtime.Object {
	c := *f
	f.DeepCopyInto(&c.ObjectMeta)
	if f.Spec.Paused != nil {
		c.Spec.Paused = new(*f.Spec.Paused)
	}
	c.Spec.Pools, c.Spec.Routes = slices.Clone(f.Spec.Pools), slices.Clone(f.Spec.Routes)
	for i, p := range f.Spec.Pools {
		if p.Template.DeepCopyInto(&c.Spec.Pools[i].Template); p.Replicas != nil {
			c.Spec.Pools[i].Replicas = new(*p.Replicas)
		}
	}
	for i, r := range f.Spec.Routes {
		c.Spec.Routes[i].To = slices.Clone(r.To)
	}
	return &c
}

// fleetSchema describes a Fleet to structured-merge-diff, beside the built-in types.
const fleetSchema = `
- name: Fleet
  map:
    fields:
    - {name: apiVersion, type: {scalar: string}}
    - {name: kind, type: {scalar: string}}
    - {name: metadata, type: {namedType: io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta}}
    - name: spec
      type:
        map:
          fields:
          - {name: paused, type: {scalar: boolean}}
          - {name: routes, type: {namedType: __untyped_atomic_}}
          - {name: pools, type: {list: {elementType: {namedType: Pool}, elementRelationship: associative, keys: [name]}}}
- name: Pool
  map:
    fields:
    - {name: name, type: {scalar: string}}
    - {name: replicas, type: {scalar: numeric}}
    - {name: template, type: {namedType: io.k8s.api.core.v1.PodTemplateSpec}}
`
