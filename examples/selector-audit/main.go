// Selector-audit finds label selectors that reach the wrong pods, in manifests or in a live cluster.
//
//	selector-audit deploy/
//	helm template shop ./chart | selector-audit -
//	selector-audit --context staging --all-namespaces
//
// It exits with 0 if no finding is above info, 1 if one is, and 2 if some input could not be read.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/spf13/pflag"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-k8s/evenkeel/internal/oneline"
	"github.com/evenkeel-k8s/evenkeel/selector/audit"
)

const usage = `Finds label selectors that reach the wrong pods.

Usage:
  selector-audit [flags] FILE|FOLDER|-...   audit manifests together; - is standard input
  selector-audit [flags]                    audit the cluster of the current context

Exit status: 0 if no finding is above info, 1 if one is, 2 if some input could not be read.
To silence rules on an object, list them in its annotation ` + audit.IgnoreAnnotation + `.

Flags:
`

const (
	exitClean = iota
	exitFindings
	exitBadInput
)

type options struct {
	output, kinds, namespace string
	info                     bool

	kubeconfig, context string
	allNamespaces       bool
	chunkSize           int64
	timeout             time.Duration
}

func main() {
	os.Exit(run(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	opts, paths, err := parseFlags(args, stdout)
	if errors.Is(err, pflag.ErrHelp) {
		return exitClean
	}
	var r *report
	if err == nil {
		r, err = gather(ctx, opts, paths, stdin, stderr)
	}
	if err == nil {
		err = r.write(opts, stdout, stderr)
	}
	switch {
	case err != nil:
		fmt.Fprintln(stderr, "selector-audit:", oneline.Escaped(err.Error()))
		return exitBadInput
	case len(r.Errors) > 0:
		return exitBadInput
	case slices.ContainsFunc(r.Findings, func(f audit.Finding) bool { return f.Severity > audit.Info }):
		return exitFindings
	}
	return exitClean
}

func parseFlags(args []string, stdout io.Writer) (opts options, paths []string, err error) {
	flags := pflag.NewFlagSet("selector-audit", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.Usage = func() { fmt.Fprint(stdout, usage, flags.FlagUsages()) }
	flags.StringVarP(&opts.output, "output", "o", "text", "`format`: text or json")
	flags.BoolVar(&opts.info, "info", false, "show info findings in text too")
	flags.StringVar(&opts.kinds, "kinds", "", "YAML `file` that describes further workload kinds")
	flags.StringVarP(&opts.namespace, "namespace", "n", "", "`namespace` to list, or to give to manifests that have none")
	flags.BoolVarP(&opts.allNamespaces, "all-namespaces", "A", false, "list every namespace")
	flags.StringVar(&opts.kubeconfig, "kubeconfig", "", "kubeconfig `file`, instead of $KUBECONFIG or ~/.kube/config")
	flags.StringVar(&opts.context, "context", "", "kubeconfig context to use, by `name`")
	flags.Int64Var(&opts.chunkSize, "chunk-size", 500, "`objects` in each page of a list; 0 for no paging")
	flags.DurationVar(&opts.timeout, "request-timeout", time.Minute, "how long to wait for each page; 0 for ever")
	if err := flags.Parse(args); err != nil {
		return opts, nil, fmt.Errorf("%w; see --help", err)
	}
	if opts.output != "text" && opts.output != "json" {
		return opts, nil, fmt.Errorf("--output is text or json, not %q", opts.output)
	}
	if opts.chunkSize < 0 {
		return opts, nil, fmt.Errorf("--chunk-size cannot be %d", opts.chunkSize)
	}
	for _, name := range []string{"all-namespaces", "kubeconfig", "context", "chunk-size", "request-timeout"} {
		if flags.Changed(name) && flags.NArg() > 0 {
			return opts, nil, fmt.Errorf("--%s is for a cluster, and cannot go with files", name)
		}
	}
	return opts, flags.Args(), nil
}

// gather reads the input and audits it. What it cannot read goes into the report, unless that is everything.
func gather(ctx context.Context, opts options, paths []string, stdin io.Reader, stderr io.Writer) (*report, error) {
	var kinds []audit.Kind
	if opts.kinds != "" {
		data, err := os.ReadFile(opts.kinds)
		if err != nil {
			return nil, err
		}
		if err := yaml.UnmarshalStrict(data, &kinds); err != nil {
			return nil, fmt.Errorf("%s: want a list of kinds: %w", opts.kinds, err)
		}
		if len(kinds) == 0 {
			return nil, fmt.Errorf("%s: the file describes no kind", opts.kinds)
		}
	}
	auditor, err := audit.New(audit.Options{Namespace: opts.namespace, Kinds: kinds})
	if err != nil {
		return nil, err
	}

	r := &report{Findings: []audit.Finding{}}
	if len(paths) > 0 {
		readPaths(paths, stdin, auditor, r)
	} else if err := readCluster(ctx, opts, kinds, auditor, r, progressOn(stderr)); err != nil {
		return nil, err
	}
	r.Findings = append(r.Findings, auditor.Findings()...)
	return r, nil
}
