package main

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestMergeStory(t *testing.T) {
	const want = `What goes wrong
  A Deployment mounts 5 files of one ConfigMap. A merge that keys mounts by name keeps 1,
  never reaches what it wants, and writes for ever.
With Evenkeel
  First pass:                           create    [/etc/a /etc/b /etc/c /etc/d /etc/e]
  Second pass:                          no write  [/etc/a /etc/b /etc/c /etc/d /etc/e]
  Someone else mounts /debug:           no write  [/etc/a /etc/b /etc/c /etc/d /etc/e /debug]
  We change the image and drop a mount: patch     [/etc/a /etc/b /etc/d /etc/e /debug]
    ~ spec.template.spec.containers[name=app].image: "app:1" -> "app:2"
    - spec.template.spec.containers[name=app].volumeMounts[mountPath=/etc/c]: {"mountPath":"/etc/c","name":"conf","subPath":"c"}
  Next pass:                            no write  [/etc/a /etc/b /etc/d /etc/e /debug]
`
	var out strings.Builder
	if err := mergeStory(t.Context(), &out, ""); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, out.String()); diff != "" {
		t.Error(diff)
	}
}
