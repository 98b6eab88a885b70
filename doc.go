// Package evenkeel is a library for people who write Kubernetes controllers. It has five independent packages, one for
// each thing that controllers rewrite and get wrong. This one holds no code.
//
// # Merging desired into live objects
//
// [github.com/evenkeel-k8s/evenkeel/merge] is a three-way merge that is right on every list, and makes no request.
// [github.com/evenkeel-k8s/evenkeel/merge/apply] carries it out for a parent's children, and can neither loop nor lose
// fields.
//
// # Telling whose pods a selector matches
//
// [github.com/evenkeel-k8s/evenkeel/selector] has exact overlap algebra, a reverse index, and ownership by controller
// references. [github.com/evenkeel-k8s/evenkeel/selector/audit] finds selectors that reach the wrong pods.
//
// # Filtering informers
//
// [github.com/evenkeel-k8s/evenkeel/informer] caches only what a controller owns, misses nothing during an upgrade, and
// makes caches smaller.
//
// # Handling injected sidecars
//
// [github.com/evenkeel-k8s/evenkeel/sidecar] tells which containers are sidecars, and when main is done.
// [github.com/evenkeel-k8s/evenkeel/sidecar/stop] stops them.
//
// # Replacing failed pods
//
// [github.com/evenkeel-k8s/evenkeel/backoff] says why a pod fails and how many to create now, so that a controller
// never floods a cluster and never gives up.
//
// # What they have in common
//
// They speak the types of client-go, and fit controller-runtime without importing it. They never write to an input, and
// do no work at import.
package evenkeel
