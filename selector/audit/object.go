package audit

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// A key identifies an object.
type key struct {
	schema.GroupKind
	namespace, name string
	// serial tells apart objects that have only a generateName.
	serial uint64
}

func (k key) compare(other key) int {
	if c := strings.Compare(k.namespace, other.namespace); c != 0 {
		return c
	}
	if c := strings.Compare(k.name, other.name); c != 0 {
		return c
	}
	return cmp.Or(strings.Compare(k.Kind, other.Kind), strings.Compare(k.Group, other.Group), cmp.Compare(k.serial, other.serial))
}

func (k key) is(group, kind string) bool { return k.Group == group && k.Kind == kind }

// A reference names an object in the same namespace. The UID may be empty.
type reference struct {
	key
	uid string
}

// An object is what the rules need of an input. It shares no map or slice with it, and is immutable once stored.
type object struct {
	key
	role       role
	uid        string
	labels     map[string]string
	ignored    []string
	controller *reference

	source, replaced string // where it came from, and where the object did that it replaced

	query  *query     // its main selector, if it has one
	target *reference // an autoscaler's target, or a Rollout's workloadRef

	// Workloads and pods.
	kind         *kind
	template     *template
	replicas     int  // 1 unless given
	firstOrdinal int  // of a StatefulSet
	finished     bool // it has no running pods, and will get none
	helmTest     bool // it runs only during helm test
	borrowed     bool // the query is for autoscalers only: the controller does not select by it
	// A Rollout narrows these Services to its own pods, and adds one of these sets of labels in each phase.
	services []string
	phases   []map[string]string

	ports      []servicePort // Service
	headless   bool          // Service
	needsScale bool          // budget
	advisory   bool          // VPA that only recommends
	peers      []*query      // NetworkPolicy
	endpoints  []endpoint    // monitors
}

func (o *object) ref() Ref {
	return Ref{Group: o.Group, Kind: o.Kind, Namespace: o.namespace, Name: o.name, Source: o.source}
}

func (o *object) ignores(rule Rule) bool {
	return slices.Contains(o.ignored, string(rule)) || slices.Contains(o.ignored, "*")
}

func (o *object) runsPods() bool { return o.role == roleWorkload || o.role == rolePod }

// reachesFar reports whether o can take part in findings outside its namespace.
func (o *object) reachesFar() bool {
	far := func(q *query) bool { return q != nil && !q.scope.only(o.namespace) }
	return o.role == roleNamespace || far(o.query) || o.template != nil && slices.ContainsFunc(o.template.repels, far)
}

// A template is a pod, or what a workload's pods will be.
type template struct {
	labels map[string]string
	// generated are the keys in labels that the controller adds. A value that cannot be known is made up.
	generated  []string
	containers []container
	ports      []containerPort
	subdomain  string
	repels     []*query // required anti-affinity
	runsOnce   bool
	noScale    bool
}

type container struct{ name, repository string }

type containerPort struct {
	name, protocol string
	number         int
}

type servicePort struct {
	name, protocol string
	target         intstr.IntOrString
}

// resolve returns the number that p leads to on the pod, or 0 if it leads nowhere, and whether the pod declares it.
func (t *template) resolve(p servicePort) (number int, declared bool) {
	for _, own := range t.ports {
		if own.protocol == p.protocol && (p.target.StrVal != "" && own.name == p.target.StrVal || own.number == int(p.target.IntVal)) {
			return own.number, true
		}
	}
	return int(p.target.IntVal), false
}

// An endpoint is one scrape that a monitor asks for.
type endpoint struct {
	servicePort string             // by name, or else
	podPort     intstr.IntOrString // directly
	// request is equal for scrapes that fetch the same thing for the same Prometheus.
	request string
	// filtered says that relabelling drops or redirects targets, so that a duplicate may never be scraped.
	filtered bool
}

// A query is a selector and the namespaces that it applies in.
type query struct {
	selector labels.Selector
	text     string
	scope    scope
}

func newQuery(s labels.Selector, in scope) *query {
	q := &query{selector: s, text: s.String(), scope: in}
	if labels.MatchesNothing(s) {
		q.text = "<none>"
	} else if s.Empty() {
		q.text = "<all>"
	}
	return q
}

// A scope is the namespaces that are listed, and those that the selector matches if there is one.
type scope struct {
	names    []string
	selector labels.Selector
}

func within(namespace string) scope { return scope{names: []string{namespace}} }

func (s scope) only(namespace string) bool {
	return s.selector == nil && len(s.names) == 1 && s.names[0] == namespace
}

func (s scope) String() string {
	text := strings.Join(s.names, ",")
	if s.selector != nil {
		text += "+" + s.selector.String()
	}
	return text
}
