package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"

	"golang.org/x/term"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/evenkeel-k8s/evenkeel/internal/oneline"
	"github.com/evenkeel-k8s/evenkeel/selector/audit"
)

// A report is the result of a run, and the JSON output.
type report struct {
	Findings []audit.Finding `json:"findings"`
	// Read counts the objects that were read, of any kind.
	Read int `json:"objectsRead"`
	// Errors has what could not be read. The findings are then about the rest.
	Errors []string `json:"errors,omitempty"`
	// Skipped has the documents in folders that are not Kubernetes objects.
	Skipped []string `json:"skipped,omitempty"`
}

// fail records each of the errors that err may join.
func (r *report) fail(where string, err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, err := range joined.Unwrap() {
			r.fail(where, err)
		}
	} else if err != nil {
		r.Errors = append(r.Errors, where+": "+err.Error())
	}
}

func (r *report) write(opts options, stdout, stderr io.Writer) error {
	for _, where := range r.Skipped {
		fmt.Fprintf(stderr, "selector-audit: %s: skipped, not a Kubernetes object\n", oneline.Escaped(where))
	}
	for _, message := range r.Errors {
		fmt.Fprintln(stderr, "selector-audit:", oneline.Escaped(message))
	}
	if r.Read == 0 && len(r.Errors) == 0 {
		fmt.Fprintln(stderr, "selector-audit: warning: the input has no objects")
	}
	if opts.output == "json" {
		encoder := json.NewEncoder(stdout)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(r)
	}

	w := bufio.NewWriter(stdout)
	counts := map[audit.Severity]int{}
	for _, f := range r.Findings {
		if counts[f.Severity]++; f.Severity > audit.Info || opts.info {
			writeFinding(w, f)
		}
	}
	fmt.Fprintf(w, "%s: %s, %s, %d info", count(r.Read, "object"), count(counts[audit.Error], "error"),
		count(counts[audit.Warning], "warning"), counts[audit.Info])
	if counts[audit.Info] > 0 && !opts.info {
		fmt.Fprint(w, " (see --info)")
	}
	if len(r.Errors) > 0 {
		fmt.Fprintf(w, ". Incomplete: %s could not be read", count(len(r.Errors), "input"))
	}
	fmt.Fprintln(w, ".")
	return w.Flush()
}

func writeFinding(w io.Writer, f audit.Finding) {
	const mostObjects = 12
	row := func(label, text string) {
		if text != "" {
			fmt.Fprintf(w, "  %-9s %s\n", label, oneline.Escaped(text))
		}
	}
	fmt.Fprintf(w, "%s [%s] %s\n", f.Severity, f.Rule, oneline.Escaped(f.Message))
	for i, ref := range f.Objects {
		label, text := "", ref.String()
		if i == 0 {
			label = "objects"
		}
		if i == mostObjects {
			row("", fmt.Sprintf("and %d more, which -o json lists", len(f.Objects)-i))
			break
		}
		if ref.Source != "" {
			text += " (" + ref.Source + ")"
		}
		row(label, text)
	}
	row("selector", f.Selector)
	row("labels", labels.Set(f.Labels).String())
	row("effect", f.Consequence)
	row("fix", f.Fix)
	fmt.Fprintln(w)
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// progressOn returns a function that rewrites one line of w if that is a terminal. The empty status clears it.
func progressOn(w io.Writer) func(status string) {
	if file, ok := w.(*os.File); !ok || !term.IsTerminal(int(file.Fd())) {
		return func(string) {}
	}
	return func(status string) { fmt.Fprint(w, "\r\x1b[K", oneline.Escaped(status)) }
}
