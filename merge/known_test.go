package merge

import (
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-k8s/evenkeel/merge/internal/shape"
)

// TestKnownRulesLeadSomewhere holds the rules to the schema, since a rule that names no field is skipped in silence.
func TestKnownRulesLeadSomewhere(t *testing.T) {
	table, err := os.ReadFile("internal/shape/table.txt")
	if err != nil {
		t.Fatal(err)
	}
	source, err := os.ReadFile("known.go")
	if err != nil {
		t.Fatal(err)
	}
	plain := shape.Loader{Flags: shape.Builtin, Finish: func(_ string, t *shape.Type) *shape.Type { return t }}
	for _, match := range regexp.MustCompile(`"([a-z]+)\.([A-Z]\w+)"[,:]`).FindAllStringSubmatch(string(source), -1) {
		versions := regexp.MustCompile(`(?m)^`+match[1]+`\.v\d\.`+match[2]+`\b`).FindAllString(string(table), -1)
		if versions == nil {
			t.Errorf("there is no type %s", match[0])
			continue
		}
		name := versions[len(versions)-1]
		for _, rule := range typeRules(withoutVersion(name)) {
			named := slices.Concat(rule.OneOf, strings.Fields(rule.Switch))
			for field := range rule.Cases {
				named = append(named, field)
			}
			for field, source := range rule.Mirrors {
				named = append(named, field, source)
			}
			for _, key := range append(strings.Fields(rule.Unique), rule.Keys...) {
				named = append(named, "[*]."+key)
			}
			probes := []Rule{rule}
			for _, field := range named {
				probes = append(probes, Rule{Path: strings.TrimPrefix(strings.ReplaceAll(rule.Path+"."+field, ".[", "["), ".")})
			}
			for _, probe := range probes {
				if _, err := probe.applyTo(plain.Named(name)); err != nil {
					t.Errorf("%s: %v", name, err)
				}
			}
		}
	}
}

func TestAlternativesAreComplete(t *testing.T) {
	for name, union := range map[string]reflect.Type{
		"core.Volume":               reflect.TypeFor[corev1.VolumeSource](),
		"core.PersistentVolumeSpec": reflect.TypeFor[corev1.PersistentVolumeSource](),
		"core.VolumeProjection":     reflect.TypeFor[corev1.VolumeProjection](),
		"core.Probe":                reflect.TypeFor[corev1.ProbeHandler](),
		"core.LifecycleHandler":     reflect.TypeFor[corev1.LifecycleHandler](),
		"core.EnvVarSource":         reflect.TypeFor[corev1.EnvVarSource](),
	} {
		for field := range union.Fields() {
			if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); !slices.Contains(typeRules(name)[0].OneOf, key) {
				t.Errorf("%s lacks the alternative %s", name, key)
			}
		}
	}
}
