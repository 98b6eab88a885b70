package tree

import (
	"encoding/base64"
	"encoding/json"
	"math"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// setValue gives n the value of any Go type.
func (a *Arena) setValue(n *Node, v reflect.Value) {
	for hops := 0; v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface; hops++ {
		if hops == MaxDepth {
			a.Fail(n, "a cycle of pointers")
			return
		}
		v = v.Elem()
	}
	if v.IsValid() {
		a.setForm(n, v, describe(v.Type()).form)
	}
}

func (a *Arena) setForm(n *Node, v reflect.Value, form form) {
	switch form {
	case marshaled:
		a.setMarshaled(n, addressOf(v).Interface())
	case asQuantity:
		quantity, _ := reflect.TypeAssert[resource.Quantity](v) // a copy, since String writes to its receiver
		n.Kind, n.Str = String, quantity.String()
	case asIntOrString:
		if value, _ := reflect.TypeAssert[intstr.IntOrString](v); value.Type == intstr.String {
			n.Kind, n.Str = String, value.StrVal
		} else {
			n.Kind, n.Num = Int, int64(value.IntVal)
		}
	case asTime: // every stored object has one
		if value, _ := reflect.TypeAssert[metav1.Time](v); !value.IsZero() {
			n.Kind, n.Str = String, value.UTC().Format(time.RFC3339)
		}
	case asBase64:
		if !v.IsNil() {
			n.Kind, n.Str = String, base64.StdEncoding.EncodeToString(v.Bytes())
		}
	default:
		a.setKind(n, v)
	}
}

func (a *Arena) setKind(n *Node, v reflect.Value) {
	switch kind := v.Kind(); {
	case kind == reflect.String:
		n.Kind, n.Str = String, v.String()
	case kind == reflect.Bool:
		n.setBool(v.Bool())
	case v.CanInt():
		n.Kind, n.Num = Int, v.Int()
	case v.CanUint() && v.Uint() <= math.MaxInt64:
		n.Kind, n.Num = Int, int64(v.Uint())
	case v.CanUint():
		a.setFloat(n, float64(v.Uint()))
	case v.CanFloat():
		a.setFloat(n, v.Float())
	case kind == reflect.Pointer || kind == reflect.Interface:
		a.setValue(n, v)
	case (kind == reflect.Map || kind == reflect.Slice) && v.IsNil():
	case kind == reflect.Map || kind == reflect.Struct:
		n.Kind, n.source = Map, a.hold(v)
	case kind == reflect.Slice || kind == reflect.Array:
		n.Kind, n.source = List, a.hold(v)
	default:
		a.Fail(n, "a %s has no JSON form", v.Type())
	}
}

func (a *Arena) hold(v reflect.Value) *reflect.Value {
	held := &a.values.Take(1)[0]
	*held = v
	return held
}

func (a *Arena) setMarshaled(n *Node, value any) {
	data, err := json.Marshal(value)
	var decoded any
	if err == nil {
		err = utiljson.Unmarshal(data, &decoded)
	}
	if err != nil {
		a.Fail(n, "%w", err)
		return
	}
	a.set(n, decoded)
}

func (a *Arena) openValue(n *Node, v reflect.Value) {
	switch v.Kind() {
	case reflect.Struct:
		a.openStruct(n, v)
	case reflect.Map:
		if a.reserve(n, v.Len()) {
			a.openMap(n, v)
			Sort(n.kids)
		}
	default:
		if a.reserve(n, v.Len()) {
			form := describe(v.Type().Elem()).form
			for i := range v.Len() {
				a.setForm(a.add(n, ""), v.Index(i), form)
			}
		}
	}
}

func (a *Arena) openStruct(n *Node, v reflect.Value) {
	fields := describe(v.Type()).fields
	if !a.reserve(n, len(fields)) {
		return
	}
	for i := range fields {
		f := &fields[i]
		if value := v.FieldByIndex(f.index); !f.omits(value) {
			a.setForm(a.add(n, f.name), value, f.form)
		}
	}
	a.count -= len(fields) - len(n.kids)
}

func (a *Arena) openMap(n *Node, v reflect.Value) {
	if strings, ok := reflect.TypeAssert[map[string]string](v); ok {
		for key, value := range strings {
			kid := a.add(n, key)
			kid.Kind, kid.Str = String, value
		}
		return
	}
	form := describe(v.Type().Elem()).form
	for entries := v.MapRange(); entries.Next(); {
		kid := a.add(n, entries.Key().String())
		if a.setForm(kid, entries.Value(), form); form == asBase64 {
			kid.Kind = String // a Secret's key with a nil value is an empty one, not a missing one
		}
	}
}
