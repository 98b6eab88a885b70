// Package backoff keeps a number of pods running without flooding the cluster when they fail, and without giving up.
//
// Make one [Throttle] for the controller, put a [Status] in the parent's status, and call [Throttle.Reconcile] whenever
// the parent or one of its pods changes, and again after the time that it returns:
//
//	wait, err := throttle.Reconcile(ctx, backoff.Workload{
//		Parent: pool, Kind: poolKind,
//		Replicas: pool.Spec.Replicas, Template: &pool.Spec.Template, Pods: backoff.Items(&pods),
//		Status: &pool.Status.Pods, Conditions: &pool.Status.Conditions,
//		Save:   func(ctx context.Context) error { return c.Status().Update(ctx, pool) },
//		Create: func(ctx context.Context, pod *corev1.Pod) error { return c.Create(ctx, pod) },
//		Delete: func(ctx context.Context, pod *corev1.Pod) error { return c.Delete(ctx, pod) },
//	})
//
// [Throttle.Decide] is the same decision with no I/O. [Diagnose] says why one pod is not running.
//
// # How fast pods are made
//
// What counts is what happens to new pods, whatever reason is given:
//
//  1. Creation starts with 10 pods. Each that lasts 5 seconds, ready or not, lets 5 more be made.
//  2. A create that the server refuses earns nothing. Nor does a pod that fails in its first 2 minutes, or is deleted
//     in its first 30 seconds. If pods fail late, the next ones must outlive them to earn anything.
//  3. When nothing is left to spend or to wait for, single probes follow, at the intervals of the [Policy]. A probe
//     that lasts long enough, or a new template, starts over from the first rule.
//  4. An older pod that is lost is replaced at once, even between probes.
//
// A container that the kubelet is restarting, or cannot start, is reported and holds its pod's place.
//
// # Guarantees
//
// All that is remembered is in the [State], which is saved before any pod is made, so a controller may be killed at any
// point. Pods that were asked for count as present until they are seen. If they are not seen within a minute, or
// vanish without having been seen to end, their replacements take the same names, so that the server refuses a double
// however the cache errs. A name that stays taken by a pod which is never seen is given up after five tries.
//
// Zero or damaged state is rebuilt from the pods. Ages are measured on the controller's clock, from when a pod was
// first seen, so neither a late cache nor a skewed node makes a pod look proven. When every pod is in place, a pass
// changes no status and asks for no other.
//
// # Not promised
//
// This is no rolling update: after a template changes, only the old pods that are stuck are replaced. Pods are
// interchangeable, and get their names from this package. A pod that is being deleted is replaced without waiting for
// it to stop, as a ReplicaSet does.
package backoff
