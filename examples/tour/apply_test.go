package main

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestApplyStory(t *testing.T) {
	const want = `What goes wrong
  Server-side apply sends every child on every pass, and deletes none that is no longer desired.
With Evenkeel
  A parent gains two children: 2 created, in 2 requests.
  Nothing has happened: 2 unchanged, in 0 requests.
  One changes and one goes: 1 updated, 1 deleted, in 2 requests.
    Secret shop/login ~ data.password: (hidden) -> (hidden)
`
	var out strings.Builder
	if err := applyStory(t.Context(), &out); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, out.String()); diff != "" {
		t.Error(diff)
	}
}
