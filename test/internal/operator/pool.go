package operator

import (
	"encoding/json"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/evenkeel-k8s/evenkeel/backoff"
)

// The operator's labels.
const (
	OwnedLabel = "evenkeel.example/managed-by"
	OwnedValue = "workerpool"
	PoolLabel  = "evenkeel.example/pool"
)

// Pool is a WorkerPool as a client that lacks the operator's types reads it.
type Pool struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              Spec `json:"spec"`
	Status            struct {
		Pods       backoff.Status     `json:"pods"`
		Outcomes   []Outcome          `json:"outcomes"`
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

// Spec is a pool's.
type Spec struct {
	Replicas int32                  `json:"replicas"`
	Template corev1.PodTemplateSpec `json:"template"`
	Config   map[string]string      `json:"config,omitempty"`
}

// Outcome is a worker's.
type Outcome struct {
	Pod       string `json:"pod"`
	Succeeded bool   `json:"succeeded"`
	Message   string `json:"message"`
}

// Is reports whether the pool has this condition for its current spec.
func (p *Pool) Is(conditionType string, status metav1.ConditionStatus) bool {
	c := meta.FindStatusCondition(p.Status.Conditions, conditionType)
	return c != nil && c.Status == status && c.ObservedGeneration == p.Generation
}

// ToPool converts an unstructured pool.
func ToPool(object *unstructured.Unstructured) (*Pool, error) {
	pool := &Pool{}
	return pool, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, pool)
}

// PoolList returns an empty list of pools.
func PoolList() *unstructured.UnstructuredList {
	return &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": "evenkeel.example/v1", "kind": "WorkerPoolList"}}
}

// PoolObject returns a pool that has only its name.
func (s *Site) PoolObject(name string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "evenkeel.example/v1", "kind": "WorkerPool",
		"metadata": map[string]any{"namespace": s.Namespace, "name": name},
	}}
}

// CreatePool creates a pool.
func (s *Site) CreatePool(name string, spec Spec) (err error) {
	object := s.PoolObject(name)
	if object.Object["spec"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(&spec); err != nil {
		return err
	}
	return s.Create(s.tb.Context(), object)
}

// SetSpec replaces a pool's spec.
func (s *Site) SetSpec(name string, spec Spec) {
	s.tb.Helper()
	patch, err := json.Marshal([]map[string]any{{"op": "replace", "path": "/spec", "value": spec}})
	s.Must(err)
	s.Must(s.Patch(s.tb.Context(), s.PoolObject(name), client.RawPatch(types.JSONPatchType, patch)))
}

// Edit applies a JSON merge patch to an object, unless it is gone.
func (s *Site) Edit(object client.Object, patch string) {
	s.tb.Helper()
	s.Must(client.IgnoreNotFound(s.Patch(s.tb.Context(), object, client.RawPatch(types.MergePatchType, []byte(patch)))))
}

// Poke has the process reconcile each pool, with nothing to do, and waits until it has.
func (p *Process) Poke() {
	p.site.tb.Helper()
	passes, pools := p.Passes(), p.site.Pools()
	for name, pool := range pools {
		p.site.Edit(p.site.PoolObject(name), `{"metadata":{"annotations":{"poked":`+strconv.Quote(pool.ResourceVersion)+`}}}`)
	}
	p.AwaitPasses(passes + len(pools))
}

// Pools returns the namespace's pools by name.
func (s *Site) Pools() map[string]*Pool {
	s.tb.Helper()
	list, pools := PoolList(), map[string]*Pool{}
	s.Must(s.List(s.tb.Context(), list, client.InNamespace(s.Namespace)))
	for i := range list.Items {
		pool, err := ToPool(&list.Items[i])
		s.Must(err)
		pools[pool.Name] = pool
	}
	return pools
}

// PoolOf returns the name of the pool that controls an object, or "".
func PoolOf(object metav1.Object) string {
	if ref := metav1.GetControllerOfNoCopy(object); ref != nil && ref.Kind == "WorkerPool" {
		return ref.Name
	}
	return ""
}

// Pods returns the namespace's pods by [PoolOf], in the order of their names.
func (s *Site) Pods() map[string][]*corev1.Pod {
	s.tb.Helper()
	var list corev1.PodList
	s.Must(s.List(s.tb.Context(), &list, client.InNamespace(s.Namespace)))
	pods := map[string][]*corev1.Pod{}
	for _, pod := range backoff.Items(&list) {
		pods[PoolOf(pod)] = append(pods[PoolOf(pod)], pod)
	}
	return pods
}

// Rival returns a Deployment whose selector and pods have the very labels of a pool's workers.
func (s *Site) Rival(name, pool string, spec corev1.PodSpec) *appsv1.Deployment {
	set := map[string]string{OwnedLabel: OwnedValue, PoolLabel: pool}
	return &appsv1.Deployment{ObjectMeta: s.Meta(name), Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(2)), Selector: metav1.SetAsLabelSelector(set),
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: set}, Spec: spec},
	}}
}
