package apply

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-k8s/evenkeel/merge"
)

// Policy says what may be done to an object. The zero value patches in place, and adopts nothing.
type Policy struct {
	Strategy Strategy
	// Propagation is for the delete of a recreation: orphan keeps a StatefulSet's pods. The default is background,
	// which is also how a child that is no longer desired goes.
	Propagation metav1.DeletionPropagation
	// Adopt takes over a desired object that exists and has no controller.
	Adopt bool
	// DeleteProtected lets a PersistentVolumeClaim, a PersistentVolume, a Namespace or a CustomResourceDefinition be
	// deleted or recreated. Without it, they are patched in place and outlive their place in desired.
	DeleteProtected bool
	// Rules are added to the merge. They are compiled on each use, so put those of a whole kind in [Options.Merge].
	Rules []merge.Rule
}

// Strategy is how an object that exists is changed. A change to our record or to its owner is always a patch.
type Strategy int

const (
	// InPlace patches the object. A change to an immutable field is an [ImmutableError].
	InPlace Strategy = iota
	// OnDelete leaves the object as it is, and makes the new one when someone has deleted it.
	OnDelete
	// Recreate deletes the object, once a dry run has shown its replacement to be valid, and creates that.
	Recreate
	// RecreateIfImmutable patches the object, and recreates it if the server refuses because a field is immutable.
	RecreateIfImmutable
)

func (p *Policy) check() error {
	if p.Strategy < InPlace || p.Strategy > RecreateIfImmutable {
		return fmt.Errorf("there is no strategy %d", p.Strategy)
	}
	switch p.Propagation {
	case "", metav1.DeletePropagationBackground, metav1.DeletePropagationForeground, metav1.DeletePropagationOrphan:
		return nil
	default:
		return fmt.Errorf("there is no propagation %q", p.Propagation)
	}
}

// protects reports whether objects of a kind, whose deletion destroys data, must not be deleted.
func (p *Policy) protects(k schema.GroupKind) bool {
	core := k.Group == "" && (k.Kind == "PersistentVolumeClaim" || k.Kind == "PersistentVolume" || k.Kind == "Namespace")
	return !p.DeleteProtected && (core || k == crdKind.GroupKind())
}

func (a *Applier) policyOf(k schema.GroupKind, object Object) (Policy, error) {
	policy, ok := a.opts.Kinds[k]
	if !ok {
		policy = a.opts.Policy
	}
	if a.opts.Override != nil {
		policy = a.opts.Override(object, policy)
	}
	err := policy.check()
	if policy.protects(k) && policy.Strategy != OnDelete {
		policy.Strategy = InPlace
	}
	return policy, err
}
