package backoff

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/evenkeel-k8s/evenkeel/internal/requeue"
)

const (
	// maxDeletes bounds the deletes of one pass, so that a backlog does not keep other parents waiting.
	maxDeletes = 500
	// soon is the wait before a pass goes on with what it could not finish.
	soon = time.Second
)

// Reconcile carries out one [Throttle.Decide]. It saves the status if that has changed, creates pods and saves how
// that went, and then deletes the pods that are not wanted, one call at a time. It returns when to call it again if
// nothing changes sooner, with zero for no need, or else an error. It does nothing for a parent that is being deleted.
//
// If the first Save fails, Reconcile creates and deletes nothing, and puts the status back.
//
// Three failures are no error:
//
//   - A Conflict from Save, which means that the cache has yet to deliver a newer parent. The wait is then a second.
//   - A create that the server refuses, which is reported in the condition and retried at the throttle's pace.
//   - A failed delete while another pass is due, since a work queue would put that pass off. It is logged.
func (t *Throttle) Reconcile(ctx context.Context, w Workload) (time.Duration, error) {
	if t.opts.Policy == nil {
		return 0, errNotNew
	}
	if err := w.check(); err != nil {
		return 0, err
	}
	if w.Parent.GetDeletionTimestamp() != nil {
		return 0, nil
	}
	in, err := w.input(t.opts.Clock.Now())
	if err != nil {
		return 0, err
	}
	d, err := t.Decide(in)
	if err != nil {
		return 0, err
	}

	if d.Create > 0 {
		d, err = t.create(ctx, &w, d)
	} else {
		err = t.save(ctx, &w, &d)
	}
	if apierrors.IsConflict(err) {
		klog.FromContext(ctx).V(4).Info("The parent is stale", "parent", klog.KObj(w.Parent))
		return soon, nil
	} else if err != nil {
		return 0, err
	}

	unwanted, wait := slices.Concat(d.Surplus, d.Delete), d.RequeueAfter
	if len(unwanted) > maxDeletes {
		unwanted, wait = unwanted[:maxDeletes], Soonest(wait, soon)
	}
	if err := w.delete(ctx, unwanted); err != nil {
		if d.RequeueAfter == 0 || ctx.Err() != nil {
			return 0, err
		}
		klog.FromContext(ctx).Error(err, "A pod is left for the next pass", "parent", klog.KObj(w.Parent))
		wait = d.RequeueAfter
	}
	if wait == 0 {
		return 0, nil
	}
	return max(wait-max(t.opts.Clock.Since(in.Now), 0), time.Millisecond), nil
}

// Soonest returns the shortest of the waits that are above zero, or zero if none is. It makes one RequeueAfter of
// several, in which zero means never, as in the result of [Throttle.Reconcile].
func Soonest(waits ...time.Duration) time.Duration { return requeue.Soonest(waits...) }

// create saves that d's pods are about to be made, makes them, and saves and returns the decision that follows.
func (t *Throttle) create(ctx context.Context, w *Workload, d Decision) (Decision, error) {
	// Save may overwrite the parent with the server's copy, and with it a template that the caller had added to.
	pods := d.Pods(w.pod())

	intent := d
	intent.State.Sending = d.sent + 1
	if err := t.save(ctx, w, &intent); err != nil {
		// After any other error the write may have landed, and then the pods will be made.
		if code := statusCode(err); d.retries > 0 && code >= 400 && code < 500 {
			t.opts.Budget.refund(d.retries)
		}
		return d, err
	}

	created, err := w.create(ctx, pods)
	if ctx.Err() != nil {
		return d, errors.Join(ctx.Err(), err)
	}
	d = d.CreateFailed(created, err)
	saveErr := t.save(ctx, w, &d)
	if statusCode(err) != 0 {
		klog.FromContext(ctx).V(2).Info("The server refused a pod", "parent", klog.KObj(w.Parent), "err", err)
	} else if err != nil {
		return d, fmt.Errorf("creating a pod: %w", err)
	}
	return d, saveErr
}

// save writes the decision's status and condition if they are new, and then announces what changed.
func (t *Throttle) save(ctx context.Context, w *Workload, d *Decision) error {
	conditions := cmp.Or(w.Conditions, &[]metav1.Condition{})
	lastStatus, newStatus, lastConditions := *w.Status.DeepCopy(), &d.Status, *conditions

	condition, newConditions := d.Condition, slices.Clone(lastConditions)
	condition.ObservedGeneration, condition.LastTransitionTime = w.Parent.GetGeneration(), metav1.NewTime(d.input.Now)
	changed := w.Conditions != nil && meta.SetStatusCondition(&newConditions, condition)
	if !changed && !w.StatusChanged && equality.Semantic.DeepEqual(&lastStatus, newStatus) {
		return nil
	}

	*w.Status, *conditions = *newStatus.DeepCopy(), newConditions
	if err := w.Save(ctx); err != nil {
		*w.Status, *conditions = lastStatus, lastConditions
		return fmt.Errorf("saving the status: %w", err)
	}
	w.StatusChanged = false
	if saved := &w.Status.State; saved.Version != d.State.Version || saved.Ledger != d.State.Ledger {
		return errors.New("backoff: the server dropped the state from the status: is the CustomResourceDefinition up to date?")
	}
	if t.opts.Recorder != nil {
		announce(t.opts.Recorder, w.Parent, &lastStatus, d)
	}
	return nil
}

// statusCode returns 0 unless err is an answer from the server.
func statusCode(err error) int32 {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return 0
	}
	return status.Status().Code
}
