package informer

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// An Error says which request of an informer failed, and why. Functions such as [apierrors.IsForbidden] see through it.
type Error struct {
	Resource schema.GroupResource
	// Namespace is empty for a request across all namespaces.
	Namespace string
	// Selector holds the request's label and field selectors.
	Selector string
	// Verb is "list" or "watch", as in RBAC rules.
	Verb string
	Err  error
}

func requestError(resource schema.GroupResource, verb, namespace string, opts metav1.ListOptions, err error) *Error {
	return &Error{Resource: resource, Namespace: namespace, Selector: and(opts.LabelSelector, opts.FieldSelector), Verb: verb, Err: err}
}

var errHungUp = errors.New("the connection timed out or was closed at once")

func (e *Error) Error() string {
	text := fmt.Sprintf("cannot %s %s", e.Verb, e.Resource)
	if e.Namespace != "" {
		text += " in namespace " + e.Namespace
	}
	if e.Selector != "" {
		text += fmt.Sprintf(" with selector %q", e.Selector)
	}
	_, network := errors.AsType[net.Error](e.Err)
	switch {
	case apierrors.IsForbidden(e.Err):
		text += ": forbidden"
	case apierrors.IsNotFound(e.Err) && e.Namespace != "":
		text += ": no such kind, or it is not namespaced"
	case apierrors.IsNotFound(e.Err):
		text += ": no such kind"
	case apierrors.IsBadRequest(e.Err) && e.Selector != "":
		text += ": bad selector"
	case network || errors.Is(e.Err, errHungUp):
		text += ": server unreachable"
	}
	return fmt.Sprintf("%s: %v", text, e.Err)
}

// Unwrap returns the client's error.
func (e *Error) Unwrap() error { return e.Err }

// passing reports whether err is the server saying "not now", as it does while it starts or sheds load.
func passing(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return false
	}
	code := status.Status().Code
	return code == http.StatusTooManyRequests || code >= http.StatusInternalServerError
}

// health holds the failures that a union has not yet got over.
type health struct {
	mu sync.Mutex
	// failures are by source. The nil source stands for the rest of the union.
	failures map[*source]error
}

// set records a failure, or with nil that it is over.
func (h *health) set(s *source, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err == nil {
		delete(h.failures, s)
		return
	}
	if h.failures == nil {
		h.failures = map[*source]error{}
	}
	h.failures[s] = err
}

func (h *health) get() []error {
	h.mu.Lock()
	defer h.mu.Unlock()
	var failures []error
	for _, err := range h.failures {
		failures = append(failures, err)
	}
	return failures
}

// join joins errors in a stable order.
func join(errs []error) error {
	slices.SortFunc(errs, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })
	return errors.Join(errs...)
}
