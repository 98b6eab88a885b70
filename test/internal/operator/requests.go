package operator

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"slices"
	"time"
)

// A Request is one that the operator made, as the API server's audit log has it.
type Request struct {
	Verb           string
	ObjectRef      struct{ Resource, Subresource, Namespace, Name string }
	ResponseStatus struct{ Code int }
	Received       time.Time `json:"requestReceivedTimestamp"`
	AuditID        string
	Annotations    map[string]string
}

// Writes reports whether the request is anything but a read, whether or not it succeeded.
func (r Request) Writes() bool { return r.Verb != "get" && r.Verb != "list" && r.Verb != "watch" }

// Forbidden reports whether the operator's role fell short.
func (r Request) Forbidden() bool { return r.Annotations["authorization.k8s.io/decision"] == "forbid" }

// Action returns the verb and the resource, such as "update workerpools/status".
func (r Request) Action() string {
	return r.Verb + " " + cmp.Or(path.Join(r.ObjectRef.Resource, r.ObjectRef.Subresource), "discovery or schemas")
}

func (r Request) String() string {
	return fmt.Sprintf("%s %s %s: %d", r.Received.Format("15:04:05.000"), r.Action(), r.ObjectRef.Name, r.ResponseStatus.Code)
}

// Requests returns all that the operator's processes have asked of the server since a time.
func (s *Site) Requests(since time.Time) (requests []Request) {
	s.tb.Helper()
	data, err := os.ReadFile(s.auditLog)
	s.Must(err)
	seen := map[string]bool{} // A watch is logged when it starts, and again when it ends.
	for line := range bytes.Lines(data) {
		var r Request // The last line may be half written.
		if json.Unmarshal(line, &r) == nil && !seen[r.AuditID] && !r.Received.Before(since) {
			seen[r.AuditID], requests = true, append(requests, r)
		}
	}
	return requests
}

// Writes returns the [Site.Requests] that are no reads.
func (s *Site) Writes(since time.Time) []Request {
	return slices.DeleteFunc(s.Requests(since), func(r Request) bool { return !r.Writes() })
}
