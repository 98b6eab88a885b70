package informer_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/evenkeel-k8s/evenkeel/informer"
)

var seeds = flag.Int("seeds", 120, "the number of histories that the model test tries")

// TestUnionAgainstModel checks every event of a union against the server's true history, while that history is made
// at random and the watches are delayed, stalled, expired and refused.
func TestUnionAgainstModel(t *testing.T) {
	running := fields.OneTermEqualSelector("status.phase", "Running")
	unions := [][]informer.Filter{
		byLabels("a=1"),
		byLabels("a=1", "b=1"),
		byLabels("a=1", "b=1", "!c"),
		{{Labels: selector("a=1"), Namespaces: []string{"x", "y"}}, {Labels: selector("b=1")}},
		{{Labels: selector("a=1"), Fields: running}, {Fields: fields.OneTermEqualSelector("status.phase", "Pending")}, {Labels: selector("b=1")}},
		{{Namespaces: []string{"x"}}, {Labels: selector("a=1"), Namespaces: []string{"x", "z"}}},
	}
	for seed := range *seeds {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m := &model{t: t, server: newServer(), filters: unions[seed%len(unions)], seen: map[string]*sight{}}
				m.run(rand.New(rand.NewPCG(uint64(seed), 1)), rand.New(rand.NewPCG(uint64(seed), 2)))
			})
		})
	}
}

type model struct {
	t       *testing.T
	server  *server
	filters []informer.Filter

	mu   sync.Mutex
	seen map[string]*sight
}

// sight is what the handler has been told of a name.
type sight struct {
	listed  *corev1.Pod
	version int
	deleted []types.UID
}

func (m *model) matches(pod *corev1.Pod) bool {
	return pod != nil && slices.ContainsFunc(m.filters, func(f informer.Filter) bool {
		return (f.Namespaces == nil || slices.Contains(f.Namespaces, pod.Namespace)) &&
			(f.Labels == nil || f.Labels.Matches(labels.Set(pod.Labels))) && (f.Fields == nil || f.Fields.Matches(podFields(pod)))
	})
}

func (m *model) run(random, network *rand.Rand) {
	t, s := m.t, m.server
	names, slowest := 1+random.IntN(20), []int{1, 30, 400}[random.IntN(3)]
	s.delay = func() time.Duration { return time.Duration(network.IntN(slowest)) * time.Millisecond }
	s.fail = func(string, string, metav1.ListOptions) error {
		if network.IntN(12) == 0 {
			return apierrors.NewServiceUnavailable("not now")
		}
		return nil
	}
	write := func() {
		key := fmt.Sprintf("%c/p%d", "xyz"[random.IntN(3)], random.IntN(names))
		switch random.IntN(10) {
		case 0:
			s.remove(key)
		case 1:
			s.remove(key)
			fallthrough
		default:
			s.label(key, []string{"a=1", "b=1", "a=1", "b=1", "a=1,b=1", "a=1,c=1", "c=1"}[random.IntN(7)])
		case 2, 3:
			s.edit(key, func(pod *corev1.Pod) {
				pod.Status.Phase = []corev1.PodPhase{"Pending", "Running", "Failed"}[random.IntN(3)]
			})
		}
	}
	for range 3 * names {
		write()
	}

	factory, pods, _ := s.start(t, m.filters)
	_, err := pods.AddEventHandler(informer.Handler[*corev1.Pod]{
		Added:   func(pod *corev1.Pod) { m.check("add", nil, pod) },
		Updated: func(old, pod *corev1.Pod) { m.check("update", old, pod) },
		Left:    func(last, pod *corev1.Pod) { m.check("leave", last, pod) },
		Deleted: func(last *corev1.Pod) { m.check("delete", last, nil) },
	})
	must(t, err)

	// A pod is owed once it has been listed, or if it was there from the start, for as long as it matches.
	owed := map[string]types.UID{}
	for key, pod := range s.now {
		if m.matches(pod) {
			owed[key] = pod.UID
		}
	}
	spoilt, checked := map[types.UID]bool{}, len(s.history)
	for range 250 {
		watched := []string{"a=1", "b=1", "!c", ""}[random.IntN(4)]
		switch n := random.IntN(40); {
		case n < 4:
			s.stall(watched, n < 2)
		case n < 6:
			s.expire(watched)
		case n == 6:
			for range 30 {
				write()
			}
		case n == 7:
			time.Sleep(time.Duration(random.IntN(20)) * time.Second)
		default:
			write()
		}
		pass(time.Duration(random.IntN(60)) * time.Millisecond)

		for ; checked < len(s.history); checked++ {
			if c := s.history[checked]; c.before != nil && m.matches(c.before) && !m.matches(c.after) {
				spoilt[c.before.UID] = true
			}
		}
		for _, item := range pods.GetStore().List() {
			if pod := item.(*corev1.Pod); !spoilt[pod.UID] {
				owed[cache.MetaObjectToName(pod).String()] = pod.UID
			}
		}
		for key, uid := range owed {
			if _, listed, _ := pods.GetStore().GetByKey(key); !listed && !spoilt[uid] && pods.HasSynced() {
				t.Fatalf("%s (%s) has matched all along, but is not listed", key, uid)
			}
		}
	}

	s.do(func() { s.fail, s.stalled = nil, map[string]bool{} })
	pass(10 * time.Minute)
	must(t, factory.WaitForSync(t.Context()))
	must(t, factory.Check(nil))
	want, listed, told := map[string]string{}, map[string]string{}, map[string]string{}
	for key, pod := range s.now {
		if m.matches(pod) {
			want[key] = pod.ResourceVersion
		}
	}
	for _, item := range pods.GetStore().List() {
		listed[cache.MetaObjectToName(item.(*corev1.Pod)).String()] = item.(*corev1.Pod).ResourceVersion
	}
	for key, seen := range m.seen {
		if seen.listed != nil {
			told[key] = seen.listed.ResourceVersion
		}
	}
	if diff := cmp.Diff(want, listed) + cmp.Diff(want, told); diff != "" {
		t.Errorf("at rest (-server +informer):\n%s", diff)
	}
	if n := informer.Residue(pods); n > 0 {
		t.Errorf("at rest, the union remembers %d names that it does not list", n)
	}
}

func (m *model) check(event string, old, pod *corev1.Pod) {
	m.mu.Lock()
	defer m.mu.Unlock()
	subject := pod
	if subject == nil {
		subject = old
	}
	key := cache.MetaObjectToName(subject).String()
	if m.seen[key] == nil {
		m.seen[key] = &sight{}
	}
	seen := m.seen[key]
	version, _ := strconv.Atoi(subject.ResourceVersion)
	require := func(ok bool, what string) {
		if !ok {
			m.t.Errorf("%s of %s (%s) at version %d, after version %d: %s", event, key, subject.UID, version, seen.version, what)
		}
	}
	require((event == "add") == (seen.listed == nil), "only what is not listed may be added, and nothing else done to it")
	require(seen.listed == nil || seen.listed.UID == subject.UID, "a namesake must be deleted and added")
	require(!slices.Contains(seen.deleted, subject.UID), "it has been deleted")
	require(version > seen.version || event == "delete" && version == seen.version, "versions must rise")

	m.server.mu.Lock()
	defer m.server.mu.Unlock()
	if event == "delete" {
		require(m.server.now[key] == nil || m.server.now[key].UID != subject.UID, "it still exists")
		seen.deleted = append(seen.deleted, subject.UID)
	} else {
		truth := m.server.history[version-1].after
		require(truth != nil && labels.Equals(truth.Labels, pod.Labels) && truth.Status.Phase == pod.Status.Phase, "the server never had this")
		require(m.matches(pod) == (event != "leave"), "what is listed must match, and what leaves must not")
	}
	if seen.listed, seen.version = pod, version; event == "leave" {
		seen.listed = nil
	}
}
