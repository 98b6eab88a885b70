// Tour shows what each Evenkeel package is for: what goes wrong without it, and what happens with it.
// It needs no cluster. With -kubeconfig, the merge story runs on one, in a namespace that it makes and removes.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	kubeconfig := flag.String("kubeconfig", "", "run the merge story on the current context of this `file`")
	if flag.Parse(); flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "tour: unexpected argument %q\n", flag.Arg(0))
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := tour(ctx, os.Stdout, *kubeconfig)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "tour:", err)
		os.Exit(1)
	}
}

func tour(ctx context.Context, w io.Writer, kubeconfig string) error {
	stories := []struct {
		name, about string
		tell        func(context.Context, io.Writer) error
	}{
		{"merge", "whether to write, and what", func(ctx context.Context, w io.Writer) error { return mergeStory(ctx, w, kubeconfig) }},
		{"merge/apply", "keeping a parent's children", applyStory},
		{"selector", "whose pods a selector finds", selectorStory},
		{"informer", "caching only your own objects", informerStory},
		{"sidecar", "when a pod's work is done", sidecarStory},
		{"backoff", "pods that keep failing", backoffStory},
	}
	for i, story := range stories {
		if i > 0 {
			fmt.Fprintln(w)
		}
		fmt.Fprintf(w, "== %s: %s ==\n", story.name, story.about)
		if err := story.tell(ctx, w); err != nil {
			return fmt.Errorf("%s: %w", story.name, err)
		}
	}
	return nil
}
