package informer_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/evenkeel-k8s/evenkeel/informer"
)

// scene is a synced union of a=1 and b=1 that lists one pod, x/p, with a=1.
type scene struct {
	*server
	*eventLog
	factory *informer.Factory
	cache   *informer.Informer[*corev1.Pod]
}

func play(t *testing.T, name string, story func(*testing.T, scene)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			s := scene{server: newServer()}
			s.label("x/p", "a=1")
			s.factory, s.cache, s.eventLog = s.start(t, byLabels("a=1", "b=1"))
			s.expect(t, "added p a=1")
			s.takeLists()
			story(t, s)
		})
	})
}

func (s scene) wantReads(t *testing.T, most int) {
	t.Helper()
	if lists := s.takeLists(); len(lists) > most {
		t.Errorf("made %d reads, want at most %d", len(lists), most)
	}
}

func refuseLists(verb, _ string, _ metav1.ListOptions) error {
	if verb == "list" {
		return apierrors.NewServiceUnavailable("not now")
	}
	return nil
}

func TestUnion(t *testing.T) {
	play(t, "a move is one update and needs no read", func(t *testing.T, s scene) {
		for _, set := range []string{"a=1,b=1", "b=1", "a=1"} {
			s.label("x/p", set)
			s.expect(t, "updated p "+set)
		}
		s.wantReads(t, 0)
	})
	play(t, "a move to a stalled watch is settled by a read, and its late events are ignored", func(t *testing.T, s scene) {
		s.stall("b=1", true)
		s.label("x/p", "b=1")
		s.label("x/p", "b=1,n=2")
		s.expect(t, "updated p b=1,n=2")
		s.stall("b=1", false)
		s.expect(t)
	})
	play(t, "a stalled watch does not bring a deleted object back", func(t *testing.T, s scene) {
		s.stall("b=1", true)
		s.label("x/p", "b=1")
		s.remove("x/p")
		s.expect(t, "deleted p a=1")
		s.stall("b=1", false)
		s.expect(t)
	})
	play(t, "a watch that relists past what a read found does not strand it", func(t *testing.T, s scene) {
		s.stall("b=1", true)
		s.label("x/p", "b=1")
		s.expect(t, "updated p b=1")
		s.remove("x/p")
		s.expire("b=1")
		s.expect(t, "deleted p b=1")
	})
	play(t, "what leaves comes with its current state", func(t *testing.T, s scene) {
		s.label("x/p", "c=1")
		s.expect(t, "left p c=1")
		s.wantReads(t, 1)
	})
	play(t, "a namesake found by a relist is a delete and an add", func(t *testing.T, s scene) {
		s.stall("a=1", true)
		s.remove("x/p")
		s.label("x/p", "a=1,n=2")
		s.expire("a=1")
		s.expect(t, "deleted p a=1", "added p a=1,n=2")
	})
	play(t, "a foreign namesake means deleted, not left", func(t *testing.T, s scene) {
		s.remove("x/p")
		s.label("x/p", "c=1")
		s.expect(t, "deleted p a=1")
	})
	play(t, "a pod that has finished terminating needs no read", func(t *testing.T, s scene) {
		s.edit("x/p", func(pod *corev1.Pod) {
			pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = new(metav1.Now()), new(int64(0))
		})
		s.remove("x/p")
		s.expect(t, "updated p a=1", "deleted p a=1")
		s.wantReads(t, 0)
	})
	play(t, "a terminating pod with a finalizer can still leave", func(t *testing.T, s scene) {
		s.edit("x/p", func(pod *corev1.Pod) {
			pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds, pod.Finalizers = new(metav1.Now()), new(int64(0)), []string{"f"}
		})
		s.label("x/p", "c=1")
		s.expect(t, "updated p a=1", "left p c=1")
	})
	play(t, "while reads fail the object stays listed, and Check says so", func(t *testing.T, s scene) {
		s.do(func() { s.fail = refuseLists })
		s.remove("x/p")
		s.expect(t)
		_, err := s.cache.Get("x", "p")
		must(t, err)
		wantError(t, s.factory.Check(nil), "cannot list pods in namespace x", "not now")
		s.wantReads(t, 6)
		s.do(func() { s.fail = nil })
		s.expect(t, "deleted p a=1")
		must(t, s.factory.Check(nil))
	})
	play(t, "a watch that stalls for good is replaced", func(t *testing.T, s scene) {
		watches := 0
		s.do(func() { s.fail = func(string, string, metav1.ListOptions) error { watches++; return nil } })
		pass(11 * time.Minute)
		if watches < 2 {
			t.Errorf("%d watches were renewed, want both", watches)
		}
		s.label("x/p", "b=1")
		s.expect(t, "updated p b=1")
	})
	play(t, "a server restored from a backup is followed", func(t *testing.T, s scene) {
		for i := range 3 {
			s.label("x/p", fmt.Sprintf("a=1,n=%d", i))
		}
		s.label("x/q", "b=1")
		pass(2 * time.Minute)
		s.Take()
		s.do(func() { s.history, s.now = s.history[:2], map[string]*corev1.Pod{"x/p": s.history[1].after} })
		s.expire("a=1")
		s.expire("b=1")
		s.expect(t, "updated p a=1", "deleted q b=1")
		s.label("x/q", "b=1,n=1")
		s.expect(t, "added q b=1,n=1")
	})
	play(t, "dropping a filter lets go of only what it alone matched", func(t *testing.T, s scene) {
		s.label("x/both", "a=1")
		s.label("x/both", "a=1,b=1")
		pass(time.Second)
		s.Take()
		must(t, s.factory.Drop(selector("a=1")))
		s.expect(t, "left p a=1")
		s.label("x/p", "a=1,n=1")
		s.remove("x/both")
		s.expect(t, "deleted both a=1,b=1")
		wantError(t, s.factory.Drop(selector("a=1")), "no filter has that selector")
		wantError(t, s.factory.Drop(selector("b=1")), "the only filter of Options.Default")
	})
	play(t, "a plain handler gets what client-go would give it", func(t *testing.T, s scene) {
		var got []string
		_, err := s.cache.AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: func(obj any) { got = append(got, fmt.Sprintf("%T", obj)) }})
		must(t, err)
		s.label("x/p", "c=1")
		s.expect(t, "left p c=1")
		s.label("x/p", "a=1")
		s.expect(t, "added p a=1")
		s.stall("a=1", true)
		s.remove("x/p")
		s.expire("a=1")
		s.expect(t, "deleted p a=1")
		if want := []string{"*v1.Pod", "cache.DeletedFinalStateUnknown"}; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
	play(t, "a removed resource takes its objects with it", func(t *testing.T, s scene) {
		s.do(func() {
			s.fail = func(string, string, metav1.ListOptions) error { return apierrors.NewNotFound(podsResource, "") }
		})
		s.remove("x/p")
		s.expect(t, "deleted p a=1")
	})
}

func TestFirstListsShareAVersion(t *testing.T) {
	for name, expires := range map[string]bool{"at once": false, "after the version has expired": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newServer()
				s.label("x/p", "b=1")
				s.fail = func(verb, namespace string, opts metav1.ListOptions) error {
					if opts.LabelSelector == "b=1" {
						return refuseLists(verb, namespace, opts)
					}
					return nil
				}
				factory, pods, _ := s.start(t, byLabels("a=1", "b=1"))
				pass(time.Second)
				if expires {
					s.label("x/other", "c=1")
					pass(time.Minute)
					s.do(func() { s.oldest = len(s.history) })
				}
				s.stall("a=1", true)
				s.label("x/p", "a=1") // Neither a's early list nor a late one of b has it.
				s.do(func() { s.fail = nil })
				must(t, factory.WaitForSync(t.Context()))
				_, err := pods.Get("x", "p")
				must(t, err)
			})
		})
	}
}

func TestReadsInABurst(t *testing.T) {
	for _, c := range []struct {
		name                          string
		ours, foreign, namespaces     int
		pause                         time.Duration
		mostReads, mostPagesOfForeign int
	}{
		{name: "one namespace", ours: 3000, namespaces: 1, mostReads: 2},
		{name: "a namespace each", ours: 3000, namespaces: 3000, mostReads: 2},
		{name: "spread over six seconds", ours: 3000, namespaces: 1, pause: 2 * time.Millisecond, mostReads: 25},
		{name: "a few among very many are read by name", ours: 20, foreign: 5000, namespaces: 1, mostReads: 21, mostPagesOfForeign: 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := scene{server: newServer()}
				key := func(i int) string { return fmt.Sprintf("n%d/p%d", i%c.namespaces, i) }
				for i := range c.ours + c.foreign {
					s.label(key(i), fmt.Sprintf("a=%d", min(i/c.ours+1, 2)))
				}
				_, _, s.eventLog = s.start(t, byLabels("a=1"))
				pass(time.Second)
				s.Take()
				s.takeLists()
				s.label(key(0), "")
				for i := 1; i < c.ours; i++ {
					s.remove(key(i))
					time.Sleep(c.pause)
				}
				pass(3 * time.Second)
				events := strings.Join(s.Take(), "\n")
				if left, deleted := strings.Count(events, "left"), strings.Count(events, "deleted"); left != 1 || deleted != c.ours-1 {
					t.Errorf("%d left and %d were deleted, want 1 and %d", left, deleted, c.ours-1)
				}
				lists := s.takeLists()
				scans := len(slices.DeleteFunc(slices.Clone(lists), func(o metav1.ListOptions) bool { return o.FieldSelector != "" }))
				if len(lists) > c.mostReads || c.foreign > 0 && scans > c.mostPagesOfForeign {
					t.Errorf("made %d reads, %d of them pages of a scan", len(lists), scans)
				}
			})
		})
	}
}
