package audit

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// This file holds what labels mean by convention. The rules use it to tell intent from accident.

const (
	instanceLabel = "app.kubernetes.io/instance"
	nameLabel     = "app.kubernetes.io/name"
)

func appName(set map[string]string) string { return cmp.Or(set[nameLabel], set["app"], set["k8s-app"]) }

func component(set map[string]string) string {
	return cmp.Or(set["app.kubernetes.io/component"], set["component"])
}

// word returns a label's key without its prefix.
func word(key string) string { return strings.ToLower(key[strings.LastIndexByte(key, '/')+1:]) }

// ofPackaging reports whether a label tells how a workload was installed, and not what it is.
func ofPackaging(key string) bool {
	switch word(key) {
	case "instance", "release", "chart", "heritage", "managed-by", "part-of", "env", "environment", "team":
		return true
	}
	return ofVersion(key)
}

// ofVersion reports whether a label changes with each build.
func ofVersion(key string) bool {
	name := word(key)
	switch name[strings.LastIndexAny(name, "-_.")+1:] {
	case "version", "commit", "sha", "build", "tag":
		return true
	}
	return false
}

// ofTrack reports whether a label tells variants of one application apart, as for a canary.
func ofTrack(key, value string) bool {
	switch word(key) {
	case "track", "canary", "color", "colour", "slot", "variant", "revision":
		return true
	}
	switch value {
	case "stable", "blue", "green", "preview", "baseline":
		return true
	}
	return strings.HasSuffix(value, "canary")
}

// setAtRuntime reports whether something other than the template is known to put this label on pods: a mesh's
// injector, the API server, or an election among the replicas.
func setAtRuntime(key string, values []string) bool {
	if domain, _, ok := strings.Cut(key, "/"); ok &&
		inDomain(domain, "istio.io", "linkerd.io", "kuma.io", "dapr.io", "consul.hashicorp.com", "opentelemetry.io", "topology.kubernetes.io") {
		return true
	}
	elected := func(text string) bool {
		return slices.ContainsFunc([]string{"leader", "follower", "master", "slave", "primary", "secondary", "replica", "active", "standby"},
			func(role string) bool { return strings.Contains(strings.ToLower(text), role) })
	}
	return elected(word(key)) || strings.HasSuffix(word(key), "role") && slices.ContainsFunc(values, elected)
}

// A kinship is how near two workloads are to being the same application. A nearer one compares greater.
type kinship int

const (
	unrelated kinship = iota
	copies            // the same program, under labels that differ at most in packaging
	versions          // and they differ in version
	tracks            // and they say that one is a canary, or the like
)

func kin(a, b *shape) kinship {
	if !slices.ContainsFunc(a.containers, func(mine container) bool {
		return slices.ContainsFunc(b.containers, func(theirs container) bool {
			return mine.name == theirs.name || mine.repository != "" && mine.repository == theirs.repository
		})
	}) || a.runsOnce != b.runsOnce {
		return unrelated
	}
	result := copies
	for _, set := range []map[string]string{a.labels, b.labels} {
		for key := range set {
			switch x, y := a.labels[key], b.labels[key]; {
			case x == y || slices.Contains(a.generated, key) || slices.Contains(b.generated, key) || key == templateHash:
			case ofTrack(key, x) || ofTrack(key, y):
				result = tracks
			case ofVersion(key):
				result = max(result, versions)
			case !ofPackaging(key):
				return unrelated
			}
		}
	}
	return result
}

// arranged reports whether one operator made both workloads.
func arranged(a, b *workload) bool {
	return cmp.Or(a.manager, a) == cmp.Or(b.manager, b)
}

// telltale returns a lasting label, as key=value, that all of own have and none of others. It is empty if there is none.
func telltale(own, others []*shape) string {
	if len(own) == 0 || len(others) == 0 {
		return ""
	}
	for _, key := range slices.Sorted(maps.Keys(own[0].labels)) {
		value := own[0].labels[key]
		has := func(s *shape) bool { v, ok := s.labels[key]; return ok && v == value }
		if !ofVersion(key) && word(key) != "chart" && !slices.Contains(own[0].generated, key) &&
			!slices.ContainsFunc(others, has) && !slices.ContainsFunc(own, func(s *shape) bool { return !has(s) }) {
			return key + "=" + value
		}
	}
	return ""
}
