package main

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestInformerStory(t *testing.T) {
	const want = `What goes wrong
  A controller runs the pods build and test. A user has set managed-by=helm on test.
  Filtered by app.kubernetes.io/managed-by=pipelines, its cache has [build stranger].
  Filtered by pipelines.example/owned=true, its cache has [].
With Evenkeel
  It watches both labels as one informer.
    events ["added build" "added stranger"], cache [build stranger]
  The keeper labels the pods whose owner is ours.
    events ["added test" "updated build"], cache [build stranger test]
  None is left to label, so the old selector goes.
    events ["left stranger"], cache [build test]
  Someone strips the labels of build. The keeper puts its own back.
    events ["updated build"], cache [build test]
`
	var out strings.Builder
	if err := informerStory(t.Context(), &out); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, out.String()); diff != "" {
		t.Error(diff)
	}
}
