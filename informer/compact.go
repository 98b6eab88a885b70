package informer

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/cache"

	"github.com/evenkeel-k8s/evenkeel/informer/internal/dedup"
	"github.com/evenkeel-k8s/evenkeel/internal/typednil"
)

// CompactOptions trade freedoms for memory. The zero value gives up none.
type CompactOptions struct {
	// Share lets objects share equal maps, slices and pointers, such as the specs of replicas and their managedFields.
	//
	// It is safe for callers who never write to a cached object, as client-go requires; one who does now changes
	// other objects too. DeepCopy returns a fully private object. Quantity.String is safe on a cached object, but
	// Quantity.AsDec and ToDec are writes, as is Cmp with a value that needs them.
	Share bool

	// DropManagedFields removes metadata.managedFields. An Update of such an object leaves the server's copy of them
	// alone, but client-go's Extract functions find nothing in it, and do not say so.
	DropManagedFields bool
}

// Compact returns a transform that makes cached objects smaller, for any informer. By default it loses nothing and
// shares only strings, which Go makes immutable; it also trims the spare capacity that decoders leave in slices.
//
// The transform handles any typed, unstructured or metadata-only object, and passes other values through, tombstones
// included. Like any transform it owns the object that it is given and changes it in place; given the same object
// again, it does nothing. It is safe for concurrent use, and one may serve many informers. Its tables hold a value
// only while some object does, and shrink after the garbage collection that finds the objects gone. What is nested
// more than 100 maps, slices or pointers deep is left as it is.
//
// In a chain of transforms, put Compact last. An informer may run the chain twice on one object, so with Share the
// others must not write when there is nothing to change.
func Compact(opts CompactOptions) cache.TransformFunc {
	deduper := dedup.New(opts.Share)
	return func(in any) (any, error) {
		obj, ok := in.(metav1.Object)
		if !ok || typednil.Is(obj) {
			return in, nil
		}
		if opts.DropManagedFields && hasManagedFields(obj) {
			obj.SetManagedFields(nil)
		}
		deduper.Pack(obj)
		return in, nil
	}
}

func hasManagedFields(obj metav1.Object) bool {
	if u, ok := obj.(*unstructured.Unstructured); ok { // Its getter would decode them all.
		_, found, _ := unstructured.NestedFieldNoCopy(u.Object, "metadata", "managedFields")
		return found
	}
	return obj.GetManagedFields() != nil
}
