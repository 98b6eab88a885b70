package informer

import (
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

const (
	ownerIndex       = "evenkeel/owner"
	labelIndexPrefix = "evenkeel/label/"
	// maxLabelIndexes bounds the work that selectors taken from users' objects can add to every update.
	maxLabelIndexes = 64
	// fewObjects is a number of candidates that is quicker to test than to narrow down.
	fewObjects = 32
	// maxCrowds bounds Lister.crowds.
	maxCrowds = 4096
)

// A Lister reads an informer's cache. It is safe for concurrent use.
//
// It indexes a label key, or owners, when first asked about them, so nothing is spent on an index that nobody uses.
// Each result is one consistent snapshot, in no order. The slice is the caller's; the objects are the cache's, and
// must not be changed. Apart from NotFound, the only error is for a cache that holds another type than T.
type Lister[T Object] struct {
	indexer  cache.Indexer
	resource schema.GroupResource

	// mu guards the maps.
	mu sync.RWMutex
	// indexes has the index name of each label key that has one.
	indexes map[string]string
	// crowds has the last count of each term that matched more than fewObjects. It only steers the choice of index.
	crowds map[term]int
}

// term is a label with its first allowed value, or with an empty key a namespace.
type term struct{ key, value string }

// lookup is one way to narrow a list down.
type lookup struct {
	term
	values anyOf
	// expected is the term's count in crowds, or zero.
	expected int
}

// anyOf stands in for an object, to ask an index for several values under one lock.
type anyOf []string

// NewLister returns a lister of any informer's indexer, to which it adds indexes. resource is for NotFound errors.
func NewLister[T Object](indexer cache.Indexer, resource schema.GroupResource) *Lister[T] {
	return &Lister[T]{indexer: indexer, resource: resource, indexes: map[string]string{}, crowds: map[term]int{}}
}

// Get returns an object, or a NotFound error. namespace is empty for a cluster-scoped resource.
func (l *Lister[T]) Get(namespace, name string) (T, error) {
	item, ok, err := l.indexer.GetByKey(cache.NewObjectName(namespace, name).String())
	if err == nil && !ok {
		err = apierrors.NewNotFound(l.resource, name)
	}
	if err != nil {
		return *new(T), err
	}
	return l.typed(item)
}

// List returns the objects that match selector, in a namespace or with "" in all. A nil selector matches all.
// Its cost follows the rarest of the namespace and the requirements with "=" or "in"; with none, it tests all objects.
func (l *Lister[T]) List(namespace string, selector labels.Selector) ([]T, error) {
	if selector == nil {
		selector = labels.Everything()
	}
	requirements, selectable := selector.Requirements()
	if !selectable {
		return nil, nil
	}
	items, used, err := l.candidates(namespace, requirements)
	if err != nil {
		return nil, err
	}
	labelsMatch := len(requirements) == 0 || len(requirements) == 1 && used.key != ""
	return l.filter(items, func(obj T) bool {
		return (namespace == "" || obj.GetNamespace() == namespace) && (labelsMatch || selector.Matches(labelsOf(obj)))
	})
}

// OwnedBy returns the objects that have an owner reference to uid, as their controller or not.
// The empty UID, which fake clients give every object, owns nothing.
func (l *Lister[T]) OwnedBy(uid types.UID) ([]T, error) {
	if uid == "" {
		return nil, nil
	}
	items, err := l.byIndex(ownerIndex, string(uid), ownerUIDs)
	if err != nil {
		return nil, err
	}
	return l.filter(items, func(T) bool { return true })
}

// candidates returns a superset of what matches, and the term that it was found by, if any.
func (l *Lister[T]) candidates(namespace string, requirements labels.Requirements) (best []any, used term, err error) {
	lookups := make([]lookup, 0, 8)
	for i := range requirements {
		switch r := &requirements[i]; r.Operator() {
		case selection.Equals, selection.DoubleEquals, selection.In:
			if values := r.ValuesUnsorted(); len(values) > 0 && r.Key() != "" {
				lookups = append(lookups, lookup{term: term{r.Key(), values[0]}, values: values})
			}
		}
	}
	if namespace != "" {
		lookups = append(lookups, lookup{term: term{value: namespace}})
	}
	l.mu.RLock()
	for i := range lookups {
		lookups[i].expected = l.crowds[lookups[i].term]
	}
	l.mu.RUnlock()
	slices.SortStableFunc(lookups, func(a, b lookup) int { return a.expected - b.expected })

	found := false
	for _, next := range lookups {
		if found && (len(best) <= fewObjects || len(best) <= next.expected) {
			break
		}
		items, indexed, err := l.lookUp(next)
		if err != nil {
			return nil, term{}, err
		}
		if !indexed {
			continue
		}
		l.count(next, len(items))
		if !found || len(items) < len(best) {
			best, used, found = items, next.term, true
		}
	}
	if !found {
		best = l.indexer.List()
	}
	return best, used, nil
}

func (l *Lister[T]) lookUp(q lookup) (items []any, indexed bool, err error) {
	if q.key == "" {
		items, err = l.byIndex(cache.NamespaceIndex, q.value, cache.MetaNamespaceIndexFunc)
		return items, true, err
	}
	switch name, ok := l.labelIndex(q.key); {
	case !ok:
		return nil, false, nil
	case len(q.values) == 1:
		items, err = l.indexer.ByIndex(name, q.value)
	default:
		items, err = l.indexer.Index(name, q.values)
	}
	return items, true, err
}

func (l *Lister[T]) count(q lookup, n int) {
	if n == q.expected || n <= fewObjects && q.expected == 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.crowds) >= maxCrowds {
		clear(l.crowds)
	}
	if l.crowds[q.term] = n; n <= fewObjects {
		delete(l.crowds, q.term)
	}
}

// labelIndex returns the name of a label key's index, which it adds if need be and there is room.
func (l *Lister[T]) labelIndex(key string) (name string, ok bool) {
	l.mu.RLock()
	name, ok = l.indexes[key]
	full := len(l.indexes) >= maxLabelIndexes
	l.mu.RUnlock()
	if ok || full {
		return name, ok
	}
	name = labelIndexPrefix + key
	l.addIndex(name, func(item any) ([]string, error) {
		switch item := item.(type) {
		case anyOf:
			return item, nil
		case metav1.Object:
			if value, ok := labelsOf(item).Lookup(key); ok {
				return []string{value}, nil
			}
		}
		return nil, nil
	})
	l.mu.Lock()
	defer l.mu.Unlock()
	l.indexes[key] = name
	return name, true
}

// byIndex asks an index, which it adds if it is missing.
func (l *Lister[T]) byIndex(name, value string, index cache.IndexFunc) ([]any, error) {
	if items, err := l.indexer.ByIndex(name, value); err == nil {
		return items, nil
	}
	l.addIndex(name, index)
	return l.indexer.ByIndex(name, value)
}

func (l *Lister[T]) addIndex(name string, index cache.IndexFunc) {
	_ = l.indexer.AddIndexers(cache.Indexers{name: index}) // It fails if another caller has just added the same.
}

func (l *Lister[T]) filter(items []any, keep func(T) bool) ([]T, error) {
	objects := make([]T, 0, min(len(items), 8*fewObjects))
	for _, item := range items {
		obj, err := l.typed(item)
		if err != nil {
			return nil, err
		}
		if keep(obj) {
			objects = append(objects, obj)
		}
	}
	return objects, nil
}

func (l *Lister[T]) typed(item any) (T, error) {
	obj, ok := item.(T)
	if !ok {
		return obj, fmt.Errorf("the cache of %s holds a %T, not a %T", l.resource, item, obj)
	}
	return obj, nil
}

func ownerUIDs(item any) ([]string, error) {
	var uids []string
	if obj, ok := item.(metav1.Object); ok {
		for _, owner := range obj.GetOwnerReferences() {
			uids = append(uids, string(owner.UID))
		}
	}
	return uids, nil
}

// labelsOf returns an object's labels without the copy that an unstructured object's getter makes.
func labelsOf(obj metav1.Object) labels.Labels {
	if u, ok := obj.(*unstructured.Unstructured); ok {
		metadata, _ := u.Object["metadata"].(map[string]any)
		set, _ := metadata["labels"].(map[string]any)
		return unstructuredLabels(set)
	}
	return labels.Set(obj.GetLabels())
}

// unstructuredLabels implements [labels.Labels].
type unstructuredLabels map[string]any

func (l unstructuredLabels) Lookup(key string) (string, bool) {
	value, ok := l[key]
	text, _ := value.(string)
	return text, ok
}

func (l unstructuredLabels) Has(key string) bool {
	_, ok := l[key]
	return ok
}

func (l unstructuredLabels) Get(key string) string {
	text, _ := l.Lookup(key)
	return text
}
