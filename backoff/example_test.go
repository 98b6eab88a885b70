package backoff_test

import (
	"context"
	"fmt"
	"log"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-k8s/evenkeel/backoff"
)

var poolKind = schema.GroupVersionKind{Group: "example.test", Version: "v1", Kind: "Pool"}

func ExampleThrottle_Reconcile() {
	throttle, err := backoff.New(backoff.Options{})
	if err != nil {
		log.Fatal(err)
	}

	// These stand for a custom resource and for the server.
	var (
		pool       = &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: "demo", Name: "pool"}}
		template   corev1.PodTemplateSpec
		status     backoff.Status
		conditions []metav1.Condition
		pods       corev1.PodList
	)
	for range 3 {
		_, err := throttle.Reconcile(context.Background(), backoff.Workload{
			Parent: pool, Kind: poolKind,
			Replicas: 1000, Template: &template, Pods: backoff.Items(&pods),
			Status: &status, Conditions: &conditions,
			Save:   func(context.Context) error { return nil },
			Delete: func(context.Context, *corev1.Pod) error { return nil },
			Create: func(_ context.Context, pod *corev1.Pod) error {
				pod.Status = corev1.PodStatus{Phase: corev1.PodFailed, Reason: "SysctlForbidden"}
				pods.Items = append(pods.Items, *pod)
				return nil
			},
		})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(len(pods.Items), "pods made:", conditions[0].Reason, status.Reasons)
	}
	// Output:
	// 10 pods made: SlowStart []
	// 10 pods made: BackingOff [{Failed SysctlForbidden 3}]
	// 10 pods made: BackingOff [{Failed SysctlForbidden 3}]
}

func ExampleThrottle_Decide() {
	throttle, err := backoff.New(backoff.Options{})
	if err != nil {
		log.Fatal(err)
	}
	template := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: "web-"}}
	in := backoff.Input{Key: "demo/web", Replicas: 1000, Revision: "v1", Now: time.Date(2026, 1, 1, 9, 0, 0, 0, time.UTC)}
	for len(in.Pods) < 1000 {
		d, err := throttle.Decide(in)
		if err != nil {
			log.Fatal(err)
		}
		in.State = d.State // A controller saves it here, and stops if that fails.
		if d.Create == 0 {
			in.Now = in.Now.Add(d.RequeueAfter)
			continue
		}
		in.Pods = slices.AppendSeq(in.Pods, d.Pods(template))
		fmt.Println(in.Now.Format(time.TimeOnly), "create", d.Create)
	}
	// Output:
	// 09:00:00 create 10
	// 09:00:05 create 50
	// 09:00:10 create 250
	// 09:00:15 create 690
}

func ExampleDiagnose() {
	pod := &corev1.Pod{
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app"}}},
		Status: corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{{
			Name:  "app",
			State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 137, Reason: "OOMKilled"}},
		}}},
	}
	d := backoff.Diagnose(pod)
	fmt.Println(d.Replace, d.WorkloadAtFault, d.Reason)
	fmt.Println(d.Message)
	// Output:
	// false true CrashLoopBackOff
	// container "app" exited with code 137 (OOMKilled)
}

func ExampleNew() {
	_, err := backoff.New(backoff.Options{Policy: backoff.Exponential{Initial: time.Minute, Max: 10 * time.Second}})
	fmt.Println(err)
	// Output: backoff: Options.Policy: Exponential.Max is 10s, want at least Initial, 1m0s
}

// A full quota is worth trying more often than a rejection, since a refused create leaves nothing behind.
func ExamplePolicyFunc() {
	policy := backoff.PolicyFunc(func(s backoff.Streak) backoff.Pace {
		if s.Reason == "FailedCreate" {
			return backoff.Exponential{Max: 30 * time.Second}.Pace(s)
		}
		return backoff.Exponential{}.Pace(s)
	})
	if _, err := backoff.New(backoff.Options{Policy: policy}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(policy(backoff.Streak{Probes: 9, Reason: "FailedCreate"}).Delay)
	fmt.Println(policy(backoff.Streak{Probes: 9, Reason: "OutOfcpu"}).Delay)
	// Output:
	// 30s
	// 4m30s
}

func ExampleNewBudget() {
	budget, err := backoff.NewBudget(time.Second, 20) // One retry a second, for all parents together.
	if err != nil {
		log.Fatal(err)
	}
	throttle, err := backoff.New(backoff.Options{Budget: budget})
	if err != nil {
		log.Fatal(err)
	}

	now := time.Now()
	failed := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(now.Add(-time.Hour))},
		Status:     corev1.PodStatus{Phase: corev1.PodFailed, Reason: "UnexpectedAdmissionError"},
	}
	retries := 0
	for i := range 1000 {
		d, err := throttle.Decide(backoff.Input{Key: fmt.Sprint(i), Replicas: 1, Pods: []*corev1.Pod{failed}, Now: now})
		if err != nil {
			log.Fatal(err)
		}
		retries += d.Create
	}
	fmt.Println(retries, "of 1000 retry now")
	// Output: 20 of 1000 retry now
}

func ExampleSoonest() {
	fmt.Println(backoff.Soonest(time.Minute, 0, 5*time.Second, -time.Second))
	fmt.Println(backoff.Soonest(0, 0))
	// Output:
	// 5s
	// 0s
}
