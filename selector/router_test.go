package selector_test

import (
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/evenkeel-k8s/evenkeel/selector"
)

func TestRouter(t *testing.T) {
	var router selector.Router
	router.Set(types.NamespacedName{Namespace: "a", Name: "web"}, parse("app=web"))
	router.Set(types.NamespacedName{Namespace: "a", Name: "db"}, parse("app=db"))
	router.Set(types.NamespacedName{Namespace: "b", Name: "web"}, parse("app=web"))
	router.Set(types.NamespacedName{Name: "all"}, parse("app"))

	var queue []string
	handler := router.Handler(func(owner types.NamespacedName) { queue = append(queue, owner.String()) })
	expect := func(event, want string) {
		t.Helper()
		slices.Sort(queue)
		if got := strings.Join(queue, " "); got != want {
			t.Errorf("%s: enqueued %q, want %q", event, got, want)
		}
		queue = nil
	}
	pod := func(namespace, app string) *metav1.ObjectMeta {
		return &metav1.ObjectMeta{Namespace: namespace, Labels: map[string]string{"app": app}}
	}

	handler.OnAdd(pod("a", "web"), false)
	expect("add", "/all a/web")
	handler.OnUpdate(pod("a", "web"), pod("a", "db"))
	expect("relabel", "/all a/db a/web")
	handler.OnDelete(cache.DeletedFinalStateUnknown{Obj: pod("b", "web")})
	expect("missed delete", "/all b/web")
	handler.OnDelete(cache.DeletedFinalStateUnknown{})
	expect("empty tombstone", "")
	handler.OnAdd(pod("", "web"), false)
	expect("cluster-scoped object", "/all")
	router.Delete(types.NamespacedName{Namespace: "b", Name: "web"})
	router.Delete(types.NamespacedName{Namespace: "c", Name: "web"})
	handler.OnDelete(pod("b", "web"))
	expect("deleted owner", "/all")

	type request struct{ types.NamespacedName }
	if got := selector.MapFunc[metav1.Object, request](&router)(t.Context(), pod("b", "db")); len(got) != 1 || got[0].Name != "all" {
		t.Errorf("MapFunc = %v", got)
	}
}
