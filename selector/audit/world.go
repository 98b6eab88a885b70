package audit

import (
	"maps"
	"slices"
	"strconv"
	"strings"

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
		if target := w.targets[o]; target != nil && target.role == roleWorkload && w.queryOf(target) != nil {
			w.pods.register(w.queryOf(target), o.role, o)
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

// namedOrdinals returns the replicas that some selector singles out, by the name of their StatefulSet, or under ""
// when it goes by index. All other replicas of a StatefulSet are alike to every selector.
func (w *world) namedOrdinals() map[string][]int {
	ordinals := map[string][]int{}
	for _, g := range w.pods.groups {
		requirements, _ := g.selector.Requirements()
		for _, r := range requirements {
			if r.Key() != podName && r.Key() != podIndex {
				continue
			}
			for _, value := range r.ValuesUnsorted() {
				dash := strings.LastIndexByte(value, '-')
				if n, err := strconv.Atoi(value[dash+1:]); err == nil {
					set := value[:max(dash, 0)]
					ordinals[set] = append(ordinals[set], n)
				}
			}
		}
	}
	for set, list := range ordinals {
		ordinals[set] = slices.Compact(slices.Sorted(slices.Values(list)))
	}
	return ordinals
}

// populate adds the pods that a workload has or will have, those of its own template first.
func (w *world) populate(owner *workload, ordinals map[string][]int) {
	add := func(o *object, t *template, extra map[string]string) {
		s := &shape{labels: t.labels, template: t, from: o, owner: owner}
		if extra != nil {
			s.labels = labels.Merge(t.labels, extra)
		}
		owner.shapes = append(owner.shapes, s)
		w.pods.add(s, w.namespaceLabels)
	}
	if i := slices.Index(owner.members, owner.object); i > 0 {
		owner.members[0], owner.members[i] = owner.members[i], owner.members[0]
	}
	owner.dormant = true
	for _, o := range owner.members {
		t := w.lender(o).template
		if t == nil || o.finished || o.replicas == 0 && o != owner.object {
			continue
		}
		owner.dormant = owner.dormant && o.replicas == 0
		if t != o.template {
			own := *t
			own.labels = maps.Clone(t.labels)
			own.generate(slices.Concat(t.generated, o.kind.GeneratedLabels), o.madeUp())
			t = &own
		}
		if o.is("apps", "StatefulSet") {
			for _, n := range o.ordinals(slices.Concat(ordinals[o.name], ordinals[""])) {
				add(o, t, map[string]string{podName: o.name + "-" + strconv.Itoa(n), podIndex: strconv.Itoa(n)})
			}
			continue
		}
		add(o, t, nil)
		for _, phase := range o.phases {
			add(o, t, phase)
		}
	}
}

// ordinals returns those of a StatefulSet's replicas that are named, and one that is not if there is one.
func (o *object) ordinals(named []int) []int {
	end := o.firstOrdinal + max(o.replicas, 1)
	named = keep(named, func(n int) bool { return o.firstOrdinal <= n && n < end })
	slices.Sort(named)
	named = slices.Compact(named)
	other := o.firstOrdinal
	for _, n := range named {
		if n == other {
			other++
		}
	}
	if other < end {
		named = append(named, other)
	}
	return named
}

func (w *world) namespaceLabels(name string) labels.Set {
	var set labels.Set
	if namespace := w.objects[key{GroupKind: schema.GroupKind{Kind: "Namespace"}, name: name}]; namespace != nil {
		set = namespace.labels
	}
	return labels.Merge(set, labels.Set{"kubernetes.io/metadata.name": name})
}
