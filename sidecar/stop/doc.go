// Package stop ends the sidecars that keep a pod alive after its main containers are done.
//
// Make one [Stopper], and call it on each reconcile of a pod:
//
//	result, err := stopper.Stop(ctx, pod, sidecar.Prefixed("step-"))
//	return reconcile.Result{RequeueAfter: result.RequeueAfter}, err
//
// # Guarantees
//
// Stop acts only on what [sidecar.View.ToStop] names in the pod as the server has it, and never on a namesake of the
// pod. It never deletes the pod. Its progress is in an annotation on the pod, written before and after each action, so
// repeated calls, other replicas and a restarted controller all carry on from the same point, and an action that was
// cut short is repeated. Commands, ports and paths come from the caller or the table of injectors, never from the pod,
// and the only host that it talks to is the API server.
//
// # Permissions
//
// Every strategy needs get and patch on pods. [Endpoint] also needs create on pods/portforward. [Signal] and [Exec]
// also need create on pods/exec.
//
// # Not promised
//
// Some sidecars cannot be stopped; [Result.Stuck] says so, and what to do with the pod is the caller's choice.
// A sidecar that exits with a code other than 0 makes the pod's phase Failed, so read [sidecar.View.Outcome] instead.
// Port-forward and exec use SPDY, which a proxy in front of the API server must let through.
package stop
