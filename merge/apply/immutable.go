package apply

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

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
		patterns.immutable = regexp.MustCompile(`(?i)immutable|self ?== ?oldSelf|oldSelf ?== ?self|updates to .* are forbidden|(may not|must not|can ?not) (be )?(chang|modif|updat)`)
		patterns.value = regexp.MustCompile(`"(\\.|[^"\\])*"`)
		patterns.exception = regexp.MustCompile("['`]([\\w.*\\[\\]]+)['`]")
		patterns.item = regexp.MustCompile(`\[[^"\]][^\]]*\]`)
	})
}

// immutableCauses returns what a refusal says of immutable fields. It takes nothing less than the words, since an
// object may be deleted on the strength of them.
func immutableCauses(err error) []metav1.StatusCause {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || status.ErrStatus.Code >= 500 {
		return nil
	}
	compilePatterns()
	withoutValues := func(text string) string { return patterns.value.ReplaceAllString(text, "") }
	if details := status.ErrStatus.Details; details != nil && len(details.Causes) > 0 {
		return slices.DeleteFunc(slices.Clone(details.Causes), func(cause metav1.StatusCause) bool {
			return cause.Field == "" || !patterns.immutable.MatchString(withoutValues(cause.Message))
		})
	}
	// A webhook may give one message, for no field. That something "cannot be modified" may then be a mere freeze.
	if strings.Contains(strings.ToLower(withoutValues(status.ErrStatus.Message)), "immutable") {
		return []metav1.StatusCause{{}}
	}
	return nil
}

// explain returns the error for the server's refusal of p.
func (c *child) explain(p plan, refused error) error {
	causes := immutableCauses(refused)
	if len(causes) == 0 {
		return c.patchError(refused)
	}
	var fields []string
	for _, cause := range causes {
		fields = append(fields, refusedPaths(cause, p.Changes())...)
	}
	slices.Sort(fields)
	return &ImmutableError{slices.Compact(fields), c.scrub(refused)}
}

// unspokenRefusal returns an error for the one immutable change that the server ignores in silence: a headless
// Service stays so when its clusterIP is removed.
func (c *child) unspokenRefusal(p plan) error {
	has := func(path string, from, to any) bool {
		return slices.ContainsFunc(p.Changes(), func(change merge.Change) bool {
			return change.Path == path && (from == nil || change.Old == from) && change.New == to
		})
	}
	if c.Ref.Kind.GroupKind() != serviceKind || !has("spec.clusterIP", "None", nil) || has("spec.type", nil, "ExternalName") {
		return nil
	}
	return apierrors.NewInvalid(serviceKind, c.Ref.Name, field.ErrorList{field.Forbidden(field.NewPath("spec", "clusterIP"), "None is immutable")})
}

// refusedPaths returns the changes that a cause is about. Those of StatefulSets and Pods name only spec, and list in
// their message what may change.
func refusedPaths(cause metav1.StatusCause, changes []merge.Change) []string {
	general := func(path string) string { return patterns.item.ReplaceAllString(path, "[*]") }
	named := strings.TrimSuffix(cause.Field, "<nil>") // a CRD's rule about the whole object
	firstLine, _, _ := strings.Cut(cause.Message, "\n")
	exceptions := patterns.exception.FindAllStringSubmatch(firstLine, -1)
	var refused []string
	for _, change := range changes {
		path := general(change.Path)
		excepted := slices.ContainsFunc(exceptions, func(match []string) bool { return isWithin(path, match[1]) || isWithin(path, named+"."+match[1]) })
		if (named == "" || isWithin(path, general(named))) && !excepted {
			refused = append(refused, change.Path)
		}
	}
	if refused == nil && named != "" {
		return []string{named}
	}
	return refused
}
