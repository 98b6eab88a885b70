package apply

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/evenkeel-k8s/evenkeel/internal/typednil"
)

// Items returns the items of lists, such as a *corev1.ServiceList, without copying them.
// An argument that is no list stands for itself, and a nil one for nothing.
func Items(lists ...runtime.Object) []Object {
	var objects []Object
	for _, list := range lists {
		if typednil.Is(list) {
			continue
		}
		add := func(item runtime.Object) error {
			if object, ok := item.(Object); ok {
				objects = append(objects, object)
			}
			return nil
		}
		if meta.EachListItem(list, add) != nil {
			_ = add(list)
		}
	}
	return objects
}

// withOwnMetadata returns a copy of object in which the fields of metadata can be replaced. It shares all else.
func withOwnMetadata(object Object) (Object, error) {
	if u, ok := object.(runtime.Unstructured); ok {
		content := maps.Clone(u.UnstructuredContent())
		metadata, err := plainMetadata(content["metadata"])
		if content != nil {
			content["metadata"] = metadata
		}
		return &unstructured.Unstructured{Object: content}, err
	}
	v := reflect.ValueOf(object)
	if accessor, ok := object.(metav1.ObjectMetaAccessor); ok && v.Kind() == reflect.Pointer {
		shallow := reflect.New(v.Type().Elem())
		shallow.Elem().Set(v.Elem())
		if shallow.Interface().(metav1.ObjectMetaAccessor).GetObjectMeta() != accessor.GetObjectMeta() {
			return shallow.Interface().(Object), nil
		}
	}
	if deep, ok := object.DeepCopyObject().(Object); ok {
		return deep, nil
	}
	return nil, fmt.Errorf("a copy of a %T is no object", object)
}

// plainMetadata returns a shallow copy of unstructured metadata, without Go values such as map[string]string, which
// the accessors take for absent.
func plainMetadata(value any) (map[string]any, error) {
	metadata, plain := value.(map[string]any)
	for key, field := range metadata {
		switch field.(type) {
		case nil, string, int64, map[string]any:
		default:
			plain = plain && key == "finalizers"
		}
	}
	if plain && metadata != nil {
		return maps.Clone(metadata), nil
	}
	var converted map[string]any
	data, err := json.Marshal(value)
	if err == nil {
		err = utiljson.Unmarshal(data, &converted)
	}
	if err != nil {
		return map[string]any{}, fmt.Errorf("metadata: %w", err)
	}
	if converted == nil {
		converted = map[string]any{}
	}
	return converted, nil
}

// toUnstructured returns the content of an object that nobody else holds.
func toUnstructured(object runtime.Object, k schema.GroupVersionKind) (*unstructured.Unstructured, error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	u := &unstructured.Unstructured{Object: content}
	u.SetGroupVersionKind(k)
	return u, err
}

// convert returns object in like's Go type, as far as that can hold it.
func convert(object, like Object, k schema.GroupVersionKind) Object {
	if reflect.TypeOf(object) == reflect.TypeOf(like) {
		return object
	}
	converted := reflect.New(reflect.TypeOf(like).Elem()).Interface().(Object)
	// Decoding goes on past a value of the wrong type, such as a changed CRD can leave.
	if data, err := json.Marshal(object); err == nil {
		if u, ok := converted.(*unstructured.Unstructured); ok {
			_ = utiljson.Unmarshal(data, &u.Object)
		} else {
			_ = utiljson.Unmarshal(data, converted)
		}
	}
	converted.GetObjectKind().SetGroupVersionKind(k)
	return converted
}
