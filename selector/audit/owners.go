package audit

import (
	"strings"
)

// A workload is the topmost object that runs pods, with all that it controls.
type workload struct {
	*object
	members []*object
	shapes  []*shape
	// manager is the custom resource above it, if any. What one operator arranges among its workloads is deliberate.
	manager *workload
	// unsure says that its chain of controllers leaves the input, so that it may be part of any other workload.
	unsure bool
	// dormant says that it is scaled to zero.
	dormant bool
}

func (w *world) ownerOf(o *object) *workload {
	if owner := w.owners[o]; owner != nil {
		return owner
	}
	own := &workload{object: o, unsure: o.role == roleUnseen}
	w.owners[o] = own // before going up, to end a cycle
	if parent := w.parentOf(o); parent != nil {
		above := w.ownerOf(parent)
		if above.runsPods() || o.role != roleWorkload {
			w.owners[o] = above
		} else {
			own.manager, own.unsure = above, above.unsure && w.kinds[above.GroupKind] != nil
		}
	}
	return w.owners[o]
}

// parentOf returns the controller of o, or a stand-in if the input lacks it.
func (w *world) parentOf(o *object) *object {
	if rollout := w.lenders[o]; rollout != nil {
		return rollout
	}
	ref := o.controller
	if ref == nil {
		if o.template == nil {
			return nil
		}
		return w.deploymentOf(o.key, o.template.labels) // which would adopt it
	}
	// Manifests have no UIDs. Where both sides do, a namesake is not the owner.
	parent := w.objects[ref.key]
	if parent != nil && (parent.uid == ref.uid || parent.uid == "" || ref.uid == "") {
		return parent
	}
	if deployment := w.deploymentOf(ref.key, o.labels); deployment != nil && parent == nil {
		return deployment
	}
	if w.unseen[*ref] == nil {
		w.unseen[*ref] = &object{key: ref.key, role: roleUnseen}
	}
	return w.unseen[*ref]
}

// deploymentOf returns the Deployment that a ReplicaSet is named after, for snapshots that lack the link between them.
func (w *world) deploymentOf(k key, set map[string]string) *object {
	if !k.is("apps", "ReplicaSet") || set[templateHash] == "" {
		return nil
	}
	k.Kind, k.name = "Deployment", strings.TrimSuffix(k.name, "-"+set[templateHash])
	return w.objects[k]
}
