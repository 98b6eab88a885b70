package merge_test

import (
	"fmt"
	"log"

	"k8s.io/apimachinery/pkg/runtime/schema"
	smdtyped "sigs.k8s.io/structured-merge-diff/v6/typed"

	"github.com/evenkeel-k8s/evenkeel/merge"
)

// addZone prints a Database's zones after we have added one. A zone of someone else's stays only if they are a set.
func addZone(databases merge.Schema) {
	m, err := merge.New("example.com/applied", merge.Options{Schemas: []merge.Schema{databases}})
	if err != nil {
		log.Fatal(err)
	}
	observed := manifest(`{apiVersion: example.com/v1, kind: Database, spec: {zones: [theirs, a]}}`)
	result, err := merge.Plan(m, observed, manifest(`{apiVersion: example.com/v1, kind: Database, spec: {zones: [a, b]}}`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Object().Object["spec"])
}

func ExampleSchemaFromCRD() {
	databases, err := merge.SchemaFromCRD(manifest(`
kind: CustomResourceDefinition
spec:
  group: example.com
  names: {kind: Database}
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec: {type: object, properties: {zones: {type: array, items: {type: string}, x-kubernetes-list-type: set}}}
`))
	if err != nil {
		log.Fatal(err)
	}
	addZone(databases)
	// Output: map[zones:[theirs a b]]
}

// The document is part of what a server has at /openapi/v3/apis/example.com/v1.
func ExampleSchemaFromOpenAPI() {
	databases, err := merge.SchemaFromOpenAPI([]byte(`{"components": {"schemas": {"com.example.v1.Database": {
		"x-kubernetes-group-version-kind": [{"group": "example.com", "version": "v1", "kind": "Database"}],
		"type": "object", "properties": {"spec": {"type": "object", "properties": {
			"zones": {"type": "array", "items": {"type": "string"}, "x-kubernetes-list-type": "set"}}}}}}}}`))
	if err != nil {
		log.Fatal(err)
	}
	addZone(databases)
	// Output: map[zones:[theirs a b]]
}

func ExampleSchemaFromSMD() {
	parser, err := smdtyped.NewParser(`
types:
- {name: database, map: {fields: [{name: spec, type: {namedType: spec}}]}}
- {name: spec, map: {fields: [{name: zones, type: {list: {elementRelationship: associative, elementType: {scalar: string}}}}]}}
`)
	if err != nil {
		log.Fatal(err)
	}
	gvk := schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Database"}
	databases, err := merge.SchemaFromSMD(gvk, &parser.Schema, "database")
	if err != nil {
		log.Fatal(err)
	}
	addZone(databases)
	// Output: map[zones:[theirs a b]]
}
