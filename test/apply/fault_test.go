package apply_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/evenkeel-k8s/evenkeel/merge/apply"
	"github.com/evenkeel-k8s/evenkeel/test/internal/kube"
)

// One pass discovers, creates, patches, learns, recreates and deletes. Each of its requests fails in turn, either before
// it reaches the server or after, and the controller may then crash. The next passes must come to the same end.
func TestFaultAtEachRequest(t *testing.T) {
	w := newWorld(t, apply.Options{Kinds: map[schema.GroupKind]apply.Policy{{Group: "apps", Kind: "StatefulSet"}: {Strategy: apply.RecreateIfImmutable}}})
	mirror(w)
	w.define(sized)
	var left atomic.Int32 // requests until the fault
	var mode string
	healthy := w.config
	w.config = rest.CopyConfig(healthy)
	w.config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return kube.RoundTripper(func(r *http.Request) (*http.Response, error) {
			n := left.Add(-1)
			if n != 0 && (n > 0 || mode != "crash") {
				return next.RoundTrip(r)
			}
			if n == 0 && mode != "unsent" {
				if response, err := next.RoundTrip(r); err == nil {
					response.Body.Close()
				}
			}
			return nil, errors.New("injected fault")
		})
	})

	before := objects{configMap("dropped", "1"), secret("login", "1"), deployment("web", "web:1"), statefulSet("a", "db:1")}
	after := objects{secret("login", "2"), deployment("web", "web:2"), statefulSet("b", "db:1"), widget(w, "new", `{size: 1, colour: red}`), service("front", 80)}
	state := func() (fields []string) {
		for _, o := range w.cache() {
			fields = append(fields, o.GetName())
		}
		return append(fields, w.field(after[0], "data"), w.field(after[1], image), w.field(after[2], "spec.serviceName"), w.field(after[3], "spec"))
	}
	want := []string{"login", "web", "x", "new", "front", "map[password:Mg== theirs:eA==]", "mirror/web:2", "b", "map[size:1]"}

	for _, m := range []string{"unsent", "reply lost", "crash"} {
		for n := int32(1); ; n++ {
			mode = ""
			left.Store(-1)
			w.restart()
			must(w.try())
			must(w.try(before...))
			w.know(after...)
			stale := w.cache()
			w.edit(before[1], "someone", `{stringData: {theirs: x}}`)
			w.restart()

			mode = m
			left.Store(n)
			report, err := w.syncFrom(stale, after...)
			if mode = ""; left.Swap(-1) > 0 {
				t.Logf("%s: %d requests", m, n-1)
				break
			}
			where := fmt.Sprintf("%s at request %d, with %s", m, n, summary(report))
			if failed := strings.Contains(summary(report), "Failed"); failed && err == nil {
				t.Errorf("%s: no error", where)
			}
			for _, r := range report.Results[:len(after)] {
				if r.Err != nil && w.live(before[0]) == nil {
					t.Errorf("%s: a delete followed a failed write", where)
				}
			}
			if m == "crash" {
				w.restart()
			}
			must(w.try(after...))
			if diff := cmp.Diff(want, state()); diff != "" {
				t.Fatalf("%s:\n%s", where, diff)
			}
			w.wantQuiet(after...)
		}
	}
}

func TestLostReplyIsStillAnUpdate(t *testing.T) {
	w := newWorld(t, apply.Options{})
	w.sync("c Created Missing", configMap("c", "1"))
	w.config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return kube.RoundTripper(func(r *http.Request) (*http.Response, error) {
			response, err := next.RoundTrip(r)
			if err == nil && r.Method == http.MethodPatch {
				return nil, errors.Join(errors.New("injected fault"), response.Body.Close())
			}
			return response, err
		})
	})
	w.restart()
	w.sync("c Updated Differs", configMap("c", "2"))
}
