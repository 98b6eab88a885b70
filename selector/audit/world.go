package audit

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"
)

// A world is one audit: who owns what, what each selector matches, and the findings so far.
type world struct {
	kinds   map[schema.GroupKind]*kind
	objects map[key]*object
	unseen  map[reference]*object
	owners  map[*object]*workload
	// targets has the target of each autoscaler, and lenders the Rollout that borrows each workload's template.
	targets, lenders map[*object]*object
	// steered are the Services that a Rollout narrows.
	steered map[key]bool
	// operands are the names, by namespace, of the objects whose pods the input may not show.
	operands map[string]map[string]bool

	pods, services population
	// endpoints has the group of each Service that selects pods.
	endpoints map[*object]*group

	findings []Finding
	reported map[string]bool
}

// newWorld sorts objects, and matches every selector in them.
func newWorld(objects []*object, kinds map[schema.GroupKind]*kind) *world {
	slices.SortFunc(objects, func(a, b *object) int { return a.compare(b.key) })
	w := &world{
		kinds: kinds, objects: make(map[key]*object, len(objects)), unseen: map[reference]*object{},
		owners: map[*object]*workload{}, targets: map[*object]*object{}, lenders: map[*object]*object{},
		steered: map[key]bool{}, operands: map[string]map[string]bool{}, endpoints: map[*object]*group{},
		reported: map[string]bool{},
	}
	for _, o := range objects {
		w.objects[o.key] = o
	}
	for _, o := range objects {
		w.link(o)
	}
	var workloads []*workload
	for _, o := range objects {
		if o.runsPods() {
			owner := w.ownerOf(o)
			if owner.members = append(owner.members, o); len(owner.members) == 1 {
				workloads = append(workloads, owner)
			}
		}
		w.register(o)
	}

	ordinals := w.namedOrdinals()
	for _, owner := range workloads {
		w.populate(owner, ordinals)
	}
	if len(w.services.groups) > 0 {
		for _, o := range objects {
			if o.role == roleService {
				w.services.add(&shape{labels: o.labels, template: &template{}, from: o, owner: &workload{object: o}}, w.namespaceLabels)
			}
		}
	}
	return w
}

// link records what o says of other objects.
func (w *world) link(o *object) {
	var target *object
	if o.target != nil {
		target = w.objects[o.target.key]
	}
	switch {
	case target != nil && o.role == roleWorkload:
		w.lenders[target] = o
	case target != nil:
		w.targets[o] = target
	case o.role == roleOperand || o.role == roleWorkload && o.template == nil:
		if w.operands[o.namespace] == nil {
			w.operands[o.namespace] = map[string]bool{}
		}
		w.operands[o.namespace][o.name] = true
	}
	for _, name := range o.services {
		w.steered[key{GroupKind: schema.GroupKind{Kind: "Service"}, namespace: o.namespace, name: name}] = true
	}
}

// lender returns the object whose template o uses: itself, unless it is a Rollout with a workloadRef.
func (w *world) lender(o *object) *object {
	if o.target != nil && w.objects[o.target.key] != nil {
		return w.objects[o.target.key]
	}
	return o
}

// queryOf returns the selector of a workload, or nil.
func (w *world) queryOf(o *object) *query {
	if o.query == nil {
		return w.lender(o).query
	}
	return o.query
}

// targetQuery returns the selector that an autoscaler borrows, or nil if the input does not show it.
func (w *world) targetQuery(autoscaler *object) *query {
	if target := w.targets[autoscaler]; target != nil && target.role == roleWorkload {
		return w.queryOf(target)
	}
	return nil
}

// register enters the selectors of o.
func (w *world) register(o *object) {
	switch o.role {
	case rolePod, roleWorkload:
		if w.owners[o].object != o || o.finished {
			return // The topmost workload speaks for those below.
		}
		if q := w.queryOf(o); q != nil && !o.borrowed {
			w.pods.register(q, roleWorkload, o)
		}
		if t := w.lender(o).template; t != nil {
			for _, q := range t.repels {
				w.pods.register(q, roleAntiAffinity, o)
			}
		}
	case roleHPA, roleVPA:
		if q := w.targetQuery(o); q != nil {
			w.pods.register(q, o.role, o)
		}
	case roleService:
		if q := o.query; q != nil {
			if w.steered[o.key] {
				hashed, _ := labels.NewRequirement(rolloutHash, selection.Exists, nil)
				q = newQuery(q.selector.Add(*hashed), q.scope)
			}
			w.endpoints[o] = w.pods.register(q, o.role, o)
		}
	case roleServiceMonitor:
		w.services.register(o.query, o.role, o)
	case roleBudget, rolePolicy, rolePodMonitor:
		w.pods.register(o.query, o.role, o)
		for _, q := range o.peers {
			w.pods.register(q, rolePolicyPeer, o)
		}
	}
}

func (w *world) namespaceLabels(name string) labels.Set {
	var set labels.Set
	if namespace := w.objects[key{GroupKind: schema.GroupKind{Kind: "Namespace"}, name: name}]; namespace != nil {
		set = namespace.labels
	}
	return labels.Merge(set, labels.Set{"kubernetes.io/metadata.name": name})
}
