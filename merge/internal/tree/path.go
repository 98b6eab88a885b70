package tree

import (
	"strconv"
	"strings"

	"github.com/evenkeel-k8s/evenkeel/merge/internal/shape"
)

// Path returns where n is, in the form that [shape.Parse] reads.
func (a *Arena) Path(n *Node) string { return string(a.appendPath(nil, n)) }

// PathIn returns where n would be as a child of parent.
func (a *Arena) PathIn(parent, n *Node) string {
	return string(a.appendStep(a.appendPath(nil, parent), parent, n))
}

func (a *Arena) appendPath(path []byte, n *Node) []byte {
	if n.Parent == nil {
		return path
	}
	return a.appendStep(a.appendPath(path, n.Parent), n.Parent, n)
}

func (a *Arena) appendStep(path []byte, parent, n *Node) []byte {
	if parent.Kind == Map {
		return shape.AppendField(path, n.Key)
	}
	return append(append(append(path, '['), a.Label(parent, n)...), ']')
}

// Label names an item of a list by its keys, its name or its position.
func (a *Arena) Label(list, item *Node) string {
	var parts []string
	for _, key := range a.LabelKeys(list, item) {
		parts = append(parts, strings.Join(key, ".")+"="+shape.Quote(a.At(item, key...).Text()))
	}
	if parts == nil {
		return strconv.Itoa(int(item.Index))
	}
	return strings.Join(parts, ",")
}

// LabelKeys returns the paths of the scalars that identify an item and may be shown.
func (a *Arena) LabelKeys(list, item *Node) [][]string {
	t := list.Type
	if t == nil {
		t = shape.Unknown
	}
	keys := t.Keys
	if keys == nil {
		keys = [][]string{{"name"}}
	}
	var present [][]string
	for _, key := range keys {
		keyType := t.Item()
		for _, field := range key {
			keyType = keyType.Field(field)
		}
		if a.At(item, key...).Text() != "" && !keyType.Has(shape.Sensitive) {
			present = append(present, key)
		}
	}
	return present
}
