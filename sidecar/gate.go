package sidecar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/validate/content"
)

const gateVolume = "evenkeel-gate"

// Gate holds main back until the sidecars are ready. It is a file that the Downward API fills from an annotation:
// main waits until the file is not empty, and the controller sets the annotation.
//
// Before creating the pod, call [Gate.Hold]; or, if main waits by itself as with [Gate.Wait], [Gate.Mount]. Then send
// what [Gate.Patch] returns on each reconcile. A gate opens once: a main container that is restarted does not wait again.
//
// The zero Gate is ready to use. Set the fields to take over pods that were made with another gate.
type Gate struct {
	// Annotation opens the gate. The default is "evenkeel-k8s.github.io/sidecars-ready".
	Annotation string
	// Value is what the annotation is set to. The default is "true".
	Value string
	// Path is the file in the main containers. The volume hides the rest of its folder.
	// The default is "/evenkeel/gate/ready".
	Path string
}

func (g Gate) withDefaults() Gate {
	return Gate{
		Annotation: cmp.Or(g.Annotation, "evenkeel-k8s.github.io/sidecars-ready"),
		Value:      cmp.Or(g.Value, "true"),
		Path:       cmp.Or(g.Path, "/evenkeel/gate/ready"),
	}
}

// Mount adds the gate's volume to a pod that is yet to be created, and mounts it in the main containers. It closes the
// gate if the pod came with it open. Repeating it changes nothing, and after an error the pod is as it was.
func (g Gate) Mount(pod *corev1.Pod, main Main) error { return g.withDefaults().add(pod, main, false) }

// Hold is [Gate.Mount], and also makes each main container wait, by running its command through a few lines of /bin/sh.
// So each needs a shell in its image, and a command, since the pod does not tell what the image's entrypoint is. Some
// shells drop variables with names such as discovery.type: Hold refuses those in env, and cannot see those in envFrom.
// It also refuses a postStart hook, which would run ahead of the command and could keep the sidecars from starting.
//
// A container with no startup probe gets one that passes when the gate opens. That keeps its liveness probe from
// killing it while it waits, and tells [Gate.Patch] that it has started. A startup probe of its own must allow for the
// wait.
func (g Gate) Hold(pod *corev1.Pod, main Main) error { return g.withDefaults().add(pod, main, true) }

func (g Gate) add(pod *corev1.Pod, main Main, hold bool) error {
	if problems := content.IsLabelKey(strings.ToLower(g.Annotation)); len(problems) > 0 {
		return fmt.Errorf("sidecar: gate annotation %q: %s", g.Annotation, strings.Join(problems, "; "))
	}
	dir, file := path.Dir(g.Path), path.Base(g.Path)
	if !path.IsAbs(g.Path) || path.Clean(g.Path) != g.Path || dir == "/" || strings.HasPrefix(file, "..") {
		return fmt.Errorf("sidecar: gate path %q: want a clean, absolute path to a file in a folder of its own", g.Path)
	}
	// Work on a copy: the pod may share slices with a cached template, and an error must leave it as it was.
	gated := pod.DeepCopy()
	view := Classify(gated, main)
	if err := view.Err(); err != nil {
		return err
	}
	if err := g.addVolume(&gated.Spec, file); err != nil {
		return fmt.Errorf("sidecar: %w", err)
	}
	for c := range view.Containers() {
		if c.Role != RoleMain {
			continue
		}
		err := addMount(c.Spec, dir)
		if err == nil && hold {
			err = g.addWait(c.Spec)
		}
		if err != nil {
			return fmt.Errorf("sidecar: container %q: %w", c.Name, err)
		}
	}
	delete(gated.Annotations, g.Annotation)
	delete(gated.Annotations, nudgeAnnotation)
	*pod = *gated
	return nil
}

func (g Gate) addVolume(spec *corev1.PodSpec, file string) error {
	volume := corev1.Volume{Name: gateVolume, VolumeSource: corev1.VolumeSource{DownwardAPI: &corev1.DownwardAPIVolumeSource{
		Items: []corev1.DownwardAPIVolumeFile{{
			Path:     file,
			FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['" + g.Annotation + "']"},
		}},
	}}}
	i := slices.IndexFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Name == gateVolume })
	if i < 0 {
		spec.Volumes = append(spec.Volumes, volume)
	} else if !equality.Semantic.DeepDerivative(volume, spec.Volumes[i]) {
		return fmt.Errorf("spec.volumes[%d] is named %s, and is not this gate's", i, gateVolume)
	}
	return nil
}

func addMount(c *corev1.Container, dir string) error {
	i := slices.IndexFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return path.Clean(m.MountPath) == dir })
	if i < 0 {
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: gateVolume, MountPath: dir, ReadOnly: true})
	} else if name := c.VolumeMounts[i].Name; name != gateVolume {
		return fmt.Errorf("volume %q is already mounted at %s", name, dir)
	}
	return nil
}

// waitScript waits for the file $0 and then becomes the command in its arguments, if any. Without the trap, a shell
// that is the container's first process would ignore SIGTERM. Not every sleep takes a fraction.
const waitScript = `trap 'exit 143' TERM; until [ -s "$0" ]; do sleep 0.1 2>/dev/null || sleep 1; done; exec "$@"`

func (g Gate) addWait(c *corev1.Container) error {
	if len(c.Command) == 0 {
		return errors.New("it has no command to hold back: set one, or use Gate.Mount and wait in the program")
	}
	for _, env := range c.Env {
		if len(content.IsCIdentifier(env.Name)) > 0 {
			return fmt.Errorf("a shell may drop its variable %q: use Gate.Mount and wait in the program", env.Name)
		}
	}
	if c.Lifecycle != nil && c.Lifecycle.PostStart != nil {
		// The kubelet starts no later container, and reports no status, until the hook returns.
		return errors.New("its postStart hook would run before its command: use Gate.Mount and wait in the program")
	}
	// The kubelet expands $(NAME) in commands, unless the $ is doubled.
	wait := []string{"/bin/sh", "-c", waitScript, strings.ReplaceAll(g.Path, "$", "$$")}
	if len(c.Command) < len(wait) || !slices.Equal(c.Command[:len(wait)], wait) {
		c.Command = slices.Concat(wait, c.Command)
	}
	if c.StartupProbe == nil {
		// The probe waits too, since each failure would be a warning event.
		c.StartupProbe = &corev1.Probe{
			ProbeHandler:  corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: wait}},
			PeriodSeconds: 1, TimeoutSeconds: 60, FailureThreshold: math.MaxInt32,
		}
	}
	return nil
}

// Wait blocks until the gate is open. It is for a main program written in Go, and runs in its container. It returns an
// error if ctx ends first, or if the gate is not mounted.
func (g Gate) Wait(ctx context.Context) error {
	file := g.withDefaults().Path
	for {
		info, err := os.Stat(file)
		if errors.Is(err, fs.ErrNotExist) {
			// The kubelet updates the file by swapping folders under it, so only a missing link is conclusive.
			_, err = os.Lstat(file)
		} else if err == nil && info.Size() > 0 {
			return nil
		}
		if err != nil {
			return fmt.Errorf("sidecar: the gate is not mounted: %w", err)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("sidecar: waiting for %s: %w", file, context.Cause(ctx))
		case <-time.After(100 * time.Millisecond):
		}
	}
}
