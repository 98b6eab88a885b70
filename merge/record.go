package merge

import (
	"bytes"
	"compress/flate"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/evenkeel-k8s/evenkeel/merge/internal/tree"
)

// The envelope of a record. docs/formats.md describes it.
const (
	recordPrefix  = `{"evenkeel":`
	recordVersion = 1
	recordStart   = recordPrefix + `1,"of":"`
	subjectSize   = 2 * checksumSize
	setField      = `,"set":`
	bodyStart     = `"` + setField

	zipAbove    = 64 << 10 // a larger body is compressed
	largestBody = 16 << 20
)

// RecordState says what a [Plan] knew of the fields that were last applied. Unless it is [RecordFound] or
// [RecordAdopted], nothing counted as dropped.
type RecordState string

// The states of a record.
const (
	RecordFound   RecordState = "Found"
	RecordAdopted RecordState = "Adopted" // taken from one of the sources in [Options]
	RecordMissing RecordState = "Missing"
	RecordDamaged RecordState = "Damaged"
	RecordCopied  RecordState = "Copied" // it was written for another object
)

// envelope is a record as it is stored. It has one of Set and Zip.
type envelope struct {
	Version  int             `json:"evenkeel"`
	Of       string          `json:"of"`
	Rewrites []string        `json:"rewrites,omitempty"`
	Set      json.RawMessage `json:"set,omitempty"`
	Zip      []byte          `json:"zip,omitempty"`
}

// isRecord reports whether an annotation's value is a record of this package, whoever's it is.
func isRecord(value string) bool { return strings.HasPrefix(value, recordPrefix) }

// subject is the object that a record is about. It holds no UID, so that a record outlives a restore from backup.
type subject struct {
	group                         string // of a built-in kind only, since a custom Go type need not know its own
	kind, goName                  string
	namespace, name, generateName string
}

func (s *subject) appendName(b []byte, kind, name string) []byte {
	start := len(b)
	b = append(append(append(append(append(b, s.group...), '/'), kind...), '/'), name...)
	return appendChecksum(b[:start], checksumOfBytes(b[start:]))
}

// String returns the "of" field of a new record.
func (s *subject) String() string {
	name := s.name
	if name == "" {
		name = s.generateName
	}
	return string(appendChecksum(s.appendName(nil, s.kind, name), checksum(s.namespace)))
}

// isSubject reports whether a record with this "of" field was written for s. When that was, the object may not have had
// its name or its namespace yet, nor a Go type its TypeMeta.
func (w *walk) isSubject(s *subject, of string) bool {
	if len(of) != subjectSize {
		return false
	}
	inNamespace := func(namespace string) bool {
		w.name = appendChecksum(w.name[:0], checksum(namespace))
		return string(w.name) == of[checksumSize:]
	}
	isNamed := func(kind, name string) bool {
		w.name = s.appendName(w.name[:0], kind, name)
		return string(w.name) == of[:checksumSize]
	}
	return (s.namespace == "" || inNamespace(s.namespace) || inNamespace("")) &&
		(isNamed(s.kind, s.name) || isNamed(s.goName, s.name) ||
			s.generateName != "" && (isNamed(s.kind, s.generateName) || isNamed(s.goName, s.generateName)))
}

// record is a record that has been read.
type record struct {
	state    RecordState
	body     string
	last     *tree.Node
	omitted  []string
	rewrites []string
}

// isCurrent reports whether text is the plain record of s with this body, which is the usual case.
func (w *walk) isCurrent(s *subject, text string, body []byte) bool {
	rest, ok := strings.CutPrefix(text, recordStart)
	if !ok || len(rest) != subjectSize+len(bodyStart)+len(body)+1 {
		return false
	}
	stored, ok := strings.CutPrefix(rest[subjectSize:], bodyStart)
	return ok && stored[:len(body)] == string(body) && stored[len(body)] == '}' && w.isSubject(s, rest[:subjectSize])
}

// openRecord reads the envelope of a record.
func (w *walk) openRecord(s *subject, text string) (record, error) {
	if text == "" {
		return record{state: RecordMissing}, nil
	}
	rest, ok := strings.CutPrefix(text, recordPrefix)
	digits := rest[:len(rest)-len(strings.TrimLeft(rest, "0123456789"))]
	if version, _ := strconv.Atoi(digits); ok && version > recordVersion {
		return record{}, fmt.Errorf("the record has version %d, and this release reads up to %d", version, recordVersion)
	}
	// The body comes last, and is parsed only if it is needed.
	head, body, plain := strings.Cut(text, setField)
	if plain {
		head += "}"
		body, plain = strings.CutSuffix(body, "}")
		ok = ok && plain
	}
	var e envelope
	if !ok || json.Unmarshal([]byte(head), &e) != nil || e.Version != recordVersion {
		return record{state: RecordDamaged}, nil //nolint:nilerr // damage is a state, not an error
	}
	if !w.isSubject(s, e.Of) {
		return record{state: RecordCopied}, nil
	}
	if e.Zip != nil {
		// What is cut short here is no JSON, and counts as damage.
		var unzipped strings.Builder
		_, _ = io.CopyN(&unzipped, flate.NewReader(bytes.NewReader(e.Zip)), largestBody)
		body = unzipped.String()
	}
	slices.Sort(e.Rewrites)
	return record{state: RecordFound, body: body, rewrites: slices.DeleteFunc(e.Rewrites, func(s string) bool { return s == "" })}, nil
}

// decode reads the body of a record that was found.
func (w *walk) decode(r *record) {
	if r.state != RecordFound {
		return
	}
	if r.last, r.omitted = w.decodeBody(r.body); r.last == nil {
		*r = record{state: RecordDamaged}
	}
}

// sealRecord returns the text of a record.
func sealRecord(s *subject, body []byte, rewrites []string, zip bool) string {
	if !zip && len(rewrites) == 0 {
		return recordStart + s.String() + bodyStart + string(body) + "}"
	}
	e := envelope{Version: recordVersion, Of: s.String(), Rewrites: rewrites, Set: body}
	// Nothing here can fail: the level is valid, buffers take all, and the body is JSON.
	if zip {
		var zipped bytes.Buffer
		writer, _ := flate.NewWriter(&zipped, flate.BestSpeed)
		_, _ = writer.Write(body)
		_ = writer.Close()
		e.Set, e.Zip = nil, zipped.Bytes()
	}
	var text strings.Builder
	writer := json.NewEncoder(&text)
	writer.SetEscapeHTML(false)
	_ = writer.Encode(e)
	return strings.TrimSpace(text.String())
}
