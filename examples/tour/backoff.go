package main

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/evenkeel-k8s/evenkeel/backoff"
	sim "github.com/evenkeel-k8s/evenkeel/internal/backoffsim"
)

// backoffStory runs the real throttle, and a model of a ReplicaSet, against a simulated cluster.
func backoffStory(_ context.Context, w io.Writer) error {
	const replicas = 10
	fate := sim.Fate{End: sim.Rejected, After: 100 * time.Millisecond}

	fmt.Fprintln(w, "What goes wrong")
	fmt.Fprintf(w, "  A workload of %d replicas asks for a sysctl that the kubelet forbids, so every pod is rejected.\n", replicas)
	world := sim.NewWorld(1)
	set := world.ReplicaSet(replicas, func() sim.Fate { return fate })
	world.Run(10 * time.Minute)
	fmt.Fprintf(w, "  A simulated ReplicaSet makes %d pods in a minute and %d in ten, and deletes none.\n",
		set.CreatedBy(time.Minute), len(set.Created))

	fmt.Fprintln(w, "With Evenkeel")
	world = sim.NewWorld(1)
	throttle, err := backoff.New(backoff.Options{Clock: world})
	if err != nil {
		return err
	}
	pool := world.Evenkeel(throttle, replicas, func() sim.Fate { return fate })
	world.Run(time.Hour)
	fmt.Fprintf(w, "  It makes %d pods in a minute, %d in ten and %d in an hour, and keeps the last %d for debugging.\n",
		pool.CreatedBy(time.Minute), pool.CreatedBy(10*time.Minute), len(pool.Created), len(pool.Pods()))
	condition := pool.Status().Conditions[0]
	when, why, _ := strings.Cut(condition.Message, ". ")
	fmt.Fprintf(w, "  Its status says %s=%s (%s):\n    %s.\n    %s\n", condition.Type, condition.Status, condition.Reason, when, why)

	fate = sim.Fate{}
	made := len(pool.Created)
	fmt.Fprintln(w, "  Then the nodes come to allow the sysctl, and nobody tells the controller.")
	probe, _ := world.RunUntil(time.Hour, func() bool { return len(pool.Created) > made })
	rest, _ := world.RunUntil(time.Hour, func() bool { return pool.Status().Pods.Ready == replicas })
	fmt.Fprintf(w, "  Its next probe comes after %v, and lasts. %v later, %d pods are ready.\n",
		probe.Round(time.Second), rest.Round(time.Second), pool.Status().Pods.Ready)
	return nil
}
