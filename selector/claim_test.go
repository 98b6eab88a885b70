package selector_test

import (
	"context"
	"slices"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-k8s/evenkeel/selector"
)

func claimer(owner *metav1.ObjectMeta) selector.Claimer[*metav1.ObjectMeta] {
	return selector.Claimer[*metav1.ObjectMeta]{
		Owner: owner, Kind: schema.GroupVersionKind{Group: "apps", Version: "v1", Kind: "ReplicaSet"}, Selector: parse("app=web"),
	}
}

func deleting(o *metav1.ObjectMeta)   { o.DeletionTimestamp = &metav1.Time{} }
func unlabelled(o *metav1.ObjectMeta) { o.Labels = nil }

func TestDecide(t *testing.T) {
	owner := object("owner", nil)
	mine, orphan := object("pod", owner), object("pod", nil)
	for _, c := range []struct {
		why        string
		owner, pod *metav1.ObjectMeta
		want       selector.Action
	}{
		{"controlled and selected", owner, mine, selector.Keep},
		{"kept while the owner is deleted", with(owner, deleting), mine, selector.Keep},
		{"kept while it is deleted", owner, with(mine, deleting), selector.Keep},
		{"no longer selected", owner, with(mine, unlabelled), selector.Release},
		{"a deleted owner releases nothing", with(owner, deleting), with(mine, unlabelled), selector.Ignore},
		{"selected orphan", owner, orphan, selector.Adopt},
		{"a cluster-scoped owner adopts anywhere", with(owner, func(o *metav1.ObjectMeta) { o.Namespace = "" }), orphan, selector.Adopt},
		{"a deleted owner adopts nothing", with(owner, deleting), orphan, selector.Ignore},
		{"deleted orphan", owner, with(orphan, deleting), selector.Ignore},
		{"unselected orphan", owner, with(orphan, unlabelled), selector.Ignore},
		{"orphan elsewhere", owner, with(orphan, func(o *metav1.ObjectMeta) { o.Namespace = "far" }), selector.Ignore},
		{"another's", owner, object("pod", object("other", nil)), selector.Ignore},
	} {
		got, patch, err := claimer(c.owner).Decide(c.pod)
		if err != nil || got != c.want || (patch != nil) != (got == selector.Adopt || got == selector.Release) {
			t.Errorf("%s: got %s, %s, %v; want %s", c.why, got, patch, err, c.want)
		}
	}

	noUID, noKind, noSelector := claimer(&metav1.ObjectMeta{}), claimer(owner), claimer(owner)
	noKind.Kind, noSelector.Selector = schema.GroupVersionKind{}, nil
	for _, c := range []selector.Claimer[*metav1.ObjectMeta]{{}, noUID, noKind, noSelector} {
		if action, _, err := c.Decide(mine); err == nil || action != selector.Ignore {
			t.Errorf("incomplete %+v: got %s, %v", c, action, err)
		}
	}
}

func TestClaim(t *testing.T) {
	owner := object("owner", nil)
	pods := []*metav1.ObjectMeta{
		object("kept", owner), object("gone", nil), object("stale", nil), object("orphan", nil), with(object("left", owner), unlabelled),
	}
	for _, c := range []struct {
		why              string
		fresh            *metav1.ObjectMeta
		claimed, patched []string
	}{
		{"owner lives", owner, []string{"kept", "orphan"}, []string{"gone", "stale", "orphan", "left"}},
		{"owner is being deleted", with(owner, deleting), []string{"kept"}, []string{"left"}},
		{"owner was replaced", with(owner, func(o *metav1.ObjectMeta) { o.UID = "new" }), []string{"kept"}, []string{"left"}},
	} {
		var claimed, patched []string
		refreshes, cl := 0, claimer(owner)
		cl.Refresh = func(context.Context) (metav1.Object, error) { refreshes++; return c.fresh, nil }
		cl.Patch = func(_ context.Context, pod *metav1.ObjectMeta, _ []byte) error {
			patched = append(patched, pod.Name)
			return map[string]error{
				"gone":  apierrors.NewNotFound(schema.GroupResource{}, pod.Name),
				"stale": apierrors.NewConflict(schema.GroupResource{}, pod.Name, nil),
			}[pod.Name]
		}
		got, err := cl.Claim(t.Context(), pods)
		for _, pod := range got {
			claimed = append(claimed, pod.Name)
		}
		if !slices.Equal(claimed, c.claimed) || !slices.Equal(patched, c.patched) || refreshes != 1 ||
			err == nil || apierrors.IsConflict(err) != (c.fresh == owner) {
			t.Errorf("%s: claimed %v, patched %v, refreshed %d times, error %v", c.why, claimed, patched, refreshes, err)
		}
	}
}
