package apply

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-k8s/evenkeel/merge"
)

// ImmutableError is a change that the server refuses for an object that exists. See [RecreateIfImmutable].
type ImmutableError struct {
	// Fields are the paths of the changes that were refused, written as in a [merge.Change].
	Fields []string
	// Err is the server's answer.
	Err error
}

func (e *ImmutableError) Error() string {
	return fmt.Sprintf("%s cannot be changed in place: %v", some(e.Fields), e.Err)
}

func (e *ImmutableError) Unwrap() error { return e.Err }

// patterns read the server's refusals, which have no code for immutability.
var patterns struct {
	once                              sync.Once
	immutable, value, exception, item *regexp.Regexp
}

func compilePatterns() {
	patterns.once.Do(func() {
		patterns.immutable = regexp.MustCompile(`(?i)immutable|updates to .* are forbidden|(may not|must not|can ?not) (be )?(chang|modif|updat)`)
		patterns.value = regexp.MustCompile(`"(\\.|[^"\\])*"`)
		patterns.exception = regexp.MustCompile("['`]([\\w.*\\[\\]]+)['`]")
		patterns.item = regexp.MustCompile(`\[[^"\]][^\]]*\]`)
	})
}

func isImmutableText(text string) bool {
	compilePatterns()
	return patterns.immutable.MatchString(patterns.value.ReplaceAllString(text, ""))
}

// causesOf returns what a refusal says of each field. That of a webhook may be one message, for no field.
func causesOf(err error) []metav1.StatusCause {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	switch {
	case !ok || status.ErrStatus.Code >= 500:
		return nil
	case status.ErrStatus.Details == nil || len(status.ErrStatus.Details.Causes) == 0:
		return []metav1.StatusCause{{Message: status.ErrStatus.Message}}
	default:
		return status.ErrStatus.Details.Causes
	}
}

func saysImmutable(err error) bool {
	return slices.ContainsFunc(causesOf(err), func(cause metav1.StatusCause) bool { return isImmutableText(cause.Message) })
}

// explain returns the error for the server's refusal of p.
func (c *child) explain(ctx context.Context, p plan, refused error) error {
	causes := slices.DeleteFunc(slices.Clone(causesOf(refused)), func(cause metav1.StatusCause) bool { return !isImmutableText(cause.Message) })
	if len(causes) == 0 && apierrors.IsInvalid(refused) && !apierrors.IsUnexpectedServerError(refused) && c.isValidAsNew(ctx, p) {
		// A CRD's rule can say anything, but what is valid only as a new object has broken a rule about change.
		causes = slices.DeleteFunc(slices.Clone(causesOf(refused)), func(cause metav1.StatusCause) bool { return cause.Type == "" })
	}
	if len(causes) == 0 {
		return fmt.Errorf("patching it: %w", c.scrub(refused))
	}
	var fields []string
	for _, cause := range causes {
		fields = append(fields, refusedPaths(cause, p.Changes())...)
	}
	slices.Sort(fields)
	return &ImmutableError{slices.Compact(fields), c.scrub(refused)}
}

func (c *child) isValidAsNew(ctx context.Context, p plan) bool {
	body, err := c.body(p.Object().DeepCopyObject())
	if err != nil {
		return false
	}
	body.SetResourceVersion("")
	body.SetUID("")
	body.SetManagedFields(nil)
	return c.validate(ctx, body) == nil
}

// refusedPaths returns the changes that a cause is about. Those of StatefulSets and Pods name only spec, and list in
// their message what may change.
func refusedPaths(cause metav1.StatusCause, changes []merge.Change) []string {
	compilePatterns()
	general := func(path string) string { return patterns.item.ReplaceAllString(path, "[*]") }
	field := strings.TrimSuffix(cause.Field, "<nil>") // a CRD's rule about the whole object
	firstLine, _, _ := strings.Cut(cause.Message, "\n")
	exceptions := patterns.exception.FindAllStringSubmatch(firstLine, -1)
	var refused []string
	for _, change := range changes {
		path := general(change.Path)
		excepted := slices.ContainsFunc(exceptions, func(match []string) bool { return isWithin(path, match[1]) || isWithin(path, field+"."+match[1]) })
		if (field == "" || isWithin(path, general(field))) && !excepted {
			refused = append(refused, change.Path)
		}
	}
	if refused == nil && field != "" {
		return []string{field}
	}
	return refused
}
