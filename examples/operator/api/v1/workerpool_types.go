package v1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-k8s/evenkeel/backoff"
)

// The types of a pool's conditions, beside [backoff.ConditionThrottled].
const (
	// ConditionApplied is true if the ConfigMap and the Service are as the spec asks.
	ConditionApplied = "Applied"
	// ConditionOverlap is true if the pool's pods and another workload's can be taken for each other.
	ConditionOverlap = "SelectorOverlap"
)

// WorkerPool keeps a number of workers running. Each is a pod that does one piece of work and ends.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name.matches('^[a-z][-a-z0-9]{0,62}$')",message="the name must suit a Service: a letter, then up to 62 letters, digits and dashes"
// +kubebuilder:printcolumn:name=Desired,type=integer,JSONPath=`.spec.replicas`
// +kubebuilder:printcolumn:name=Ready,type=integer,JSONPath=`.status.pods.ready`
// +kubebuilder:printcolumn:name=Failed,type=integer,JSONPath=`.status.pods.failed`
// +kubebuilder:printcolumn:name=Pace,type=string,JSONPath=`.status.conditions[?(@.type=="CreationThrottled")].reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type WorkerPool struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec WorkerPoolSpec `json:"spec"`
	// +optional
	Status WorkerPoolStatus `json:"status,omitzero"`
}

// WorkerPoolSpec is what a pool wants.
type WorkerPoolSpec struct {
	// Replicas is how many workers run at once.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000
	Replicas int32 `json:"replicas"`
	// Template describes a worker. Its restart policy defaults to Never.
	Template corev1.PodTemplateSpec `json:"template"`
	// Config is the data of a ConfigMap that has the pool's name.
	// +optional
	Config map[string]string `json:"config,omitempty"`
}

// WorkerPoolStatus is what a pool has.
type WorkerPoolStatus struct {
	// Pods counts the workers.
	// +optional
	Pods backoff.Status `json:"pods,omitzero"`
	// Outcomes has the workers that are done and whose pods still exist.
	// +optional
	// +listType=map
	// +listMapKey=pod
	Outcomes []Outcome `json:"outcomes,omitempty"`
	// Conditions has the types Applied, SelectorOverlap and CreationThrottled.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Outcome is how a worker's own containers ended, whatever became of its sidecars.
type Outcome struct {
	Pod       string `json:"pod"`
	Succeeded bool   `json:"succeeded"`
	Message   string `json:"message"`
}

// WorkerPoolList is a list of pools.
//
// +kubebuilder:object:root=true
type WorkerPoolList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []WorkerPool `json:"items"`
}
