// Package apply carries merges out. Given a parent, the children that exist and the children that should, it makes the
// fewest safe writes.
//
//	client, err := apply.ForConfig(config)
//	...
//	applier, err := apply.New(client, "example.com/applied", apply.Options{Scheme: scheme})
//	...
//	report, err := applier.Sync(ctx, parent, apply.Items(&configMaps, &services), desired)
//
// Package [github.com/evenkeel-k8s/evenkeel/merge] decides what each write holds.
//
// # Guarantees
//
//   - Observed objects come from the caller's cache, and a pass with nothing to do makes no request. A cache that is
//     stale, filtered or trimmed costs reads, never data.
//   - An update is a patch that holds only if the object is as it was observed.
//   - An object that someone else controls is never changed or deleted.
//   - Deletes come last, and only if every write succeeded. They touch only children that the parent controls and that
//     bear our record.
//   - A value that a webhook rewrites or the server prunes costs two writes, once. Writes that keep being undone back off.
//   - No Secret's value is in an error, or in a report however it is printed.
//
// # What is not promised
//
// A pass is no transaction: when one child fails, the others are still written. A child that the cache lacks is not
// deleted until a later pass sees it. Backoff is kept in memory, so a restart resets it.
package apply
