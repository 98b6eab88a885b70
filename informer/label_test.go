package informer_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-k8s/evenkeel/informer"
)

func fromYAML(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	obj := &unstructured.Unstructured{}
	must(t, yaml.Unmarshal([]byte(text), &obj.Object))
	return obj
}

func wantEqual(t *testing.T, want, got any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestNewLabelRefusesWhatKubernetesWould(t *testing.T) {
	for _, label := range [][2]string{{"", "1"}, {"a b", "1"}, {"a", "1,b=2"}, {"a/b/c", "1"}} {
		_, err := informer.NewLabel(label[0], label[1])
		wantError(t, err, "bad label")
	}
}

func TestStampOverridesWithoutWritingToTheUsersMap(t *testing.T) {
	users, job := map[string]string{"own": "mine", "app": "web"}, &batchv1.Job{}
	job.Spec.Template.Labels = users
	informer.Label{}.Stamp(job)
	owned.Stamp(job, &job.Spec.Template, nil, (*corev1.Pod)(nil))
	wantEqual(t, map[string]string{"own": "1"}, job.Labels)
	wantEqual(t, map[string]string{"own": "1", "app": "web"}, job.Spec.Template.Labels)
	wantEqual(t, map[string]string{"own": "mine", "app": "web"}, users)
}

func TestStampUnstructured(t *testing.T) {
	for text, want := range map[string]string{
		`{}`:                             `{metadata: {labels: {own: "1"}}}`,
		`{metadata: null, spec: {a: 1}}`: `{metadata: {labels: {own: "1"}}, spec: {a: 1}}`,
		`{metadata: {labels: null}}`:     `{metadata: {labels: {own: "1"}}}`,
		`{metadata: {name: p, labels: {own: mine, a: b}}}`: `{metadata: {name: p, labels: {own: "1", a: b}}}`,
		`{metadata: {labels: {version: 2, a: b}}}`:         `{metadata: {labels: {own: "1", version: 2, a: b}}}`,
	} {
		obj := fromYAML(t, text)
		owned.Stamp(obj)
		wantEqual(t, fromYAML(t, want), obj)

		parents := fromYAML(t, text)
		obj.Object = map[string]any{"spec": map[string]any{"template": parents.Object}}
		must(t, owned.StampTemplate(obj, "spec", "template"))
		wantEqual(t, fromYAML(t, "{spec: {template: "+want+"}}"), obj)
		wantEqual(t, fromYAML(t, text), parents)
	}

	literal := &unstructured.Unstructured{Object: map[string]any{"metadata": map[string]any{"labels": map[string]string{"a": "b"}}}}
	owned.Stamp(literal)
	wantEqual(t, map[string]string{"a": "b", "own": "1"}, literal.GetLabels())
}

func TestStampTemplateRefuses(t *testing.T) {
	for text, want := range map[string]string{
		`{kind: Job, metadata: {name: j}}`:              `Job "j" has no template at spec.template`,
		`{spec: 3}`:                                     "has no template",
		`{spec: {template: []}}`:                        "has no template",
		`{spec: {template: {metadata: text}}}`:          "spec.template.metadata is a string",
		`{spec: {template: {metadata: {labels: [a]}}}}`: "spec.template.metadata.labels is a []interface {}",
	} {
		obj := fromYAML(t, text)
		wantError(t, owned.StampTemplate(obj, "spec", "template"), want)
		wantEqual(t, fromYAML(t, text), obj)
	}
	wantError(t, owned.StampTemplate(nil), "needs an object and a path")
}
