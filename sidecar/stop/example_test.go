package stop_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"

	tp "github.com/evenkeel-k8s/evenkeel/internal/testpod"
	"github.com/evenkeel-k8s/evenkeel/sidecar"
	"github.com/evenkeel-k8s/evenkeel/sidecar/stop"
)

func ExampleStopper_Stop() {
	// A stand-in for a cluster, where the work is done and Istio's proxy runs on.
	cluster := newCluster(tp.WithIstio(tp.New(corev1.RestartPolicyNever, tp.Ready("istio-proxy"), tp.Exited("work", 0))))
	defer cluster.Close()
	ctx, config, pod := context.Background(), cluster.config(), cluster.snapshot()

	stopper, err := stop.New(config, stop.Options{})
	if err != nil {
		log.Fatal(err)
	}

	// On each reconcile of the pod:
	result, err := stopper.Stop(ctx, pod, sidecar.Named("work"))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result)
	fmt.Println("look again:", result.RequeueAfter > 0)
	// Output:
	// istio-proxy: asked to stop by endpoint
	// look again: true
}

func ExampleNew() {
	cluster := newCluster(tp.New(corev1.RestartPolicyNever, tp.Exited("work", 0), tp.Ready("nginx"), tp.Waiting("logs", "ErrImagePull")))
	defer cluster.Close()
	config := cluster.config()

	stopper, err := stop.New(config, stop.Options{Strategies: []stop.Strategy{
		stop.Endpoint().For("istio-proxy"),
		stop.Exec("nginx", "-s", "quit").For("nginx"),
		stop.Signal(corev1.SIGTERM),
		stop.Image("registry.example/nop:1"),
	}})
	if err != nil {
		log.Fatal(err)
	}

	result, err := stopper.Stop(context.Background(), cluster.snapshot(), sidecar.Named("work"))
	if err != nil {
		log.Fatal(err)
	}
	for _, report := range result.Sidecars {
		fmt.Println(report)
	}
	// Output:
	// nginx: asked to stop by exec nginx
	// logs: asked to stop by image registry.example/nop:1 (signal SIGTERM: the container is not running: ErrImagePull)
}
