// Package metapatch builds guarded JSON merge patches of an object's metadata.
package metapatch

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Patch is a change to metadata. Zero fields take no part.
type Patch struct {
	// UID makes the server refuse the patch, as Invalid, on a namesake of the object.
	UID types.UID `json:"uid,omitempty"`
	// ResourceVersion makes the server refuse the patch, as a Conflict, if the object has changed.
	ResourceVersion string `json:"resourceVersion,omitempty"`

	// Labels and Annotations are set key by key. A nil value removes the key.
	Labels      map[string]*string `json:"labels,omitempty"`
	Annotations map[string]*string `json:"annotations,omitempty"`
	// OwnerReferences, unless nil, replaces the whole list, so it needs ResourceVersion.
	OwnerReferences []metav1.OwnerReference `json:"ownerReferences,omitzero"`
}

// Bytes returns the body of a [types.MergePatchType] request.
func (p Patch) Bytes() []byte {
	data, _ := json.Marshal(map[string]Patch{"metadata": p}) // Strings and booleans always marshal.
	return data
}
