package merge_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/evenkeel-k8s/evenkeel/merge"
)

func TestAdoptAnnotations(t *testing.T) {
	const old = "example.test/old"
	live := configMap(`a: x, b: x, theirs: x`)
	ours := plan(t, must(merge.New(old, merge.Options{})), nil, configMap(`a: x, b: x`)).Object().GetAnnotations()[old]
	for name, c := range map[string]struct {
		key, text string
		adopted   bool
	}{
		"kubectl":          {merge.KubectlAnnotation, `{"kind":"ConfigMap","metadata":{"name":"x","annotations":{}},"data":{"a":"x","b":"x"}}` + "\n", true},
		"metacontroller":   {merge.MetacontrollerAnnotation, `{"data":{"a":"x","b":"x"}}`, true},
		"our old name":     {old, ours, true},
		"another object's": {merge.KubectlAnnotation, `{"kind":"ConfigMap","metadata":{"name":"parent"},"data":{"b":"x"}}`, false},
		"damaged":          {merge.KubectlAnnotation, `{"data":["b"]}`, false},
	} {
		t.Run(name, func(t *testing.T) {
			observed := annotate(live, c.key, c.text)
			result := plan(t, newMerger(merge.Options{AdoptAnnotations: []string{c.key}}), observed, configMap(`a: x`))
			if (result.Record() == merge.RecordAdopted) != c.adopted || (keys(result.Object()) == 2) != c.adopted {
				t.Errorf("got record %s and %v", result.Record(), result.Object().Object["data"])
			}
			if unasked := plan(t, newMerger(merge.Options{}), observed, configMap(`a: x`)); !unasked.RecordOnly() {
				t.Errorf("without the option, got %s", unasked.Diff())
			}
		})
	}
}

func TestAdoptManagers(t *testing.T) {
	observed := read(`
apiVersion: apps/v1
kind: Deployment
metadata:
  name: x
  finalizers: [ours, theirs]
  labels: {dropped: x, both: x}
  managedFields:
  - manager: old
    operation: Update
    fieldsV1:
      f:metadata: {f:finalizers: {.: {}, 'v:"ours"': {}}, f:labels: {.: {}, f:dropped: {}, f:both: {}}}
      f:spec:
        f:revisionHistoryLimit: {}
        f:template:
          f:spec:
            f:tolerations: {}
            f:securityContext: {}
            f:serviceAccount: {}
            f:serviceAccountName: {}
            f:containers:
              'k:{"name":"app"}':
                .: {}
                f:name: {}
                f:image: {}
                f:imagePullPolicy: {}
                f:ports: {.: {}, 'k:{"containerPort":1,"protocol":"TCP"}': {.: {}, f:containerPort: {}, f:protocol: {}}}
  - manager: other
    operation: Apply
    fieldsV1: {f:metadata: {f:labels: {f:both: {}}}}
spec:
  revisionHistoryLimit: 10
  template:
    spec:
      tolerations: [{key: dropped}]
      securityContext: {fsGroup: 1}
      serviceAccount: a
      serviceAccountName: a
      containers:
      - {name: app, image: i, imagePullPolicy: Always, ports: [{containerPort: 1, protocol: TCP}, {containerPort: 1, protocol: UDP}]}
      - {name: injected, image: i}
`)
	desired := read(fmt.Sprintf(inPod, `serviceAccountName: a, containers: [{name: app, image: i}]`))
	m := newMerger(merge.Options{AdoptManagers: []string{"old"}})
	result := plan(t, m, observed, desired)
	want := `- metadata.finalizers[0]: "ours"
- metadata.labels.dropped: "x"
- spec.template.spec.containers[name=app].ports[containerPort=1,protocol=TCP]: {"containerPort":1,"protocol":"TCP"}
- spec.template.spec.tolerations: [{"key":"dropped"}]
`
	if diff := cmp.Diff(want, result.Diff()); diff != "" || result.Record() != merge.RecordAdopted {
		t.Errorf("record %s (-want +got):\n%s", result.Record(), diff)
	}
	checkTyped(t, m, observed, desired, result)

	desired = read(fmt.Sprintf(inPod, `serviceAccountName: a, containers: [{name: app, image: i, ports: [{containerPort: 1}]}]`))
	if diff := plan(t, m, observed, desired).Diff(); strings.Contains(diff, "ports") {
		t.Errorf("a key's default counts as dropped:\n%s", diff)
	}
}
