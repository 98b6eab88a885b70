// Package informer makes filtered informers that miss nothing, and caches that take less memory.
//
// A [Factory] applies label selectors, field selectors and namespaces on the server, for typed, unstructured and
// metadata-only informers, on client-go, its fakes, or a controller-runtime manager:
//
//	owned := informer.MustLabel("example.com/managed-by", "my-controller")
//	factory, err := informer.NewFactory(informer.Options{Default: owned.Filters()})
//	pods, err := informer.For(factory, corev1.Resource("pods"), clientset.CoreV1().Pods)
//	go factory.Run(ctx)
//	err = factory.WaitForSync(ctx)
//	web, err := pods.List("default", selector)
//
// A [Label] is what to filter by, and a [Keeper] puts it on objects that lost it or are older than it. [Compact] and
// [NewLister] also work on informers from elsewhere.
//
// # Guarantees
//
// A resource's filters appear as one informer. Whatever the order and delay of their watches, and across relists:
//
//   - An object that matches several filters appears once.
//   - An object that moves between filters is updated, and is listed throughout.
//   - No version of an object follows a newer one, or its delete.
//   - An object that is replaced by a namesake is deleted, and the namesake added.
//   - A [Handler] can tell an object that stopped matching from one that is gone.
//
// A watch reports a move, a leaving and a delete alike. Unless the event itself or another watch shows which it is, the
// informer reads the object, and lists it until it knows. Reads are batched and rate-limited. An informer needs the
// verbs list and watch, and never uses get.
//
// # Not promised
//
// Versions may be skipped: an object that leaves and soon returns may be seen as one update. Events of different
// objects may come in another order than they happened, so the store's last resourceVersion does not mean that all
// before it has been seen. A delete that needs a read comes some 20 ms late, and a second or more in a burst.
//
// An informer refuses a server whose resourceVersions cannot be put in order, as those of some extension servers.
package informer
