package audit

import (
	"fmt"
	"strings"
)

// A Rule identifies a sort of finding. The values are stable.
type Rule string

// The rules, each with what it reports.
const (
	// WorkloadOverlap is a workload whose selector matches another's pods.
	WorkloadOverlap Rule = "workload-overlap"
	// SelectorMissesTemplate is a workload whose selector does not match its own template.
	SelectorMissesTemplate Rule = "selector-misses-template"
	// MatchesNothing is a selector that matches nothing. It is above Info only if it narrowly misses, or cannot match.
	MatchesNothing Rule = "matches-nothing"
	// SpansReleases is one release's Service, budget or NetworkPolicy that also selects another's pods.
	SpansReleases Rule = "spans-releases"
	// ServiceSelectsJob is a Service that has the pods of a Job, or other pods that run once, among its endpoints.
	ServiceSelectsJob Rule = "service-selects-job"
	// ServiceSelectsNonServer is a Service that sends a port both to pods that declare it and to pods that do not.
	ServiceSelectsNonServer Rule = "service-selects-non-server"
	// ServiceSpansWorkloads is a Service that balances between different applications. It is above Info only if the
	// Service is labelled as one component and also reaches another.
	ServiceSpansWorkloads Rule = "service-spans-workloads"
	// BudgetOverlap is a pod under more than one PodDisruptionBudget.
	BudgetOverlap Rule = "budget-overlap"
	// BudgetUnscalable is a budget that needs a replica count from a controller that has none.
	BudgetUnscalable Rule = "budget-unscalable"
	// BudgetSpansWorkloads is a budget that counts unrelated pods together.
	BudgetSpansWorkloads Rule = "budget-spans-workloads"
	// HPAAmbiguous is a pod under more than one HorizontalPodAutoscaler.
	HPAAmbiguous Rule = "hpa-ambiguous"
	// HPAForeignPods is a HorizontalPodAutoscaler whose target's selector matches another workload's pods.
	HPAForeignPods Rule = "hpa-foreign-pods"
	// VPAOverlap is a pod under more than one VerticalPodAutoscaler that applies its recommendations.
	VPAOverlap Rule = "vpa-overlap"
	// VPAForeignPods is a VerticalPodAutoscaler whose target's selector matches another workload's pods.
	VPAForeignPods Rule = "vpa-foreign-pods"
	// TargetMissing is an autoscaler whose target is not in the input.
	TargetMissing Rule = "target-missing"
	// AntiAffinityForeignPods is a required term that spreads a workload's replicas and repels other pods too.
	AntiAffinityForeignPods Rule = "anti-affinity-foreign-pods"
	// MonitorDoubleScrape is a pod's port that ServiceMonitors or PodMonitors reach in more than one way.
	MonitorDoubleScrape Rule = "monitor-double-scrape"
	// MonitorPortMissing is a ServiceMonitor whose Services have none of the ports that it names.
	MonitorPortMissing Rule = "monitor-port-missing"
	// DuplicateObject is an object that two sources define. Only the later was audited.
	DuplicateObject Rule = "duplicate-object"
)

// Severity says how sure and how grave a finding is. A graver one compares greater. As text it is its name in lower case.
type Severity int

const (
	// Info may be deliberate, or explained by objects outside the input.
	Info Severity = iota
	// Warning is very likely a mistake, whose harm is mild or depends on circumstances.
	Warning
	// Error breaks something whenever the pods run.
	Error
)

func (s Severity) String() string {
	if s < Info || s > Error {
		return fmt.Sprintf("Severity(%d)", int(s))
	}
	return [...]string{"info", "warning", "error"}[s]
}

// MarshalText implements [encoding.TextMarshaler].
func (s Severity) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *Severity) UnmarshalText(text []byte) error {
	for known := Info; known <= Error; known++ {
		if known.String() == string(text) {
			*s = known
			return nil
		}
	}
	return fmt.Errorf("unknown severity %q", text)
}

// A Finding is one thing that is wrong. The wording of its sentences may change.
type Finding struct {
	Rule     Rule     `json:"rule"`
	Severity Severity `json:"severity"`
	// Objects has those that select, then those selected. A workload stands for its ReplicaSets, Jobs and pods.
	Objects []Ref `json:"objects"`
	// Selector is the selector at fault, or the first of several.
	Selector string `json:"selector,omitempty"`
	// Labels proves the finding: those of a pod that is wrongly selected, or that is narrowly missed.
	Labels map[string]string `json:"labels,omitempty"`
	// Message says what was found, Consequence what will go wrong, and Fix what to change.
	Message     string `json:"message"`
	Consequence string `json:"consequence"`
	Fix         string `json:"fix"`
}

// String returns the finding on one line, for an event or an admission warning.
func (f Finding) String() string { return fmt.Sprintf("%s: %s %s", f.Rule, f.Message, f.Fix) }

// identity is equal for findings that say the same about the same objects.
func (f Finding) identity() string {
	parts := []string{string(f.Rule), f.Severity.String()}
	for _, ref := range f.Objects {
		parts = append(parts, ref.Group, ref.Kind, ref.Namespace, ref.Name)
	}
	return strings.Join(parts, "\x00")
}

// A Ref names an object.
type Ref struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	// Name is the generateName of an object that has no name yet.
	Name string `json:"name"`
	// Source is what [Auditor.AddFrom] was told.
	Source string `json:"source,omitempty"`
}

func (r Ref) String() string { return r.Kind + " " + r.Namespace + "/" + r.Name }
