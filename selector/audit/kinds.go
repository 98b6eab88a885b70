package audit

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/validation"
)

// A Kind describes a custom workload. Paths are JSON field names with dots between, such as "spec.template".
type Kind struct {
	Group string `json:"group"`
	Kind  string `json:"kind"`

	// Template is the path of a pod template. It may be left out if OwnLabels is set.
	Template string `json:"template,omitempty"`
	// Selector is the path of a LabelSelector, a map of labels or a selector string, if the kind has one.
	Selector string `json:"selector,omitempty"`
	// Replicas is the path of the replica count, if any. A workload at zero harms nothing.
	Replicas string `json:"replicas,omitempty"`

	// OwnLabels are those that the controller both puts on its pods and selects them by. In a value, {name} and {uid}
	// stand for the object's.
	OwnLabels map[string]string `json:"ownLabels,omitempty"`
	// GeneratedLabels are the keys of other labels that the controller adds, such as a revision hash.
	GeneratedLabels []string `json:"generatedLabels,omitempty"`

	// RunsOnce says that the pods do a piece of work and end, like a Job's, and serve nothing.
	RunsOnce bool `json:"runsOnce,omitempty"`
	// NoScale says that the kind lacks a scale subresource, which most disruption budgets need.
	NoScale bool `json:"noScale,omitempty"`
}

// A role is the part that an object, or one of its selectors, plays in the rules.
type role uint8

const (
	roleOperand role = iota // a custom resource that no rule reads, for which an operator may make pods
	roleUnseen              // an owner that the input names but lacks
	roleNamespace
	rolePod
	roleWorkload
	roleService
	roleBudget
	roleHPA
	roleVPA
	rolePolicy
	rolePolicyPeer
	roleAntiAffinity
	roleServiceMonitor
	rolePodMonitor
	roleCount
)

type kind struct {
	Kind
	role   role
	custom bool
}

// Labels that controllers add to pods.
const (
	templateHash = "pod-template-hash"
	rolloutHash  = "rollouts-pod-template-hash"
	revisionHash = "controller-revision-hash"
	podName      = "statefulset.kubernetes.io/pod-name"
	podIndex     = "apps.kubernetes.io/pod-index"
	jobName      = "batch.kubernetes.io/job-name"
	jobUID       = "batch.kubernetes.io/controller-uid"
	jobIndex     = "batch.kubernetes.io/job-completion-index"
)

func knownKinds(custom []Kind) (map[schema.GroupKind]*kind, error) {
	kinds := map[schema.GroupKind]*kind{}
	add := func(r role, k Kind) *kind {
		k.OwnLabels, k.GeneratedLabels = maps.Clone(k.OwnLabels), slices.Clone(k.GeneratedLabels)
		added := &kind{Kind: k, role: r}
		kinds[schema.GroupKind{Group: k.Group, Kind: k.Kind}] = added
		return added
	}
	replicated := func(group, name string, generated ...string) *kind {
		return add(roleWorkload, Kind{
			Group: group, Kind: name, GeneratedLabels: generated,
			Template: "spec.template", Selector: "spec.selector", Replicas: "spec.replicas",
		})
	}
	replicated("", "ReplicationController")
	replicated("apps", "ReplicaSet")
	replicated("apps", "Deployment", templateHash)
	replicated("apps", "StatefulSet", revisionHash, podName, podIndex)
	replicated("apps", "DaemonSet", revisionHash, "pod-template-generation").NoScale = true
	replicated("argoproj.io", "Rollout", rolloutHash)
	job := Kind{
		Group: "batch", Kind: "Job", Template: "spec.template", Selector: "spec.selector", RunsOnce: true, NoScale: true,
		GeneratedLabels: []string{jobName, "job-name", jobUID, "controller-uid", jobIndex},
	}
	add(roleWorkload, job)
	job.Kind, job.Template, job.Selector = "CronJob", "spec.jobTemplate.spec.template", ""
	add(roleWorkload, job)

	add(rolePod, Kind{Kind: "Pod"})
	add(roleNamespace, Kind{Kind: "Namespace"})
	add(roleService, Kind{Kind: "Service"})
	add(roleBudget, Kind{Group: "policy", Kind: "PodDisruptionBudget"})
	add(roleHPA, Kind{Group: "autoscaling", Kind: "HorizontalPodAutoscaler"})
	add(roleVPA, Kind{Group: "autoscaling.k8s.io", Kind: "VerticalPodAutoscaler"})
	add(rolePolicy, Kind{Group: "networking.k8s.io", Kind: "NetworkPolicy"})
	add(roleServiceMonitor, Kind{Group: "monitoring.coreos.com", Kind: "ServiceMonitor"})
	add(rolePodMonitor, Kind{Group: "monitoring.coreos.com", Kind: "PodMonitor"})

	for i, k := range custom {
		if err := k.validate(); err != nil {
			return nil, fmt.Errorf("kinds[%d] (%s): %w", i, k.Kind, err)
		}
		add(roleWorkload, k).custom = true
	}
	return kinds, nil
}

func (k Kind) validate() error {
	if !isKindName(k.Kind) || len(validation.IsDNS1123Subdomain(k.Group)) > 0 {
		return fmt.Errorf("want a kind, and a group without a version; got %q and %q", k.Kind, k.Group)
	}
	if k.Template == "" && len(k.OwnLabels) == 0 {
		return fmt.Errorf("want a template or ownLabels, to know the pods of %s by", k.Kind)
	}
	for _, path := range []string{k.Template, k.Selector, k.Replicas} {
		if path != "" && (slices.Contains(strings.Split(path, "."), "") || strings.ContainsAny(path, "{}[]$/ ")) {
			return fmt.Errorf("path %q: want field names with dots between, such as spec.template", path)
		}
	}
	for _, key := range slices.AppendSeq(slices.Clone(k.GeneratedLabels), maps.Keys(k.OwnLabels)) {
		if _, err := labels.NewRequirement(key, selection.Exists, nil); err != nil {
			return err
		}
	}
	return nil
}

func isKindName(name string) bool { return len(validation.IsDNS1035Label(strings.ToLower(name))) == 0 }

// groupKind returns the kind that a manifest or a reference means, under the group that serves it today.
func groupKind(apiVersion, kind string) schema.GroupKind {
	group, _, versioned := strings.Cut(apiVersion, "/")
	if !versioned || group == "extensions" { // References to built-in workloads often leave the group out.
		switch kind {
		case "Deployment", "ReplicaSet", "DaemonSet", "StatefulSet":
			group = "apps"
		case "Job", "CronJob":
			group = "batch"
		case "NetworkPolicy":
			group = "networking.k8s.io"
		default:
			group = ""
		}
	}
	return schema.GroupKind{Group: group, Kind: kind}
}

// mayMakePods reports whether an operator could make pods for a kind that no rule reads. The exceptions are the
// configuration that often comes with an application.
func mayMakePods(k schema.GroupKind) bool {
	if k.Kind == "Gateway" {
		return true
	}
	switch k.Kind {
	case "PrometheusRule", "AlertmanagerConfig", "Probe", "ScrapeConfig", "SealedSecret", "ScaledObject", "TriggerAuthentication",
		"AnalysisTemplate", "GrafanaDashboard", "SecretProviderClass", "Kustomization", "Route":
		return false
	}
	return strings.Contains(k.Group, ".") &&
		!inDomain(k.Group, "k8s.io", "cert-manager.io", "external-secrets.io", "networking.istio.io", "security.istio.io",
			"traefik.io", "cilium.io", "kyverno.io", "linkerd.io", "gke.io", "cloud.google.com")
}

func inDomain(name string, domains ...string) bool {
	return slices.ContainsFunc(domains, func(domain string) bool {
		rest, ok := strings.CutSuffix(name, domain)
		return ok && (rest == "" || strings.HasSuffix(rest, "."))
	})
}
