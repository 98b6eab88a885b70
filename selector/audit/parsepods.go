package audit

import (
	"cmp"
	"hash/fnv"
	"maps"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/evenkeel-k8s/evenkeel/selector"
)

func (o *object) readPod(root field) {
	o.template = &template{labels: o.labels}
	o.readPodSpec(root.at("spec"))
	if c := o.controller; c == nil {
		policy := root.at("spec.restartPolicy").text()
		o.template.runsOnce = policy == "Never" || policy == "OnFailure"
	} else {
		o.template.runsOnce = c.is("batch", "Job")
		o.template.noScale = c.is("batch", "Job") || c.is("apps", "DaemonSet")
	}
	phase := root.at("status.phase").text()
	o.finished = phase == "Succeeded" || phase == "Failed" || root.at("metadata.deletionTimestamp").exists()
}

func (o *object) readWorkload(root field) {
	k, spec := o.kind, root.at("spec")
	if f := root.at(k.Replicas); f.exists() {
		o.replicas = f.number()
	}
	pod := root.at(k.Template)
	declared := pod.at("metadata.labels").labels()
	s := readSelector(root.at(k.Selector), k.custom || o.is("", "ReplicationController"))

	added := map[string]string{}
	switch {
	case k.custom:
		for key, value := range k.OwnLabels {
			added[key] = strings.NewReplacer("{name}", o.name, "{uid}", cmp.Or(o.uid, o.madeUp())).Replace(value)
		}
		if len(added) > 0 {
			s = selector.Intersect(cmp.Or(s, labels.Everything()), labels.SelectorFromValidatedSet(added))
		}
	case s == nil && !k.RunsOnce && o.Kind != "Rollout":
		if len(declared) == 0 {
			return // A fragment, such as a Kustomize patch.
		}
		s = labels.SelectorFromValidatedSet(declared) // The default of a ReplicationController.
	case o.Kind == "StatefulSet":
		o.firstOrdinal = spec.at("ordinals.start").number()
	case o.Kind == "Rollout":
		o.readRollout(spec)
	case o.Kind == "CronJob" && len(declared) > 0:
		s, o.borrowed = labels.SelectorFromValidatedSet(declared), true // as the VerticalPodAutoscaler does
	case o.Kind == "Job":
		if !spec.at("manualSelector").flag() {
			uid := cmp.Or(declared[jobUID], o.uid, o.madeUp())
			added = map[string]string{jobName: o.name, "job-name": o.name, jobUID: uid, "controller-uid": uid}
			s, o.borrowed = labels.SelectorFromValidatedSet(labels.Set{jobUID: uid}), true
		}
		for condition := range root.at("status.conditions").items() {
			if typ := condition.at("type").text(); typ == "Complete" || typ == "Failed" {
				o.finished = o.finished || condition.at("status").text() == "True"
			}
		}
	}
	if s != nil {
		o.query = newQuery(s, within(o.namespace))
	}
	if !pod.exists() && len(k.OwnLabels) == 0 || o.target != nil {
		return // Its pods are not described here.
	}

	o.template = &template{labels: declared, runsOnce: k.RunsOnce, noScale: k.NoScale}
	if declared == nil {
		o.template.labels = added
	}
	maps.Copy(o.template.labels, added)
	o.template.generate(k.GeneratedLabels, o.madeUp())
	o.readPodSpec(pod.at("spec"))
}

// readSelector returns nil if there is none. If anyForm, it may be a map or a string as well as a LabelSelector.
func readSelector(f field, anyForm bool) labels.Selector {
	if !f.exists() {
		return nil
	}
	if !anyForm {
		return labelSelector(f)
	}
	var s labels.Selector
	if text, ok := f.value.(string); ok {
		s = f.checked(selector.FromScale(text))
	} else if f.isMap() && !f.at("matchLabels").exists() && !f.at("matchExpressions").exists() {
		s = f.checked(selector.FromService(f.textMap()))
	} else {
		s = labelSelector(f)
	}
	if labels.MatchesNothing(s) || s.Empty() {
		return nil // not set yet
	}
	return s
}

func (o *object) readRollout(spec field) {
	o.target = o.readReference(spec.at("workloadRef"))
	strategy := spec.at("strategy")
	for _, path := range []string{
		"blueGreen.activeService", "blueGreen.previewService", "canary.stableService", "canary.canaryService",
		"canary.pingPong.pingService", "canary.pingPong.pongService",
	} {
		if name := strategy.at(path).text(); name != "" {
			o.services = append(o.services, name)
		}
	}
	for _, path := range []string{"blueGreen.activeMetadata", "blueGreen.previewMetadata", "canary.stableMetadata", "canary.canaryMetadata"} {
		if set := strategy.at(path).at("labels").labels(); len(set) > 0 {
			o.phases = append(o.phases, set)
		}
	}
}

// madeUp returns a label value for a hash or UID that is not known yet. It is o's alone.
func (o *object) madeUp() string {
	h := fnv.New64a()
	h.Write([]byte(o.Kind + "/" + o.namespace + "/" + o.name))
	return "generated-" + strconv.FormatUint(h.Sum64()+o.serial, 36)
}

// generate marks labels as the controller's, and gives the value to those that have none.
func (t *template) generate(keys []string, value string) {
	t.generated = keys
	for _, key := range keys {
		if _, ok := t.labels[key]; !ok {
			t.labels[key] = value
		}
	}
}

func (o *object) readPodSpec(spec field) {
	t := o.template
	t.subdomain = spec.at("subdomain").text()
	readPorts := func(c field) {
		for port := range c.at("ports").items() {
			t.ports = append(t.ports, containerPort{port.at("name").text(), protocol(port), port.at("containerPort").number()})
		}
	}
	for c := range spec.at("containers").items() {
		image, _, _ := strings.Cut(c.at("image").text(), "@")
		if tag := strings.LastIndexByte(image, ':'); tag > strings.LastIndexByte(image, '/') {
			image = image[:tag]
		}
		t.containers = append(t.containers, container{c.at("name").text(), image})
		readPorts(c)
	}
	for c := range spec.at("initContainers").items() {
		if c.at("restartPolicy").text() == "Always" {
			readPorts(c)
		}
	}
	for term := range spec.at("affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution").items() {
		t.repels = append(t.repels, o.readAffinityTerm(term))
	}
}

func (o *object) readAffinityTerm(term field) *query {
	s := labelSelector(term.at("labelSelector"))
	narrow := func(keys field, op selection.Operator) {
		for _, key := range keys.texts() {
			if value, ok := o.template.labels[key]; ok {
				if r, err := labels.NewRequirement(key, op, []string{value}); err != nil {
					keys.fail(err)
				} else {
					s = s.Add(*r)
				}
			}
		}
	}
	narrow(term.at("matchLabelKeys"), selection.In)
	narrow(term.at("mismatchLabelKeys"), selection.NotIn)

	in := scope{names: term.at("namespaces").texts()}
	if f := term.at("namespaceSelector"); f.exists() {
		in.selector = labelSelector(f)
	} else if len(in.names) == 0 {
		in = within(o.namespace)
	}
	return newQuery(s, in)
}
