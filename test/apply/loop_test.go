package apply_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/evenkeel-k8s/evenkeel/merge/apply"
)

// mirror moves images to a mirror, and caps CPU.
func mirror(w *world) {
	mutate(w, "deployments", func(d *appsv1.Deployment) error {
		c := &d.Spec.Template.Spec.Containers[0]
		c.Image = "mirror/" + strings.TrimPrefix(c.Image, "mirror/")
		if c.Resources.Limits.Cpu().MilliValue() > 1000 {
			c.Resources.Limits[corev1.ResourceCPU] = resource.MustParse("1")
		}
		return nil
	})
}

// shout puts passwords in capitals.
func shout(w *world) {
	mutate(w, "secrets", func(s *corev1.Secret) error {
		s.Data["password"] = []byte(strings.ToUpper(string(s.Data["password"])))
		return nil
	})
}

func rewritten(report apply.Report) (paths []string) {
	for _, change := range report.Results[0].Rewritten {
		paths = append(paths, strings.TrimPrefix(change.Path, "spec.template.spec.containers[name=app]."))
	}
	slices.Sort(paths)
	return paths
}

func TestWebhookThatRewrites(t *testing.T) {
	w := newWorld(t, apply.Options{})
	mirror(w)
	web := deployment("web", "web:1")
	container := &web.Spec.Template.Spec.Containers[0]
	container.Resources.Limits = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("4")}
	created := w.sync("web Created Missing", web)
	w.wantRequests("POST PATCH")
	w.restart()
	for _, report := range []apply.Report{created, w.sync("web Unchanged Rewritten", web)} {
		if got := rewritten(report); !slices.Equal(got, []string{"image", "resources.limits.cpu"}) {
			t.Errorf("got rewrites %q", got)
		}
	}
	w.wantQuiet(web)

	container.Image = "web:2"
	w.sync("web Updated Differs", web)
	w.wantRequests("PATCH PATCH")
	w.wantField(web, image, "mirror/web:2")
	w.wantQuiet(web)

	w.edit(web, "someone", `{spec: {template: {spec: {containers: [{name: app, image: other}]}}}}`)
	w.sync("web Updated Differs", web)
	w.wantRequests("PATCH")
	w.wantField(web, image, "mirror/web:2")
	w.wantQuiet(web)

	// The webhook undoes all of this, so there is nothing to restart for.
	container.Resources.Limits[corev1.ResourceCPU] = resource.MustParse("8")
	w.sync("web Recorded Rewritten", web)
	w.wantQuiet(web)
}

func TestWebhookThatRewritesUnderRecreate(t *testing.T) {
	w := newWorld(t, apply.Options{Policy: apply.Policy{Strategy: apply.Recreate}})
	mirror(w)
	w.sync("web Created Missing", deployment("web", "web:1"))
	w.wantQuiet(deployment("web", "web:1"))
	w.sync("web Recreated Differs", deployment("web", "web:2"))
	w.wantQuiet(deployment("web", "web:2"))
}

// passes runs passes for an hour, more often than they ask for, and interferes after each write. It returns the number
// of writes, and the last result that was held back.
func (w *world) passes(interfere func(), desired apply.Object) (writes int, last apply.Result) {
	w.Helper()
	var cache objects
	for start := w.clock.Now(); w.clock.Since(start) < time.Hour; {
		if cache == nil {
			interfere()
			cache = w.cache()
		}
		report, err := w.syncFrom(cache, desired)
		w.check(err)
		for _, request := range w.requests.Take() {
			if !strings.HasPrefix(request, "GET") {
				writes, cache = writes+1, nil
			}
		}
		if report.Results[0].Action == apply.Skipped {
			last = report.Results[0]
		}
		w.clock.Step(max(time.Second, report.RequeueAfter/2))
	}
	return writes, last
}

func TestRivalWriter(t *testing.T) {
	count := 0
	for name, c := range map[string]struct {
		patch func() string
		path  string
	}{
		"reverts": {func() string { return `image: theirs` }, "image; undone by rival"},
		"invents": {func() string { count++; return fmt.Sprint(`image: theirs`, count) }, "image; undone by rival"},
		"removes": {func() string { return `env: [{name: LEVEL, $patch: delete}]` }, "env[name=LEVEL]"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, apply.Options{})
			web := deployment("web", "web:1")
			w.sync("web Created Missing", web)
			interfere := func() { w.edit(web, "rival", `{spec: {template: {spec: {containers: [{name: app, `+c.patch()+`}]}}}}`) }
			w.edit(web, "bystander", `{spec: {template: {spec: {containers: [{name: app, workingDir: /w}]}}}}`)
			writes, last := w.passes(interfere, web)
			want := "Skipped Deployment.apps " + w.namespace + "/web (Contested): spec.template.spec.containers[name=app]." + c.path
			if writes < 10 || writes > 25 || last.String() != want || last.RequeueAfter <= 0 || last.RequeueAfter > 5*time.Minute {
				t.Errorf("%d writes in an hour, then %v after %v", writes, last, last.RequeueAfter)
			}

			// Neither a change to desired nor other drift waits.
			web.Labels = map[string]string{"new": "1"}
			w.sync("web Updated Differs", web)
			w.edit(web, "someone", `{spec: {template: {spec: {containers: [{name: app, env: [{name: MODE, value: slow}]}]}}}}`)
			w.sync("web Updated Differs", web)

			// Once the rival is gone, the field is ours again.
			interfere()
			w.sync("web Skipped Contested, old Created Missing", web, configMap("old", "1"))
			w.clock.Step(w.sync("web Skipped Contested, old Skipped WritesPending", web).RequeueAfter)
			w.sync("web Updated Contested, old Deleted NotDesired", web)
			w.wantQuiet(web)
		})
	}
}

func TestChangesToDesiredAreNoFight(t *testing.T) {
	w := newWorld(t, apply.Options{})
	must(w.try(configMap("c", "a"), secret("s", "a")))
	for i := range 12 {
		value := []string{"b", "a"}[i%2]
		w.sync("c Updated Differs, s Updated Differs", configMap("c", value), secret("s", value))
	}
}

func TestWebhookThatCannotBeLearned(t *testing.T) {
	var count atomic.Int32
	for name, c := range map[string]struct {
		hook          func(w *world)
		desired, next apply.Object
		most          int
	}{
		"it rewrites a Secret": {shout, secret("x", "hunter2"), secret("x", "hunter3"), 25},
		"it gives a new value each time": {func(w *world) {
			mutate(w, "configmaps", func(c *corev1.ConfigMap) error { c.Data["key"] = fmt.Sprint(count.Add(1)); return nil })
		}, configMap("x", "a"), configMap("x", "b"), 50},
		"it strips our record": {func(w *world) {
			mutate(w, "configmaps", func(c *corev1.ConfigMap) error { c.Annotations = nil; return nil })
		}, configMap("x", "a"), configMap("x", "b"), 25},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, apply.Options{})
			c.hook(w)
			if w.sync("x Created Missing", c.desired).RequeueAfter == 0 {
				t.Error("no time to look again")
			}
			w.sync("x Skipped Rewritten", c.desired)
			if writes, last := w.passes(func() {}, c.desired); writes > c.most || last.Reason != apply.ReasonRewritten {
				t.Errorf("%d writes in an hour, then %v", writes, last)
			}
			w.sync("x Updated Differs", c.next)
		})
	}
}

func TestRivalThatRewritesASecret(t *testing.T) {
	w := newWorld(t, apply.Options{})
	s := secret("s", "ours")
	w.sync("s Created Missing", s)
	writes, last := w.passes(func() { w.edit(s, "rotator", `{stringData: {password: theirs}}`) }, s)
	if writes > 25 || !strings.HasSuffix(last.String(), "(Contested): data.password; undone by rotator") {
		t.Errorf("%d writes in an hour, then %v", writes, last)
	}
}

func TestWriteWithAnyEffectIsAnUpdate(t *testing.T) {
	w := newWorld(t, apply.Options{})
	mutate(w, "configmaps", func(c *corev1.ConfigMap) error {
		if value, ok := c.Data["key"]; ok {
			c.Data = map[string]string{"renamed": value}
		}
		return nil
	})
	w.sync("c Created Missing", configMap("c", "1"))
	w.sync("c Updated Differs", configMap("c", "2"))
	w.wantQuiet(configMap("c", "2"))
}

func TestDroppingADefaultIsNoUpdate(t *testing.T) {
	w := newWorld(t, apply.Options{})
	web := deployment("web", "web:1")
	web.Spec.RevisionHistoryLimit = new(int32(10))
	w.sync("web Created Missing", web)
	w.sync("web Recorded RecordOutdated", deployment("web", "web:1"))
}
