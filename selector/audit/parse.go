package audit

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"reflect"
	"strings"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/evenkeel-k8s/evenkeel/selector"
)

// A parser reduces inputs to objects.
type parser struct {
	kinds     map[schema.GroupKind]*kind
	scheme    runtime.ObjectTyper
	namespace string
	serial    atomic.Uint64
}

// parseAll returns the objects that matter among the inputs and their items, and an error for each that is malformed.
func (p *parser) parseAll(inputs []runtime.Object) (objects []*object, err error) {
	var errs []error
	var visit func(runtime.Object, metav1.TypeMeta) error
	visit = func(input runtime.Object, implied metav1.TypeMeta) error {
		typ, content, err := p.open(input, implied)
		if err != nil {
			return err
		}
		items, isList, err := itemsOf(typ, content)
		if !isList {
			o, err := p.parse(typ, content)
			if o != nil {
				objects = append(objects, o)
			}
			return err
		}
		typ.Kind = strings.TrimSuffix(typ.Kind, "List") // The API server leaves the kind out of a list's items.
		for i, item := range items {
			if err := visit(item, typ); err != nil {
				errs = append(errs, fmt.Errorf("items[%d]: %w", i, err))
			}
		}
		return err
	}
	for _, input := range inputs {
		if err := visit(input, metav1.TypeMeta{}); err != nil {
			errs = append(errs, err)
		}
	}
	return objects, errors.Join(errs...)
}

func itemsOf(typ metav1.TypeMeta, content any) (items []runtime.Object, isList bool, err error) {
	switch content := content.(type) {
	case map[string]any:
		if isList = strings.HasSuffix(typ.Kind, "List"); isList {
			list := field{value: content, reading: &reading{tracing: true}}
			for item := range list.at("items").items() {
				object, _ := item.value.(map[string]any)
				items = append(items, &unstructured.Unstructured{Object: object})
			}
			err = list.reading.err
		}
	case runtime.Object:
		if isList = meta.IsListType(content); isList {
			items, err = meta.ExtractList(content)
		}
	}
	return items, isList, err
}

// open returns the type of an input, and its content as the value of a field.
func (p *parser) open(input runtime.Object, implied metav1.TypeMeta) (typ metav1.TypeMeta, content any, err error) {
	v := reflect.Indirect(reflect.ValueOf(input))
	if !v.IsValid() {
		return typ, nil, errors.New("the object is nil")
	}
	switch input := input.(type) {
	case *runtime.Unknown:
		decoded := &unstructured.Unstructured{}
		if err := json.Unmarshal(input.Raw, &decoded.Object); err != nil {
			return typ, nil, fmt.Errorf("decoding a raw object: %w", err)
		}
		return p.open(decoded, implied)
	case *unstructured.Unstructured:
		typ = metav1.TypeMeta{APIVersion: cmp.Or(input.GetAPIVersion(), implied.APIVersion), Kind: cmp.Or(input.GetKind(), implied.Kind)}
		if typ.Kind == "" || typ.APIVersion == "" && typ.Kind != "List" {
			return typ, nil, errors.New("not a Kubernetes object: it needs a kind and an apiVersion")
		}
		return typ, input.Object, nil
	}

	gvk := input.GetObjectKind().GroupVersionKind()
	if rest, ok := strings.CutPrefix(v.Type().PkgPath(), "k8s.io/api/"); ok {
		// Naming these by their package spares every user a scheme of all built-in types.
		gvk = schema.GroupVersionKind{Group: path.Dir(rest), Version: path.Base(rest), Kind: v.Type().Name()}
		switch gvk.Group {
		case "core":
			gvk.Group = ""
		case "networking":
			gvk.Group = "networking.k8s.io"
		}
	} else if gvk.Kind == "" && !meta.IsListType(input) {
		if p.scheme == nil {
			return typ, nil, fmt.Errorf("a %T does not say its kind; set its TypeMeta or Options.Scheme", input)
		}
		gvks, _, err := p.scheme.ObjectKinds(input)
		if err != nil {
			return typ, nil, err
		}
		gvk = gvks[0]
	}
	typ.APIVersion, typ.Kind = gvk.ToAPIVersionAndKind()
	return typ, input, nil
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
		if !mayMakePods(gk) {
			return nil, p.misspelt(typ, gk)
		}
		k = &kind{role: roleOperand}
	}
	if _, partial := content.(*metav1.PartialObjectMetadata); partial && k.role != roleOperand && k.role != roleNamespace {
		return nil, fmt.Errorf("the metadata of a %s is not enough; pass the whole object", gk.Kind)
	}
	r := &reading{}
	o := p.read(typ, k, field{value: content, reading: r})
	if r.err == nil || k.role == roleOperand {
		return o, nil
	}
	r = &reading{tracing: true}
	p.read(typ, k, field{value: content, reading: r})
	return nil, fmt.Errorf("%s %q: %w", o.Kind, o.name, r.err)
}

// misspelt returns an error if gk is a built-in kind in the wrong case or group, which would otherwise pass as clean.
func (p *parser) misspelt(typ metav1.TypeMeta, gk schema.GroupKind) error {
	if len(validation.IsDNS1035Label(strings.ToLower(gk.Kind))) > 0 {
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
		uid: metadata.at("uid").text(), labels: metadata.at("labels").textMap(),
	}
	if o.name == "" {
		metadata.at("name").fail(errors.New("missing"))
	}
	annotations := metadata.at("annotations")
	if ignore := annotations.child(annotations.member(IgnoreAnnotation), ".", IgnoreAnnotation).text(); ignore != "" {
		o.ignored = strings.Fields(strings.ReplaceAll(ignore, ",", " "))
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
	s := &metav1.LabelSelector{MatchLabels: f.at("matchLabels").textMap()}
	for item := range f.at("matchExpressions").items() {
		s.MatchExpressions = append(s.MatchExpressions, metav1.LabelSelectorRequirement{
			Key:      item.at("key").text(),
			Operator: metav1.LabelSelectorOperator(item.at("operator").text()),
			Values:   item.at("values").texts(),
		})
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
	f := spec.at("selector")
	if s := f.checked(selector.FromService(f.textMap())); !labels.MatchesNothing(s) && spec.at("type").text() != "ExternalName" {
		o.query = newQuery(s, within(o.namespace))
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
