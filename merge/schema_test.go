package merge_test

import (
	"encoding/json"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	smdtyped "sigs.k8s.io/structured-merge-diff/v6/typed"

	"github.com/evenkeel-k8s/evenkeel/merge"
)

var widgetKind = schema.GroupVersionKind{Group: "example.test", Version: "v1", Kind: "Widget"}

const widgetOpenAPI = `
type: object
x-kubernetes-group-version-kind: [{group: example.test, version: v1, kind: Widget}]
properties:
  spec:
    type: object
    properties:
      routes:
        type: array
        x-kubernetes-list-type: map
        x-kubernetes-list-map-keys: [zone, tier]
        items: {type: object, properties: {zone: {type: string}, tier: {type: string, default: web}}, x-kubernetes-preserve-unknown-fields: true}
      tags: {type: array, x-kubernetes-list-type: set, items: {type: string}}
      steps: {type: array, x-kubernetes-list-type: atomic, items: {type: object, additionalProperties: true}}
      tls: {type: object, properties: {secret: {type: string}, mode: {type: string, default: Terminate}}}
      size: {x-kubernetes-int-or-string: true, pattern: "^[0-9]+([KMGTPE]i)?$"}
      pod:
        type: object
        properties:
          containers: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
          tolerations: {type: array, x-kubernetes-list-type: atomic, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
`

const widgetSMD = `
types:
- name: widget
  map:
    fields:
    - name: spec
      type:
        map:
          fields:
          - name: routes
            type: {list: {elementRelationship: associative, keys: [zone, tier], elementType: {namedType: route}}}
          - {name: tags, type: {list: {elementRelationship: associative, elementType: {scalar: string}}}}
          - {name: steps, type: {list: {elementRelationship: atomic, elementType: {map: {elementType: {scalar: untyped}}}}}}
          - {name: tls, type: {map: {fields: [{name: secret, type: {scalar: string}}, {name: mode, type: {scalar: string}, default: Terminate}]}}}
          - {name: size, type: {namedType: io.k8s.apimachinery.pkg.api.resource.Quantity}}
          - {name: pod, type: {namedType: io.k8s.api.core.v1.PodSpec}}
- name: route
  map:
    fields:
    - {name: zone, type: {scalar: string}}
    - {name: tier, type: {scalar: string}, default: web}
    - {name: next, type: {namedType: route}}
`

func TestSchemas(t *testing.T) {
	crd := wrap(object{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": object{
		"group": "example.test", "names": object{"kind": "Widget"},
		"versions": []any{object{"name": "v1", "schema": object{"openAPIV3Schema": parse(widgetOpenAPI)}}},
	}})
	document := must(json.Marshal(object{"components": object{"schemas": object{"test.example.v1.Widget": parse(widgetOpenAPI)}}}))
	for name, s := range map[string]merge.Schema{
		"CRD":     must(merge.SchemaFromCRD(crd)),
		"OpenAPI": must(merge.SchemaFromOpenAPI(document)),
		"SMD":     must(merge.SchemaFromSMD(widgetKind, &must(smdtyped.NewParser(widgetSMD)).Schema, "widget")),
	} {
		t.Run(name, func(t *testing.T) {
			opts := &merge.Options{Schemas: []merge.Schema{s}}
			run(t, []scenario{
				{name: "keys with a default", frame: inCustom, opts: opts, last: noRecord,
					observed: `routes: [{zone: a, tier: db, name: x}, {zone: a, tier: web, name: z}]`, desired: `routes: [{zone: a, name: x}]`,
					want: `routes: [{zone: a, tier: db, name: x}, {zone: a, tier: web, name: x}]`},
				{name: "a keyed list that someone reorders", frame: inCustom, opts: opts, observed: `routes: [{zone: b}, {zone: a}]`, desired: `routes: [{zone: a}, {zone: b}]`},
				{name: "a keyed list that desired reorders", frame: inCustom, opts: opts, last: `routes: [{zone: b}, {zone: a}]`,
					desired: `routes: [{zone: a}, {zone: b}]`, want: `routes: [{zone: a}, {zone: b}]`},
				{name: "a set", frame: inCustom, opts: opts, last: `tags: [a, b]`, observed: `tags: [z, b, a]`, desired: `tags: [a]`, want: `tags: [z, a]`},
				{name: "an atomic list", frame: inCustom, opts: opts, observed: `steps: [{name: a, retries: 3}, {name: z}]`, desired: `steps: [{name: a}]`, want: `steps: [{name: a, retries: 3}]`},
				{name: "a dropped map takes its defaults", frame: inCustom, opts: opts, last: `tls: {secret: s}`, observed: `tls: {secret: s, mode: Terminate}`, desired: nothing, want: nothing},
				{name: "a quantity", frame: inCustom, opts: opts, observed: `size: 1Ki`, desired: `size: 1024`},
				{name: "a pod keeps its rules", frame: inCustom, opts: opts, last: noRecord,
					observed: `pod: {containers: [{name: a, env: [{name: A, value: a}]}], tolerations: [{key: a}, {key: theirs}]}`,
					desired:  `pod: {containers: [{name: a, env: [{name: A, valueFrom: {}}]}], tolerations: [{key: a}]}`,
					want:     `pod: {containers: [{name: a, env: [{name: A, valueFrom: {}}]}], tolerations: [{key: a}, {key: theirs}]}`},
			})
			_, err := merge.Plan(newMerger(*opts), nil, read(`{apiVersion: example.test/v1, kind: Widget, spec: {tls: [a]}}`))
			if err == nil || !strings.Contains(err.Error(), "spec.tls: got a list, want a map") {
				t.Errorf("a list for a map: got %v", err)
			}
		})
	}
}

func TestBadSchemas(t *testing.T) {
	_, noType := merge.SchemaFromSMD(widgetKind, &must(smdtyped.NewParser(widgetSMD)).Schema, "gadget")
	_, notCRD := merge.SchemaFromCRD(read(`{apiVersion: v1, kind: ConfigMap}`))
	_, notJSON := merge.SchemaFromOpenAPI([]byte("<html>"))
	for want, err := range map[string]error{`no type "gadget"`: noType, "spec.names.kind": notCRD, "invalid character": notJSON} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
