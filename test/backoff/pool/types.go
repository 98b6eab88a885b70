// Package pool is a custom resource and its controller, written as a user of package backoff would write them, for the
// tests on a real API server and on a real node.
//
// +groupName=backoff.example.test
// +versionName=v1
package pool

//go:generate go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0 object crd:maxDescLen=0 paths=. output:crd:dir=.

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-k8s/evenkeel/backoff"
)

// Kind is that of a [Pool].
var Kind = schema.GroupVersionKind{Group: "backoff.example.test", Version: "v1", Kind: "Pool"}

// Pool keeps a number of pods running.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
type Pool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   Spec   `json:"spec"`
	Status Status `json:"status,omitzero,omitempty"`
}

// Spec is what a pool wants.
//
// +kubebuilder:object:generate=true
type Spec struct {
	Replicas int32 `json:"replicas"`
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Template corev1.PodTemplateSpec `json:"template"`
}

// Status is what a pool has.
//
// +kubebuilder:object:generate=true
type Status struct {
	// +optional
	Pods backoff.Status `json:"pods,omitzero"`
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// List is a list of pools.
//
// +kubebuilder:object:root=true
type List struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []Pool `json:"items"`
}
