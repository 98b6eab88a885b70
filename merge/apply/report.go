package apply

import (
	"fmt"
	"strings"
	"time"

	"github.com/evenkeel-k8s/evenkeel/internal/oneline"
	"github.com/evenkeel-k8s/evenkeel/merge"
)

// Action is what was done to an object. With [Reason], it suits an event's reason or a metric's label.
type Action string

// The actions.
const (
	Unchanged Action = "Unchanged"
	Created   Action = "Created"
	Updated   Action = "Updated"
	Recorded  Action = "Recorded" // only our record was written
	Recreated Action = "Recreated"
	Deleted   Action = "Deleted"
	Skipped   Action = "Skipped" // the object is not as desired, and was left so
	Failed    Action = "Failed"
)

// Reason is why an action was taken.
type Reason string

// The reasons.
const (
	ReasonUpToDate       Reason = "UpToDate"
	ReasonMissing        Reason = "Missing"
	ReasonDiffers        Reason = "Differs" // from desired
	ReasonAdopted        Reason = "Adopted"
	ReasonRecordOutdated Reason = "RecordOutdated"
	ReasonRewritten      Reason = "Rewritten" // the server does not store what we send
	ReasonContested      Reason = "Contested" // someone keeps undoing our write
	ReasonImmutable      Reason = "Immutable"
	ReasonOnDelete       Reason = "OnDelete"
	ReasonTerminating    Reason = "Terminating" // the object is being deleted
	ReasonParentDeleting Reason = "ParentDeleting"
	ReasonNotOwned       Reason = "NotOwned"
	ReasonNotDesired     Reason = "NotDesired"
	ReasonGone           Reason = "Gone"          // it was deleted or replaced before we could delete it
	ReasonProtected      Reason = "Protected"     // see [Policy.DeleteProtected]
	ReasonNoRecord       Reason = "NoRecord"      // it is parent's, but we did not apply it
	ReasonWritesPending  Reason = "WritesPending" // a delete waits for a write that failed or is unfinished
	ReasonError          Reason = "Error"
)

// Result is what became of one object.
type Result struct {
	Ref    Ref
	Action Action
	Reason Reason
	// Changes were written, or would have been if the action is Skipped or Failed. A Secret's values are masked.
	Changes []merge.Change
	// Rewritten lists where the server holds something else (Old) than we sent (New).
	Rewritten []merge.Change
	// Rivals names the field managers that keep undoing Changes.
	Rivals []string
	// RequeueAfter is when to look again although nothing may have happened. Zero means that there is no need.
	// An error sets none, since the caller's own rate limiter times the retry.
	RequeueAfter time.Duration
	// Err names the object. It can accompany a write that succeeded, if a second one did not.
	Err error

	unfinished bool
	// Functions keep a Secret's values out of the reach of whatever prints a Result.
	object func() Object
	diff   func() string
}

// Object returns the latest known state of the object, or nil if there is none. It has desired's Go type, and is
// read-only, since it may be observed itself. In a dry run it is the state that would be.
func (r Result) Object() Object {
	if r.object == nil {
		return nil
	}
	return r.object()
}

// Diff returns Changes as lines of text that are safe to print.
func (r Result) Diff() string {
	if r.diff == nil {
		return ""
	}
	return r.diff()
}

// Wrote reports whether the object was created, changed or deleted. Writing only our record does not count.
func (r Result) Wrote() bool {
	return r.Action == Created || r.Action == Updated || r.Action == Recreated || r.Action == Deleted
}

// String returns one line, short enough for an event. It names fields, and holds none of their values.
func (r Result) String() string {
	if r.Action == Failed && r.Err != nil {
		return line(r.Err.Error())
	}
	text := fmt.Sprintf("%s %s (%s)", r.Action, r.Ref, r.Reason)
	if len(r.Changes) > 0 && r.Action != Created {
		text += ": " + some(paths(r.Changes))
	}
	if len(r.Rivals) > 0 {
		text += "; undone by " + some(r.Rivals)
	}
	if len(r.Rewritten) > 0 {
		text += "; the server rewrites " + some(paths(r.Rewritten))
	}
	return line(text)
}

func paths(changes []merge.Change) []string {
	list := make([]string, len(changes))
	for i, change := range changes {
		list[i] = change.Path
	}
	return list
}

// some lists the first few names.
func some(names []string) string {
	const most = 4
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

// line makes text fit an event's note.
func line(text string) string { return oneline.Of(text, 1024) }

// Report is what a Sync did.
type Report struct {
	// Results has one entry for each desired object, in order, and then one for each child that is not desired.
	Results []Result
	// RequeueAfter is the earliest among the results, or zero.
	RequeueAfter time.Duration
}

// Unfinished returns the results of the objects that failed, or that are not yet as desired or gone. With none, the
// parent has converged. Children that are never to be deleted do not count.
func (r Report) Unfinished() []Result {
	var unfinished []Result
	for _, result := range r.Results {
		if result.Err != nil || result.unfinished {
			unfinished = append(unfinished, result)
		}
	}
	return unfinished
}

// String counts the actions, as in "1 created, 2 unchanged".
func (r Report) String() string {
	counts := map[Action]int{}
	for i := range r.Results {
		counts[r.Results[i].Action]++
	}
	var parts []string
	for _, action := range []Action{Created, Updated, Recreated, Recorded, Deleted, Skipped, Failed, Unchanged} {
		if counts[action] > 0 {
			parts = append(parts, fmt.Sprint(counts[action], " ", strings.ToLower(string(action))))
		}
	}
	if parts == nil {
		return "no children"
	}
	return strings.Join(parts, ", ")
}

// Diff returns the line and the diff of each result that is not Unchanged.
func (r Report) Diff() string {
	var text strings.Builder
	for _, result := range r.Results {
		if result.Action != Unchanged {
			fmt.Fprintln(&text, result)
			for change := range strings.Lines(result.Diff()) {
				text.WriteString("  " + change)
			}
		}
	}
	return text.String()
}
