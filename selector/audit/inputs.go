package audit

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
)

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
		// A custom kind may be called AccessList.
		if _, hasItems := content["items"]; typ.Kind == "List" || hasItems && strings.HasSuffix(typ.Kind, "List") {
			isList = true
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
