package main

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestSelectorStory(t *testing.T) {
	const want = `What goes wrong
  An autoscaler for Deployment probe finds pods by its selector, stack=search.
  It measures [probe-5b6c-x store-0 store-1], and recommends for the containers [probe store].
With Evenkeel
  store-0 matches, but belongs to StatefulSet store.
  store-1 matches, but belongs to StatefulSet store.
  It measures [probe-5b6c-x], and recommends for the containers [probe].
  The audit sees it in the manifests: error [vpa-foreign-pods], on pods with role=store,stack=search.
    It recommends resources for containers that its target does not have: store.
`
	var out strings.Builder
	if err := selectorStory(t.Context(), &out); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, out.String()); diff != "" {
		t.Error(diff)
	}
}
