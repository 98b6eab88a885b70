package selector

import (
	"context"
	"errors"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-k8s/evenkeel/internal/metapatch"
	"github.com/evenkeel-k8s/evenkeel/internal/typednil"
)

// An Action is what a controller does about one object.
type Action string

// The actions follow the rules of the ReplicaSet controller and its peers.
const (
	// Ignore is for what another controls, and for whatever the other actions do not cover.
	Ignore Action = "Ignore"
	// Keep is for what the owner controls and still selects.
	Keep Action = "Keep"
	// Adopt is for a selected orphan in the owner's namespace, unless it or the owner is being deleted.
	Adopt Action = "Adopt"
	// Release is for what the owner controls and no longer selects, unless the owner is being deleted.
	Release Action = "Release"
)

// A Claimer adopts and releases objects of type T for one owner. Make one for each reconcile.
type Claimer[T metav1.Object] struct {
	// Owner must have a UID. Kind is its kind, which typed objects do not carry.
	Owner metav1.Object
	Kind  schema.GroupVersionKind
	// Selector is the owner's. It must not be nil, which would release everything.
	Selector labels.Selector

	// Refresh reads the owner from the API server, not from a cache. Adopting for an owner that has just been deleted
	// would hand the orphan to the garbage collector. Only [Claimer.Claim] needs it.
	Refresh func(context.Context) (metav1.Object, error)
	// Patch sends a JSON merge patch for the object. Only [Claimer.Claim] needs it.
	Patch func(ctx context.Context, object T, patch []byte) error
}

// Decide returns what to do about object and, for [Adopt] and [Release], the JSON merge patch that does it. The patch
// keeps other owner references. It carries the object's UID and resourceVersion, so the server refuses it if the
// object has changed or been replaced. Decide does no I/O, and returns an error only for a Claimer that is incomplete.
func (c Claimer[T]) Decide(object T) (Action, []byte, error) {
	switch {
	case typednil.Is(c.Owner) || c.Owner.GetUID() == "":
		return Ignore, nil, errors.New("the Claimer needs an Owner with a UID")
	case c.Kind.Kind == "" || c.Kind.Version == "":
		return Ignore, nil, errors.New("the Claimer needs the owner's Kind, with its version")
	case c.Selector == nil:
		return Ignore, nil, errors.New("the Claimer needs a Selector")
	case typednil.Is(object) || !inScope(c.Owner, object):
		return Ignore, nil, nil
	}

	controller := metav1.GetControllerOfNoCopy(object)
	controlled := controller != nil && controller.UID == c.Owner.GetUID()
	selected := c.Selector.Matches(labels.Set(object.GetLabels()))
	switch {
	case controlled && selected:
		return Keep, nil, nil
	case c.Owner.GetDeletionTimestamp() != nil:
	case controlled:
		return Release, c.patch(object), nil
	case controller == nil && selected && object.GetDeletionTimestamp() == nil:
		return Adopt, c.patch(object, *metav1.NewControllerRef(c.Owner, c.Kind)), nil
	}
	return Ignore, nil, nil
}

// patch replaces the object's references to the owner with own.
func (c Claimer[T]) patch(object T, own ...metav1.OwnerReference) []byte {
	refs := []metav1.OwnerReference{}
	for _, ref := range object.GetOwnerReferences() {
		if ref.UID != c.Owner.GetUID() {
			refs = append(refs, ref)
		}
	}
	return metapatch.Patch{
		UID:             object.GetUID(),
		ResourceVersion: object.GetResourceVersion(),
		OwnerReferences: append(refs, own...),
	}.Bytes()
}

// Claim carries out [Claimer.Decide] for each object, and returns those that the owner now controls, as they were
// given. Pass the objects that do not match too, or none is released.
//
// Claim calls Refresh once before the first adoption, and adopts nothing if the owner is gone, replaced or being
// deleted. An object that no longer exists is no error. Other failures are joined and do not stop the rest; the
// result may then be short, so requeue instead of creating replacements. A Conflict means that the cache is behind.
func (c Claimer[T]) Claim(ctx context.Context, objects []T) ([]T, error) {
	if c.Refresh == nil || c.Patch == nil {
		return nil, errors.New("the Claimer needs Refresh and Patch")
	}
	var claimed []T
	var errs []error
	mayAdopt := sync.OnceValue(func() bool {
		err := c.confirmOwner(ctx)
		if err != nil {
			errs = append(errs, fmt.Errorf("adopting for %s %q: %w", c.Kind.Kind, c.Owner.GetName(), err))
		}
		return err == nil
	})
	for _, object := range objects {
		action, patch, err := c.Decide(object)
		if err != nil {
			return nil, err
		}
		if action == Release || action == Adopt && mayAdopt() {
			switch err := c.Patch(ctx, object, patch); {
			case err == nil && action == Adopt:
				action = Keep
			case err != nil && !apierrors.IsNotFound(err):
				errs = append(errs, fmt.Errorf("%s %q: %w", action, object.GetName(), err))
			}
		}
		if action == Keep {
			claimed = append(claimed, object)
		}
	}
	return claimed, errors.Join(errs...)
}

func (c Claimer[T]) confirmOwner(ctx context.Context) error {
	switch fresh, err := c.Refresh(ctx); {
	case err != nil:
		return err
	case typednil.Is(fresh) || fresh.GetUID() != c.Owner.GetUID():
		return errors.New("it has been deleted or replaced")
	case fresh.GetDeletionTimestamp() != nil:
		return errors.New("it is being deleted")
	}
	return nil
}
