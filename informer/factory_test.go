package informer_test

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"

	"github.com/evenkeel-k8s/evenkeel/informer"
)

func TestNewFactoryRefuses(t *testing.T) {
	only := func(f informer.Filter) informer.Options { return informer.Options{Default: []informer.Filter{f}} }
	keyed := func(group, resource string) informer.Options {
		return informer.Options{Resources: map[schema.GroupResource][]informer.Filter{{Group: group, Resource: resource}: owned.Filters()}}
	}
	for _, c := range []struct {
		opts informer.Options
		want string
	}{
		{informer.Options{}, "Options.Default: no filter: use informer.Everything()"},
		{only(informer.Filter{}), "filter 0: it matches all objects"},
		{only(informer.Filter{Labels: labels.Everything(), Fields: fields.Everything()}), "it matches all objects"},
		{only(informer.Filter{Labels: labels.SelectorFromSet(nil)}), "it matches all objects"},
		{informer.Options{Default: owned.Filters(nil)}, "filter 1: it matches all objects"},
		{only(informer.Filter{Labels: owned.Selector(), Namespaces: []string{}}), "the list of namespaces is empty"},
		{only(informer.Filter{Namespaces: []string{"x", ""}}), `bad namespace ""`},
		{only(informer.Filter{Labels: labels.SelectorFromValidatedSet(labels.Set{"a": "1,b"})}), "bad label selector"},
		{only(informer.Filter{Fields: fields.OneTermEqualSelector("a=1,b", "2")}), "bad field selector"},
		{keyed("", "Pod"), `"Pod" is not a resource`},
		{keyed("v1", "pods"), "is not a resource"},
		{keyed("apps/v1", "deployments"), "is not a resource"},
		{informer.Options{Resources: map[schema.GroupResource][]informer.Filter{podsResource: nil}}, "Options.Resources[pods]: no filter"},
		{informer.Options{Default: owned.Filters(), Resync: -1}, "Options.Resync"},
	} {
		_, err := informer.NewFactory(c.opts)
		wantError(t, err, c.want)
	}
}

func TestNothingMakesNoRequest(t *testing.T) {
	for _, filter := range []informer.Filter{{Labels: labels.Nothing()}, {Fields: fields.Nothing()}, {Labels: informer.Label{}.Selector()}} {
		synctest.Test(t, func(t *testing.T) {
			s := newServer()
			s.label("x/p", "a=1")
			s.fail = func(verb, _ string, _ metav1.ListOptions) error {
				t.Errorf("got a %s", verb)
				return nil
			}
			factory, _, events := s.start(t, []informer.Filter{filter})
			must(t, factory.WaitForSync(t.Context()))
			events.expect(t)
		})
	}
}

func TestFactorySharesStartsAndStops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, clientset := newServer(), fake.NewClientset()
		s.label("x/default", "a=1")
		s.label("x/special", "b=1")
		factory, err := informer.NewFactory(informer.Options{
			Default:   byLabels("a=1"),
			Resources: map[schema.GroupResource][]informer.Filter{podsResource: byLabels("b=1")},
		})
		must(t, err)
		ctx, stop := context.WithCancel(t.Context())
		var returned atomic.Bool
		background(t, func(context.Context) error {
			defer returned.Store(true)
			return factory.Run(ctx)
		})
		synctest.Wait()
		wantError(t, factory.Run(ctx), "already been run")

		pods, err := informer.For(factory, podsResource, s.pods)
		must(t, err)
		if again, _ := informer.For(factory, podsResource, s.pods); again != pods {
			t.Error("the informer is not shared")
		}
		record[*corev1.Pod](t, pods).expect(t, "added special b=1")
		wantError(t, pods.SetTransform(nil), "already started")
		_, err = pods.AddEventHandler(informer.Handler[*corev1.Node]{})
		wantError(t, err, "cannot handle an informer's *v1.Pod")

		release := make(chan struct{})
		_, err = pods.AddEventHandler(informer.Handler[*corev1.Pod]{Added: func(*corev1.Pod) { <-release }})
		must(t, err)
		synctest.Wait()
		stop()
		if synctest.Wait(); returned.Load() {
			t.Error("Run returned before a handler")
		}
		close(release)
		if synctest.Wait(); !returned.Load() || !pods.IsStopped() {
			t.Error("Run has not stopped")
		}
		wantError(t, factory.Check(nil), "has stopped")
		_, err = informer.For(factory, corev1.Resource("secrets"), clientset.CoreV1().Secrets)
		wantError(t, err, "has stopped")
	})
}

func TestForRefusesToCacheEverythingByAccident(t *testing.T) {
	core := fake.NewClientset().CoreV1()
	factory, err := informer.NewFactory(informer.Options{Resources: map[schema.GroupResource][]informer.Filter{podsResource: owned.Filters()}})
	must(t, err)
	_, err = informer.For(factory, corev1.Resource("secrets"), core.Secrets)
	wantError(t, err, "informer of secrets: it has no filter")
	_, err = informer.ForClusterScoped(newFactory(t, []informer.Filter{{Namespaces: []string{"x"}}}), corev1.Resource("nodes"), core.Nodes())
	wantError(t, err, "informer of nodes: it is cluster-scoped")
	_, err = informer.ForDynamic(factory, keptPods[0], nil)
	wantError(t, err, "client is nil")
}

func TestWaitForSyncNamesTheCauseAndRecovers(t *testing.T) {
	refused := &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
	for _, c := range []struct {
		verb string
		err  error
		want string
	}{
		{"list", errDenied, `cannot list pods with selector "a=1": forbidden`},
		{"watch", errDenied, `cannot watch pods with selector "a=1": forbidden`},
		{"list", apierrors.NewNotFound(podsResource, ""), "no such kind"},
		{"list", apierrors.NewBadRequest("field label not supported"), "bad selector"},
		{"list", refused, "server unreachable"},
		{"watch", refused, "server unreachable"},
	} {
		t.Run(c.want, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newServer()
				s.label("x/p", "a=1")
				s.refuse(c.verb, c.err)
				factory, _, events := s.start(t, byLabels("a=1"))
				err := factory.WaitForSync(t.Context())
				wantError(t, err, c.want)
				if failure, _ := errors.AsType[*informer.Error](err); !errors.Is(err, c.err) || failure.Verb != c.verb || failure.Resource != podsResource {
					t.Errorf("got %#v", failure)
				}
				wantError(t, factory.Check(nil), c.want)

				s.do(func() { s.fail = nil })
				events.expect(t, "added p a=1")
				must(t, factory.WaitForSync(t.Context()))
				must(t, factory.Check(nil))
			})
		})
	}
}

func TestWaitForSyncWaitsOutABusyServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer()
		s.refuse("watch", apierrors.NewTooManyRequests("slow down", 1))
		factory, _, _ := s.start(t, byLabels("a=1"))
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		wantError(t, factory.WaitForSync(ctx), "pods has not synced: context deadline exceeded", "slow down")
		s.do(func() { s.fail = nil })
		must(t, factory.WaitForSync(t.Context()))
	})
}

func TestCheckReportsABrokenWatch(t *testing.T) {
	play(t, "until it is back", func(t *testing.T, s scene) {
		var handled atomic.Bool
		factory := newFactory(t, byLabels("a=1"))
		pods, err := informer.For(factory, podsResource, s.pods)
		must(t, err)
		must(t, pods.SetWatchErrorHandler(func(_ *cache.Reflector, err error) { handled.Store(apierrors.IsForbidden(err)) }))
		background(t, factory.Run)
		must(t, factory.WaitForSync(t.Context()))

		s.refuse("watch", errDenied)
		s.expire("a=1")
		s.expect(t)
		wantError(t, factory.Check(nil), `cannot watch pods with selector "a=1": forbidden`)
		if !handled.Load() {
			t.Error("the watch error handler was not told")
		}
		s.do(func() { s.fail = nil })
		pass(time.Minute)
		must(t, factory.Check(nil))
	})
}

// streamer changes the events of streamed lists.
type streamer struct {
	podClient
	events []watch.Event
}

func (c streamer) Watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	if opts.SendInitialEvents == nil {
		return c.podClient.Watch(ctx, opts)
	}
	events := make(chan watch.Event, len(c.events))
	for _, event := range c.events {
		events <- event
	}
	return watch.NewProxyWatcher(events), nil
}

func TestABrokenStreamGivesWayToAList(t *testing.T) {
	for name, events := range map[string][]watch.Event{
		"it never ends": nil,
		"it fails":      {{Type: watch.Error, Object: &apierrors.NewBadRequest("no streams here").ErrStatus}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, factory := newServer(), newFactory(t, byLabels("a=1"))
				s.label("x/p", "a=1")
				s.delay = func() time.Duration { return time.Second }
				pods, err := informer.For(factory, podsResource, func(namespace string) streamer { return streamer{s.pods(namespace), events} })
				must(t, err)
				background(t, factory.Run)
				ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
				defer cancel()
				must(t, factory.WaitForSync(ctx))
				_, err = pods.Get("x", "p")
				must(t, err)
			})
		})
	}
}

func TestTransform(t *testing.T) {
	start := func(t *testing.T, s *server, transform cache.TransformFunc) (*informer.Factory, *eventLog) {
		factory, err := informer.NewFactory(informer.Options{Default: byLabels("a=1", "b=1"), Transform: transform})
		must(t, err)
		pods, err := informer.For(factory, podsResource, s.pods)
		must(t, err)
		background(t, factory.Run)
		return factory, record[*corev1.Pod](t, pods)
	}
	t.Run("may drop all that the union goes by", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			s := newServer()
			_, events := start(t, s, func(in any) (any, error) {
				return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "x", Name: in.(*corev1.Pod).Name}}, nil
			})
			for _, step := range [][2]string{{"a=1", "added p"}, {"b=1", "updated p"}, {"c=1", "left p"}} {
				s.label("x/p", step[0])
				events.expect(t, step[1])
			}
		})
	})
	for want, transform := range map[string]cache.TransformFunc{
		"transforming x/p: broken":    func(any) (any, error) { return nil, errors.New("broken") },
		"a <nil>, is not a *v1.Pod":   func(any) (any, error) { return nil, nil },
		"a *v1.Node, is not a *v1.Po": func(in any) (any, error) { return &corev1.Node{ObjectMeta: in.(*corev1.Pod).ObjectMeta}, nil },
		"of that name":                func(any) (any, error) { return &corev1.Pod{}, nil },
	} {
		t.Run(want, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newServer()
				s.label("x/p", "a=1")
				factory, _ := start(t, s, transform)
				wantError(t, factory.WaitForSync(t.Context()), want)
			})
		})
	}
}

func TestResync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer()
		s.label("x/p", "a=1,b=1")
		factory, err := informer.NewFactory(informer.Options{Default: byLabels("a=1", "b=1"), Resync: 4 * time.Second})
		must(t, err)
		pods, err := informer.For(factory, podsResource, s.pods)
		must(t, err)
		events := record[*corev1.Pod](t, pods)
		background(t, factory.Run)
		events.expect(t, append([]string{"added p a=1,b=1"}, slices.Repeat([]string{"updated p a=1,b=1"}, 2)...)...)
	})
}

func TestWhatLeftCannotBeWrittenBack(t *testing.T) {
	play(t, "it keeps the version that it was listed with", func(t *testing.T, s scene) {
		listed, err := s.cache.Get("x", "p")
		must(t, err)
		var got *corev1.Pod
		_, err = s.cache.AddEventHandler(informer.Handler[*corev1.Pod]{Deleted: func(pod *corev1.Pod) { got = pod }})
		must(t, err)
		s.label("x/p", "c=1")
		if s.expect(t, "left p c=1"); got != listed {
			t.Errorf("got %v, want the object of version %s", got, listed.ResourceVersion)
		}
	})
}
