package informer_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/klog/v2"

	"github.com/evenkeel-k8s/evenkeel/informer"
	"github.com/evenkeel-k8s/evenkeel/internal/journal"
)

func TestMain(m *testing.M) {
	klog.SetLogger(klog.Logger{})
	utilruntime.ErrorHandlers = nil // The default ones throttle by a clock that tests in fake time do not share.
	goleak.VerifyTestMain(m)
}

var podsResource = corev1.Resource("pods")

// server is a model of the API server's pods, with the watch semantics that the tests in test/informer see on a real
// one, and with delays, stalls and failures to order. It is for use in a synctest bubble.
type server struct {
	mu sync.Mutex
	// history[v-1] is the change that made version v.
	history []change
	now     map[string]*corev1.Pod
	// oldest is the oldest version that can be watched from or listed.
	oldest int
	// changed is closed and replaced whenever a watch might have something new to do.
	changed chan struct{}
	// stalled has the label selectors whose watches deliver nothing, and cuts counts how often each has been expired.
	stalled map[string]bool
	cuts    map[string]int
	lists   []metav1.ListOptions
	// delay, unless nil, gives the time that an event or a response takes. fail may refuse a request.
	delay func() time.Duration
	fail  func(verb, namespace string, opts metav1.ListOptions) error
}

type change struct {
	key           string
	before, after *corev1.Pod
}

func newServer() *server {
	return &server{
		history: []change{{}},
		now:     map[string]*corev1.Pod{},
		changed: make(chan struct{}),
		stalled: map[string]bool{},
		cuts:    map[string]int{},
	}
}

// do calls f with the lock held, and wakes the watches.
func (s *server) do(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
	close(s.changed)
	s.changed = make(chan struct{})
}

// edit changes a pod, which it creates if need be.
func (s *server) edit(key string, f func(*corev1.Pod)) {
	s.do(func() {
		v, pod := strconv.Itoa(len(s.history)+1), s.now[key].DeepCopy()
		if pod == nil {
			namespace, name, _ := strings.Cut(key, "/")
			pod = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID("uid-" + v)}}
		}
		f(pod)
		pod.ResourceVersion = v
		s.history = append(s.history, change{key, s.now[key], pod})
		s.now[key] = pod
	})
}

func (s *server) label(key, set string) {
	s.edit(key, func(pod *corev1.Pod) { pod.Labels, _ = labels.ConvertSelectorToLabelsMap(set) })
}

func (s *server) remove(key string) {
	s.do(func() {
		if pod := s.now[key]; pod != nil {
			s.history = append(s.history, change{key, pod, nil})
			delete(s.now, key)
		}
	})
}

func (s *server) stall(selector string, stalled bool) { s.do(func() { s.stalled[selector] = stalled }) }

// expire ends the watches of a selector with 410 Gone, and the stall if there is one.
func (s *server) expire(selector string) {
	s.do(func() { s.cuts[selector], s.stalled[selector] = s.cuts[selector]+1, false })
}

func (s *server) takeLists() (lists []metav1.ListOptions) {
	s.do(func() { lists, s.lists = s.lists, nil })
	return lists
}

func (s *server) at(version int) []*corev1.Pod {
	state := map[string]*corev1.Pod{}
	for _, c := range s.history[:version] {
		if state[c.key] = c.after; c.after == nil {
			delete(state, c.key)
		}
	}
	var pods []*corev1.Pod
	for _, key := range slices.Sorted(maps.Keys(state)) {
		pods = append(pods, state[key])
	}
	return pods
}

func (s *server) pause(ctx context.Context) {
	var d time.Duration
	s.mu.Lock()
	if s.delay != nil {
		d = s.delay()
	}
	s.mu.Unlock()
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

func podFields(pod *corev1.Pod) fields.Set {
	return fields.Set{"metadata.name": pod.Name, "metadata.namespace": pod.Namespace, "status.phase": string(pod.Status.Phase)}
}

func selector(text string) labels.Selector {
	parsed, err := labels.Parse(text)
	if err != nil {
		panic(err)
	}
	return parsed
}

func (s *server) pods(namespace string) podClient { return podClient{s, namespace} }

type podClient struct {
	*server
	namespace string
}

func (c podClient) begin(verb string, opts metav1.ListOptions) (matches func(*corev1.Pod) bool, err error) {
	if c.fail != nil {
		err = c.fail(verb, c.namespace, opts)
	}
	if v, _ := strconv.Atoi(opts.ResourceVersion); v > len(c.history) {
		tooLarge := apierrors.NewTimeoutError("Too large resource version", 1)
		tooLarge.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: metav1.CauseTypeResourceVersionTooLarge}}
		err = tooLarge
	}
	byLabel, byField := selector(opts.LabelSelector), fields.ParseSelectorOrDie(opts.FieldSelector)
	return func(pod *corev1.Pod) bool {
		return pod != nil && (c.namespace == "" || c.namespace == pod.Namespace) &&
			byLabel.Matches(labels.Set(pod.Labels)) && byField.Matches(podFields(pod))
	}, err
}

func (podClient) Get(context.Context, string, metav1.GetOptions) (*corev1.Pod, error) {
	panic("an informer must not need the verb get")
}

func (c podClient) List(ctx context.Context, opts metav1.ListOptions) (*corev1.PodList, error) {
	c.pause(ctx)
	defer c.pause(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lists = append(c.lists, opts)
	matches, err := c.begin("list", opts)
	if err != nil {
		return nil, err
	}
	version, skip := len(c.history), 0
	if opts.Continue != "" {
		_, _ = fmt.Sscan(opts.Continue, &version, &skip)
	} else if opts.ResourceVersionMatch == metav1.ResourceVersionMatchExact {
		version, _ = strconv.Atoi(opts.ResourceVersion)
	}
	if version < c.oldest {
		return nil, apierrors.NewResourceExpired("too old")
	}
	pods := slices.DeleteFunc(c.at(version), func(pod *corev1.Pod) bool { return !matches(pod) })[skip:]
	list := &corev1.PodList{ListMeta: metav1.ListMeta{ResourceVersion: strconv.Itoa(version)}}
	if limit := int(opts.Limit); limit > 0 && len(pods) > limit {
		if opts.LabelSelector+opts.FieldSelector == "" {
			list.RemainingItemCount = new(int64(len(pods) - limit))
		}
		pods, list.Continue = pods[:limit], fmt.Sprint(version, skip+limit)
	}
	for _, pod := range pods {
		list.Items = append(list.Items, *pod.DeepCopy())
	}
	return list, nil
}

func (c podClient) Watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	matches, err := c.begin("watch", opts)
	if err != nil {
		return nil, err
	}
	event := func(kind watch.EventType, pod *corev1.Pod, version int) watch.Event {
		pod = pod.DeepCopy()
		pod.ResourceVersion = strconv.Itoa(version)
		return watch.Event{Type: kind, Object: pod}
	}
	var queue []watch.Event
	cursor, _ := strconv.Atoi(opts.ResourceVersion)
	if opts.SendInitialEvents != nil {
		cursor = len(c.history)
		for _, pod := range c.at(cursor) {
			if matches(pod) {
				queue = append(queue, watch.Event{Type: watch.Added, Object: pod.DeepCopy()})
			}
		}
		end := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{metav1.InitialEventsAnnotationKey: "true"}}}
		queue = append(queue, event(watch.Bookmark, end, cursor))
	}
	cuts, bookmarks := c.cuts[opts.LabelSelector], time.NewTicker(time.Minute)
	next := func(bookmark bool) <-chan struct{} {
		c.mu.Lock()
		defer c.mu.Unlock()
		if cuts != c.cuts[opts.LabelSelector] || cursor < c.oldest {
			queue = []watch.Event{{Type: watch.Error, Object: &apierrors.NewResourceExpired("too old").ErrStatus}}
		}
		for ; len(queue) == 0 && cursor < len(c.history) && !c.stalled[opts.LabelSelector]; cursor++ {
			switch change := c.history[cursor]; {
			case matches(change.before) && matches(change.after):
				queue = append(queue, event(watch.Modified, change.after, cursor+1))
			case matches(change.after):
				queue = append(queue, event(watch.Added, change.after, cursor+1))
			case matches(change.before):
				queue = append(queue, event(watch.Deleted, change.before, cursor+1))
			}
		}
		if bookmark && len(queue) == 0 && !c.stalled[opts.LabelSelector] {
			queue = append(queue, event(watch.Bookmark, &corev1.Pod{}, cursor))
		}
		return c.changed
	}

	events := make(chan watch.Event)
	w := watch.NewProxyWatcher(events)
	go func() {
		defer bookmarks.Stop()
		for bookmark := false; ; {
			changed := next(bookmark)
			var out chan watch.Event
			var head watch.Event
			if bookmark = false; len(queue) > 0 {
				c.pause(ctx)
				out, head, changed = events, queue[0], nil
			}
			select {
			case out <- head:
				queue = queue[1:]
			case <-changed:
			case <-bookmarks.C:
				bookmark = true
			case <-w.StopChan():
				return
			}
		}
	}()
	return w, nil
}

type eventLog struct{ *journal.Journal }

func record[T informer.Object](tb testing.TB, source journal.Source) *eventLog {
	return &eventLog{journal.Record[T](tb, source)}
}

// expect lets ten seconds of fake time pass, and checks the events since the last call.
func (j *eventLog) expect(t *testing.T, want ...string) {
	t.Helper()
	pass(10 * time.Second)
	if diff := cmp.Diff(want, j.Take()); diff != "" {
		t.Fatalf("events (-want +got):\n%s", diff)
	}
}

// pass lets fake time pass, and all that it sets off finish.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %v, want one with %q", err, part)
		}
	}
}

// background calls run until the test ends, and waits for it.
func background(t *testing.T, run func(context.Context) error) {
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	wg.Go(func() {
		if err := run(t.Context()); err != nil {
			t.Error(err)
		}
	})
}

func byLabels(selectors ...string) (filters []informer.Filter) {
	for _, text := range selectors {
		filters = append(filters, informer.Filter{Labels: selector(text)})
	}
	return filters
}

func newFactory(t *testing.T, filters []informer.Filter) *informer.Factory {
	t.Helper()
	factory, err := informer.NewFactory(informer.Options{Default: filters})
	must(t, err)
	return factory
}

// start runs an informer of the server's pods, without waiting for it to sync.
func (s *server) start(t *testing.T, filters []informer.Filter) (*informer.Factory, *informer.Informer[*corev1.Pod], *eventLog) {
	t.Helper()
	factory := newFactory(t, filters)
	pods, err := informer.For(factory, podsResource, s.pods)
	must(t, err)
	events := record[*corev1.Pod](t, pods)
	background(t, factory.Run)
	return factory, pods, events
}
