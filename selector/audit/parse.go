package audit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-k8s/evenkeel/selector"
)

// A parser reduces inputs to objects.
type parser struct {
	kinds     map[schema.GroupKind]*kind
	scheme    runtime.ObjectTyper
	namespace string
	serial    atomic.Uint64
	validator validator
}

func (p *parser) keyOf(input runtime.Object) (key, error) {
	typ, content, err := p.open(input, metav1.TypeMeta{})
	return p.key(typ, field{value: content, reading: &reading{}}.at("metadata")), err
}

func (p *parser) key(typ metav1.TypeMeta, metadata field) key {
	k := key{GroupKind: groupKind(typ.APIVersion, typ.Kind), name: metadata.at("name").text()}
	if !k.is("", "Namespace") {
		k.namespace = cmp.Or(metadata.at("namespace").text(), p.namespace)
	}
	if k.name == "" {
		k.name, k.serial = metadata.at("generateName").text(), p.serial.Add(1)
	}
	return k
}

// parse returns nil for a kind that plays no part.
func (p *parser) parse(typ metav1.TypeMeta, content any) (*object, error) {
	gk := groupKind(typ.APIVersion, typ.Kind)
	k := p.kinds[gk]
	if k == nil {
		if err := p.misspelt(typ, gk); err != nil || !mayMakePods(gk) {
			return nil, err
		}
		k = &kind{role: roleOperand}
	}
	if _, partial := content.(*metav1.PartialObjectMetadata); partial && k.role != roleOperand && k.role != roleNamespace {
		return nil, fmt.Errorf("the metadata of a %s is not enough; pass the whole object", gk.Kind)
	}
	r := &reading{validator: &p.validator}
	o := p.read(typ, k, field{value: content, reading: r})
	if r.err == nil || k.role == roleOperand {
		return o, nil
	}
	r = &reading{validator: &p.validator, tracing: true}
	p.read(typ, k, field{value: content, reading: r})
	return nil, fmt.Errorf("%s %q: %w", o.Kind, o.name, r.err)
}

// misspelt returns an error if gk is a known kind in the wrong case or group, which would otherwise pass as clean.
func (p *parser) misspelt(typ metav1.TypeMeta, gk schema.GroupKind) error {
	if !isKindName(gk.Kind) {
		return fmt.Errorf("%q is not the name of a kind", gk.Kind)
	}
	for known := range p.kinds {
		if strings.EqualFold(known.Kind, gk.Kind) && (known.Group == gk.Group || !strings.Contains(gk.Group, ".")) {
			return fmt.Errorf("%q has no kind %q; it is %s, in the API group %q", typ.APIVersion, typ.Kind, known.Kind, known.Group)
		}
	}
	return nil
}

func (p *parser) read(typ metav1.TypeMeta, k *kind, root field) *object {
	metadata, spec := root.at("metadata"), root.at("spec")
	o := &object{
		key: p.key(typ, metadata), role: k.role, kind: k, replicas: 1,
		uid: metadata.at("uid").text(), labels: metadata.at("labels").labels(),
	}
	if o.name == "" {
		metadata.at("name").fail(errors.New("missing"))
	}
	if o.role != roleNamespace {
		metadata.at("namespace").validate(namespaceName, o.namespace)
	}
	annotations := metadata.at("annotations")
	o.ignored = annotations.words(IgnoreAnnotation)
	if hooks := annotations.words("helm.sh/hook"); len(hooks) > 0 {
		o.helmTest = !slices.ContainsFunc(hooks, func(hook string) bool { return !strings.HasPrefix(hook, "test") })
	}
	for ref := range metadata.at("ownerReferences").items() {
		if ref.at("controller").flag() {
			o.controller = o.readReference(ref)
		}
	}

	here := within(o.namespace)
	switch o.role {
	case rolePod:
		o.readPod(root)
	case roleWorkload:
		o.readWorkload(root)
	case roleService:
		o.readService(spec)
	case roleBudget:
		s := labelSelector(spec.at("selector"))
		if s.Empty() && typ.APIVersion == "policy/v1beta1" {
			s = labels.Nothing()
		}
		o.query = newQuery(s, here)
		o.needsScale = spec.at("maxUnavailable").exists() || spec.at("minAvailable").intOrString().StrVal != ""
	case roleHPA:
		o.target = o.readReference(spec.at("scaleTargetRef"))
	case roleVPA:
		o.target = o.readReference(spec.at("targetRef"))
		mode := spec.at("updatePolicy.updateMode").value
		o.advisory = mode == "Off" || mode == false // as YAML reads Off without quotes
	case rolePolicy:
		o.readPolicy(spec)
	case roleServiceMonitor, rolePodMonitor:
		o.readMonitor(spec)
	}
	return o
}

func (o *object) readReference(f field) *reference {
	if !f.exists() {
		return nil
	}
	gk := groupKind(f.at("apiVersion").text(), f.at("kind").text())
	return &reference{key{GroupKind: gk, namespace: o.namespace, name: f.at("name").text()}, f.at("uid").text()}
}

// labelSelector reads a [metav1.LabelSelector].
func labelSelector(f field) labels.Selector {
	if !f.exists() {
		return labels.Nothing()
	}
	if m, ok := f.value.(map[string]any); ok {
		for name := range m {
			// The server would refuse or drop it, and what is left selects more than was meant.
			if name != "matchLabels" && name != "matchExpressions" {
				f.fail(errors.New("want only matchLabels and matchExpressions; labels go under matchLabels"))
			}
		}
	}
	s := &metav1.LabelSelector{MatchLabels: f.at("matchLabels").labels()}
	for item := range f.at("matchExpressions").items() {
		s.MatchExpressions = append(s.MatchExpressions, metav1.LabelSelectorRequirement{
			Key:      item.at("key").text(),
			Operator: metav1.LabelSelectorOperator(item.at("operator").text()),
			Values:   item.at("values").texts(),
		})
	}
	if len(s.MatchExpressions) == 0 {
		return labels.SelectorFromValidatedSet(s.MatchLabels)
	}
	return f.checked(selector.FromLabelSelector(s))
}

func (f field) checked(s labels.Selector, err error) labels.Selector {
	if err != nil {
		f.fail(err)
	}
	return s
}

func (o *object) readService(spec field) {
	if set := spec.at("selector").labels(); len(set) > 0 && spec.at("type").text() != "ExternalName" {
		o.query = newQuery(labels.SelectorFromValidatedSet(set), within(o.namespace))
	}
	o.headless = spec.at("clusterIP").text() == "None"
	for item := range spec.at("ports").items() {
		port := servicePort{name: item.at("name").text(), protocol: protocol(item), target: item.at("targetPort").intOrString()}
		if port.target.StrVal == "" && port.target.IntVal == 0 {
			port.target = item.at("port").intOrString()
		}
		o.ports = append(o.ports, port)
	}
}

func protocol(port field) string { return cmp.Or(port.at("protocol").text(), "TCP") }

func (o *object) readPolicy(spec field) {
	s := labels.Everything()
	if f := spec.at("podSelector"); f.exists() {
		s = labelSelector(f)
	}
	o.query = newQuery(s, within(o.namespace))
	for _, path := range [][2]string{{"ingress", "from"}, {"egress", "to"}} {
		for rule := range spec.at(path[0]).items() {
			for peer := range rule.at(path[1]).items() {
				// Peers in other namespaces are seldom in the input, so nothing can be said of them.
				if f := peer.at("podSelector"); f.exists() && !peer.at("namespaceSelector").exists() {
					o.peers = append(o.peers, newQuery(labelSelector(f), o.query.scope))
				}
			}
		}
	}
}

func (o *object) readMonitor(spec field) {
	in := within(o.namespace)
	if spec.at("namespaceSelector.any").flag() {
		in = scope{selector: labels.Everything()}
	} else if names := spec.at("namespaceSelector.matchNames").texts(); len(names) > 0 {
		in = scope{names: names}
	}
	o.query = newQuery(labelSelector(spec.at("selector")), in)

	list := spec.at("endpoints")
	if o.role == rolePodMonitor {
		list = spec.at("podMetricsEndpoints")
	}
	for item := range list.items() {
		var e endpoint
		switch port := item.at("port").intOrString(); {
		case port.StrVal != "" && o.role == roleServiceMonitor:
			e.servicePort = port.StrVal
		case port.StrVal != "":
			e.podPort = port
		case item.at("portNumber").exists():
			e.podPort = item.at("portNumber").intOrString()
		default:
			e.podPort = item.at("targetPort").intOrString()
		}
		// By convention, these two labels assign a monitor to one Prometheus.
		e.request = fmt.Sprintf("%q %q %q", cmp.Or(item.at("path").text(), "/metrics"), o.labels["prometheus"], o.labels["release"])
		if params := item.at("params"); params.exists() {
			e.request += fmt.Sprint(params.value)
		}
		for rule := range item.at("relabelings").items() {
			action := strings.ToLower(rule.at("action").text())
			e.filtered = e.filtered || strings.HasPrefix(action, "keep") || strings.HasPrefix(action, "drop") ||
				strings.HasPrefix(rule.at("targetLabel").text(), "__")
		}
		o.endpoints = append(o.endpoints, e)
	}
}
