package apply

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// scrub returns a client's error without the object's sensitive values, which servers and webhooks can quote.
func (c *child) scrub(err error) error {
	m := c.merger
	if m == nil {
		m = c.mergers.base
	}
	redact := func(text string) string { return m.Redact(text, c.desired, c.observed, c.current) }
	original, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		if text := redact(err.Error()); text != err.Error() {
			return &redactedError{text, func(target error) bool { return errors.Is(err, target) }}
		}
		return err
	}
	status := original.ErrStatus.DeepCopy()
	var causes []metav1.StatusCause
	if status.Details != nil {
		causes = status.Details.Causes
	}
	for i, cause := range causes {
		// For a result that it cannot decode, the server quotes the whole object, with values that we never saw.
		if quoted, err := strconv.QuotedPrefix(strings.TrimPrefix(cause.Message, "Invalid value: ")); cause.Field == "patch" && err == nil {
			status.Message = strings.ReplaceAll(status.Message, quoted, "(the object)")
			cause.Message = strings.ReplaceAll(cause.Message, quoted, "(the object)")
		}
		causes[i].Message = redact(cause.Message)
	}
	status.Message = redact(status.Message)
	if status.Message == original.ErrStatus.Message && (causes == nil || slices.Equal(causes, original.ErrStatus.Details.Causes)) {
		return err
	}
	return &apierrors.StatusError{ErrStatus: *status}
}

// redactedError matches what its original does, but does not give that away.
type redactedError struct {
	text string
	is   func(target error) bool
}

func (e *redactedError) Error() string        { return e.text }
func (e *redactedError) Is(target error) bool { return e.is(target) }
