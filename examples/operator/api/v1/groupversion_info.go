// Package v1 is the API of WorkerPool.
//
// +kubebuilder:object:generate=true
// +groupName=evenkeel.example
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is that of the types in this package.
var GroupVersion = schema.GroupVersion{Group: "evenkeel.example", Version: "v1"}

// AddToScheme registers the types in this package.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &WorkerPool{}, &WorkerPoolList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
