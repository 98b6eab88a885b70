package merge

import (
	"slices"
	"strings"
	"sync"

	"github.com/evenkeel-k8s/evenkeel/merge/internal/kind"
	"github.com/evenkeel-k8s/evenkeel/merge/internal/shape"
	"github.com/evenkeel-k8s/evenkeel/merge/internal/tree"
)

// The built-in types: as their own kinds have them, and as custom resources do, where no Go type of Kubernetes decodes
// the value and it may turn out to be something else.
var (
	builtinTypes = shape.Loader{Flags: shape.Builtin | shape.Declared, Finish: addTypeRules}
	guessedTypes = shape.Loader{Flags: shape.Guessed, Finish: addTypeRules}
)

// addTypeRules skips a rule about a field that this version of the type lacks.
func addTypeRules(name string, t *shape.Type) *shape.Type {
	return withRules(t, typeRules(withoutVersion(name)))
}

func withoutVersion(name string) string {
	return name[:strings.IndexByte(name, '.')] + name[strings.LastIndexByte(name, '.'):]
}

// withRules returns t with those of the rules that lead somewhere.
func withRules(t *shape.Type, rules []Rule) *shape.Type {
	for i := range rules {
		if changed, err := rules[i].applyTo(t); err == nil {
			t = changed
		}
	}
	return t
}

// rootTypes caches rootType by the name of the built-in type. All other kinds share "".
var rootTypes struct {
	sync.RWMutex
	byName map[string]*shape.Type
}

// rootType returns the type of a kind's objects, without schemas or rules of the user's.
func rootType(k kind.Kind) *shape.Type {
	name := shape.NameOfKind(k.APIVersion, k.Name)
	rootTypes.RLock()
	t := rootTypes.byName[name]
	rootTypes.RUnlock()
	if t != nil {
		return t
	}
	if name == "" {
		t = customRoot(shape.Unknown)
	} else {
		t = withRules(builtinTypes.Named(name), objectRules())
	}
	rootTypes.Lock()
	defer rootTypes.Unlock()
	if rootTypes.byName == nil {
		rootTypes.byName = map[string]*shape.Type{}
	}
	rootTypes.byName[name] = t
	return t
}

// customRoot completes the schema of a custom resource, whose metadata the server treats as a built-in kind's.
func customRoot(declared *shape.Type) *shape.Type {
	t := declared.Clone()
	metadata := builtinTypes.Named("meta.v1.ObjectMeta").Clone()
	metadata.Flags |= shape.Plain
	t.SetField("metadata", metadata)
	return withRules(t, objectRules())
}

// fieldType returns the type of n, an entry of a map of type parent.
func (w *walk) fieldType(parent *shape.Type, n *tree.Node) *shape.Type {
	t := parent.Field(n.Key)
	if parent.Has(shape.Annotations) && mayHoldSecret(parent, n) {
		t = t.Clone()
		t.MarkSensitive()
	}
	if n.IsContainer() && !t.Has(shape.Builtin|shape.Sensitive) {
		return w.guess(t, n.Key, n)
	}
	return t
}

// mayHoldSecret reports whether an annotation could be some tool's record of a Secret, plain or packed.
func mayHoldSecret(annotations *shape.Type, n *tree.Node) bool {
	isJSON := strings.HasPrefix(n.Str, "{")
	if annotations.Has(shape.NearSecret) {
		return isJSON || len(n.Str) > 64 || strings.HasSuffix(n.Key, "applied") || strings.Contains(n.Key, "last-applied")
	}
	return isJSON && strings.Contains(n.Str, `"kind":"Secret"`)
}

// itemType returns the type of n, an item of a list of type parent.
func (w *walk) itemType(parent *shape.Type, n *tree.Node) *shape.Type {
	t := parent.Item()
	for _, where := range parent.Where {
		if !slices.ContainsFunc(where.Match, func(m shape.Match) bool { return !w.matches(t, n, m) }) {
			t = where.Type
			break
		}
	}
	if n.IsContainer() && !t.Has(shape.Builtin|shape.Sensitive) {
		return w.guess(t, "", n)
	}
	return t
}

func (w *walk) matches(t *shape.Type, item *tree.Node, m shape.Match) bool {
	for key := range strings.SplitSeq(m.Field, ".") {
		t, item = t.Field(key), w.Get(item, key)
	}
	if item.Is(tree.Digest) {
		return item.Num == checksum(m.Value)
	}
	return w.textOrDefault(t, item) == m.Value
}

// childType returns the type of n, a child of a map or list of type parent.
func (w *walk) childType(parent *shape.Type, in, n *tree.Node) *shape.Type {
	if in.Kind == tree.List {
		return w.itemType(parent, n)
	}
	return w.fieldType(parent, n)
}

// guess completes t, the type of a map or list in a custom resource, by the built-in type that the value looks like.
func (w *walk) guess(t *shape.Type, field string, n *tree.Node) *shape.Type {
	if t.Has(shape.Guessed) {
		if fits(t, n) {
			return t
		}
		return shape.Unknown
	}
	var known *shape.Type
	if containers := w.Get(n, "containers"); containers.Is(tree.List) && w.hasAny(containers, hasImage) {
		known = guessedTypes.Named("core.v1.PodSpec")
	} else if owner, name, telltales := lookalike(field); owner != "" && w.hasAny(n, telltales) {
		known = guessedTypes.Named(owner).Field(name)
	}
	if known == nil || !fits(known, n) {
		return t
	}
	return t.Overlay(known)
}

// hasAny reports whether a map, or each item of a list, is empty or has one of the keys, if any are given.
func (w *walk) hasAny(n *tree.Node, keys []string) bool {
	if n.Kind == tree.List {
		return !slices.ContainsFunc(w.Kids(n), func(item *tree.Node) bool { return item.Kind != tree.Map || !w.hasAny(item, keys) })
	}
	kids := w.Kids(n)
	return keys == nil || len(kids) == 0 || slices.ContainsFunc(kids, func(kid *tree.Node) bool { return slices.Contains(keys, kid.Key) })
}

// fits reports whether t can hold n.
func fits(t *shape.Type, n *tree.Node) bool {
	number := n.Kind == tree.Int || n.Kind == tree.Float
	switch t.Kind {
	case shape.Struct, shape.Map:
		return n.Kind == tree.Map
	case shape.List:
		return n.Kind == tree.List
	case shape.String, shape.Bytes:
		return n.Kind == tree.String
	case shape.Number:
		return number
	case shape.Bool:
		return n.Kind == tree.Bool
	case shape.IntOrString, shape.Quantity:
		return number || n.Kind == tree.String
	default:
		return true
	}
}
