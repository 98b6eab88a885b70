package backoff

import (
	"fmt"
	"log"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-k8s/evenkeel/backoff"
	"github.com/evenkeel-k8s/evenkeel/internal/testpod"
	"github.com/evenkeel-k8s/evenkeel/sidecar"
)

func Example_stoppedSidecar() {
	throttle, err := backoff.New(backoff.Options{Succeeded: sidecar.Recorded().Succeeded})
	if err != nil {
		log.Fatal(err)
	}

	for _, code := range []int32{0, 1} {
		worker := testpod.New(corev1.RestartPolicyNever, testpod.Exited("work", code))
		sidecar.Record(worker)
		injected := testpod.New(corev1.RestartPolicyNever, testpod.Exited("work", code), testpod.Exited("proxy", 143))
		worker.Spec, worker.Status = injected.Spec, injected.Status
		worker.Status.Phase = corev1.PodFailed

		d, err := throttle.Decide(backoff.Input{Key: "pool", Replicas: 1, Pods: []*corev1.Pod{worker}, Now: time.Now()})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("work exits", code, "and the failed pods are", d.Failed)
	}
	// Output:
	// work exits 0 and the failed pods are 0
	// work exits 1 and the failed pods are 1
}
