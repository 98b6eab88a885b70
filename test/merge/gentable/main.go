// Command gentable writes merge's table of built-in types. List keys, atomic structs and defaults come from
// client-go's structured-merge-diff schema; pointers and quantities, which that schema lacks, from the Go types.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"
	smd "sigs.k8s.io/structured-merge-diff/v6/schema"
)

// apiService describes the one built-in kind whose Go types are in a module that nothing else here needs.
var apiService = []string{
	"apiregistration.v1.APIService @apiregistration.k8s.io/v1\tapiVersion:string kind:string metadata:meta.v1.ObjectMeta spec:apiregistration.v1.APIServiceSpec status:any",
	"apiregistration.v1.APIServiceSpec\tcaBundle:bytes group:string groupPriorityMinimum:!number insecureSkipTLSVerify:bool service:*apiregistration.v1.ServiceReference version:string versionPriority:!number",
	"apiregistration.v1.ServiceReference atomic\tname:string namespace:string port:*number=443",
}

// special are the types with a JSON form of their own.
var special = map[reflect.Type]string{
	reflect.TypeFor[[]byte]():                                       "bytes",
	reflect.TypeFor[resource.Quantity]():                            "quantity",
	reflect.TypeFor[corev1.ResourceList]():                          "{}millis",
	reflect.TypeFor[intstr.IntOrString]():                           "intstr",
	reflect.TypeFor[metav1.Time]():                                  "string",
	reflect.TypeFor[metav1.MicroTime]():                             "string",
	reflect.TypeFor[metav1.Duration]():                              "string",
	reflect.TypeFor[metav1.FieldsV1]():                              "opaque",
	reflect.TypeFor[runtime.RawExtension]():                         "opaque",
	reflect.TypeFor[apiextensionsv1.JSON]():                         "opaque",
	reflect.TypeFor[apiextensionsv1.JSONSchemaPropsOrArray]():       "apiextensions.v1.JSONSchemaProps?",
	reflect.TypeFor[apiextensionsv1.JSONSchemaPropsOrBool]():        "apiextensions.v1.JSONSchemaProps?",
	reflect.TypeFor[apiextensionsv1.JSONSchemaPropsOrStringArray](): "apiextensions.v1.JSONSchemaProps?",
}

func main() {
	out := flag.String("o", "table.txt", "the file to write")
	flag.Parse()
	table, err := generate()
	if err == nil {
		err = os.WriteFile(*out, table, 0o644)
	}
	if err != nil {
		log.Fatal(err)
	}
}

type generator struct {
	schema *smd.Schema
	kinds  map[reflect.Type]string // to apiVersion
	lines  map[string]string       // by name
}

func generate() ([]byte, error) {
	pod, err := applyconfigurations.NewTypeConverter(scheme.Scheme).ObjectToTyped(&corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}})
	if err != nil {
		return nil, err
	}
	g := generator{schema: pod.Schema(), lines: map[string]string{}, kinds: map[reflect.Type]string{
		reflect.TypeFor[apiextensionsv1.CustomResourceDefinition](): apiextensionsv1.SchemeGroupVersion.String(),
	}}
	for gvk, t := range scheme.Scheme.AllKnownTypes() {
		// The client's schema covers the kinds that can be applied.
		if _, ok := g.schema.FindNamedType(model(t)); ok && reflect.PointerTo(t).Implements(reflect.TypeFor[metav1.Object]()) {
			g.kinds[t] = gvk.GroupVersion().String()
		}
	}
	for t := range g.kinds {
		g.named(t)
	}
	lines := append(slices.Collect(maps.Values(g.lines)), apiService...)
	slices.Sort(lines)
	return []byte(strings.Join(lines, "\n") + "\n"), nil
}

func model(t reflect.Type) string {
	if namer, ok := reflect.New(t).Interface().(interface{ OpenAPIModelName() string }); ok {
		return namer.OpenAPIModelName()
	}
	return ""
}

// named adds a struct's line and returns its name.
func (g *generator) named(t reflect.Type) string {
	parts := strings.Split(model(t), ".")
	name := strings.Join(parts[len(parts)-3:], ".")
	if _, done := g.lines[name]; done {
		return name
	}
	g.lines[name] = ""
	head, fields := name, &smd.Map{}
	if def, ok := g.schema.FindNamedType(model(t)); ok {
		fields = def.Map
	}
	if fields.ElementRelationship == smd.Atomic {
		head += " atomic"
	}
	if apiVersion, ok := g.kinds[t]; ok {
		head += " @" + apiVersion
	}
	specs := g.fields(t, fields)
	slices.Sort(specs)
	g.lines[name] = head + "\t" + strings.Join(specs, " ")
	return name
}

func (g *generator) fields(t reflect.Type, schema *smd.Map) []string {
	var specs []string
	for f := range t.Fields() {
		name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		if _, isKind := g.kinds[t]; isKind && name == "status" {
			specs = append(specs, "status:any") // never merged
			continue
		}
		if name == "" {
			specs = append(specs, g.fields(f.Type, schema)...)
			continue
		}
		spec := name + ":"
		if options == "" {
			spec += "!"
		}
		if f.Type.Kind() == reflect.Pointer {
			spec += "*"
		}
		field, _ := schema.FindField(name)
		spec += g.value(f.Type, field.Type)
		if value, err := json.Marshal(field.Default); err == nil && !isZero(value) {
			spec += "=" + string(value)
		}
		specs = append(specs, spec)
	}
	return specs
}

func isZero(value []byte) bool {
	return slices.Contains([]string{"null", `""`, "0", "false", "{}"}, string(value))
}

func (g *generator) value(t reflect.Type, ref smd.TypeRef) string {
	if spec, ok := special[t]; ok {
		return spec
	}
	switch t.Kind() {
	case reflect.Pointer:
		return g.value(t.Elem(), ref)
	case reflect.Struct:
		return g.named(t)
	case reflect.Map:
		return "{}" + g.value(t.Elem(), smd.TypeRef{})
	case reflect.Slice:
		keys := ""
		if list := ref.Inlined.List; list != nil && list.ElementRelationship == smd.Associative {
			if keys = strings.Join(list.Keys, ","); keys == "" {
				keys = "set"
			}
		}
		return fmt.Sprintf("[%s]%s", keys, g.value(t.Elem(), smd.TypeRef{}))
	case reflect.String:
		return "string"
	case reflect.Bool:
		return "bool"
	default:
		return "number"
	}
}
