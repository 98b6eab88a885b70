package informer_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/evenkeel-k8s/evenkeel/internal/corpus"
)

// corpusPods returns a pod for each workload in other projects' manifests, with the status that a kubelet would give it.
func corpusPods(tb testing.TB) []*corev1.Pod {
	var pods []*corev1.Pod
	for _, folder := range corpus.Folders(tb) {
		files, err := filepath.Glob(filepath.Join(folder, "*.yaml"))
		must(tb, err)
		for _, file := range files {
			text, err := os.ReadFile(file)
			must(tb, err)
			for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(text)); ; {
				var workload appsv1.Deployment // Other kinds may fail to decode into it.
				err := decoder.Decode(&workload)
				if errors.Is(err, io.EOF) {
					break
				}
				if workload.Kind == "Deployment" {
					must(tb, err)
					pods = append(pods, podOf(tb, workload.Spec.Template))
				}
			}
		}
	}
	return pods
}

func podOf(tb testing.TB, template corev1.PodTemplateSpec) *corev1.Pod {
	pod := writtenPod(tb, "worker")
	pod.Labels = labels.Merge(template.Labels, labels.Set{"pod-template-hash": markHash})
	pod.Annotations = template.Annotations
	template.Spec.NodeName, template.Spec.ServiceAccountName, template.Spec.PriorityClassName = pod.Spec.NodeName, markWorkload, ""
	pod.Spec = template.Spec

	model := pod.Status.ContainerStatuses[0]
	statuses := func(containers []corev1.Container, state corev1.ContainerState) (statuses []corev1.ContainerStatus) {
		for _, c := range containers {
			status := *model.DeepCopy()
			status.Name, status.Image, status.ImageID = c.Name, c.Image, c.Image+"@sha256:"+strings.Repeat("d", 64)
			status.State, status.Resources, status.AllocatedResources = state, &c.Resources, c.Resources.Requests
			for _, mount := range c.VolumeMounts {
				status.VolumeMounts = append(status.VolumeMounts, corev1.VolumeMountStatus{Name: mount.Name, MountPath: mount.MountPath})
			}
			statuses = append(statuses, status)
		}
		return statuses
	}
	pod.Status.ContainerStatuses = statuses(pod.Spec.Containers, model.State)
	pod.Status.InitContainerStatuses = statuses(pod.Spec.InitContainers, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "Completed"}})
	return pod
}
