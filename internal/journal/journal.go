// Package journal records an informer's events for tests.
package journal

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"

	"github.com/evenkeel-k8s/evenkeel/informer"
)

// A Journal holds events as lines such as "left p app=web". It is safe for concurrent use.
type Journal struct {
	mu    sync.Mutex
	lines []string
}

// Source is an informer of client-go or of controller-runtime.
type Source interface {
	AddEventHandler(cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error)
}

// Record returns a journal of the events of source, whose objects have type T.
func Record[T informer.Object](tb testing.TB, source Source) *Journal {
	tb.Helper()
	j := &Journal{}
	add := func(event string, obj T) {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.lines = append(j.lines, strings.TrimSpace(fmt.Sprint(event, " ", obj.GetName(), " ", labels.Set(obj.GetLabels()))))
	}
	_, err := source.AddEventHandler(informer.Handler[T]{
		Added:   func(obj T) { add("added", obj) },
		Updated: func(_, obj T) { add("updated", obj) },
		Left:    func(_, obj T) { add("left", obj) },
		Deleted: func(obj T) { add("deleted", obj) },
	})
	if err != nil {
		tb.Fatal(err)
	}
	return j
}

// Take returns the events so far, and forgets them.
func (j *Journal) Take() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	lines := j.lines
	j.lines = nil
	return lines
}

// Matching returns the events so far that begin with prefix.
func (j *Journal) Matching(prefix string) []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(j.lines), func(line string) bool { return !strings.HasPrefix(line, prefix) })
}
