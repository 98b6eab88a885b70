package informer_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/evenkeel-k8s/evenkeel/informer"
	"github.com/evenkeel-k8s/evenkeel/test/internal/kube"
)

// recording is a watch's events, encoded as the server would. Replaying one costs next to nothing, so that what is
// measured is the client's work alone.
type recording struct {
	json bool
	data []byte
}

func (r *recording) add(kind watch.EventType, pod *corev1.Pod) {
	pod.APIVersion, pod.Kind = "v1", "Pod"
	if r.json {
		line, _ := json.Marshal(map[string]any{"type": kind, "object": pod})
		r.data = append(append(r.data, line...), '\n')
		return
	}
	raw, _ := runtime.Encode(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), pod)
	frame, _ := (&metav1.WatchEvent{Type: string(kind), Object: runtime.RawExtension{Raw: raw}}).Marshal()
	r.data = append(binary.BigEndian.AppendUint32(r.data, uint32(len(frame))), frame...)
}

// streamedList records n pods as the start of a watch.
func streamedList(f fleet, n int, json bool) *recording {
	r := &recording{json: json}
	for i := range n {
		r.add(watch.Added, f.pod(i))
	}
	r.add(watch.Bookmark, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		ResourceVersion: "19999999",
		Annotations:     map[string]string{metav1.InitialEventsAnnotationKey: "true"},
	}})
	return r
}

// replay returns a config whose watch delivers the recording, and then what is written to more. It opens no socket.
func (r *recording) replay(tb testing.TB) (config *rest.Config, more io.Writer) {
	later, writer := io.Pipe()
	return &rest.Config{Host: "http://replay.invalid", QPS: -1, Transport: kube.RoundTripper(func(request *http.Request) (*http.Response, error) {
		contentType := runtime.ContentTypeProtobuf + ";stream=watch"
		if r.json {
			contentType = runtime.ContentTypeJSON
		}
		if !strings.Contains(request.URL.RawQuery, "sendInitialEvents=true") {
			tb.Errorf("cannot replay %s", request.URL)
			return nil, io.ErrClosedPipe
		}
		return &http.Response{
			StatusCode: http.StatusOK,
			Header:     http.Header{"Content-Type": {contentType}},
			Body: struct {
				io.Reader
				io.Closer
			}{io.MultiReader(bytes.NewReader(r.data), later), later},
		}, nil
	})}, writer
}

// contender starts a pod informer, which has synced when it returns.
type contender struct {
	name  string
	start func(tb testing.TB, config *rest.Config) (_ cache.SharedIndexInformer, stop func())
}

func synced(tb testing.TB, pods cache.SharedIndexInformer, stop func()) (cache.SharedIndexInformer, func()) {
	if !cache.WaitFor(tb.Context(), "", pods.HasSyncedChecker()) {
		tb.Fatal("the informer did not sync")
	}
	return pods, stop
}

func clientGo(name string, transform func() cache.TransformFunc) contender {
	return contender{name, func(tb testing.TB, config *rest.Config) (cache.SharedIndexInformer, func()) {
		pods := informers.NewSharedInformerFactory(kubernetes.NewForConfigOrDie(config), 0).Core().V1().Pods().Informer()
		return runStock(tb, pods, transform)
	}}
}

func clientGoDynamic(name string, transform func() cache.TransformFunc) contender {
	return contender{name, func(tb testing.TB, config *rest.Config) (cache.SharedIndexInformer, func()) {
		factory := dynamicinformer.NewDynamicSharedInformerFactory(dynamic.NewForConfigOrDie(config), 0)
		return runStock(tb, factory.ForResource(podsResource).Informer(), transform)
	}}
}

func runStock(tb testing.TB, pods cache.SharedIndexInformer, transform func() cache.TransformFunc) (cache.SharedIndexInformer, func()) {
	if transform != nil {
		must(tb, pods.SetTransform(transform()))
	}
	return synced(tb, pods, background(tb, func(ctx context.Context) error {
		pods.RunWithContext(ctx)
		return nil
	}))
}

func evenkeel(name string, opts informer.CompactOptions) contender {
	return contender{name, func(tb testing.TB, config *rest.Config) (cache.SharedIndexInformer, func()) {
		factory := newFactory(tb, informer.Options{Default: informer.Everything(), Transform: informer.Compact(opts)})
		return synced(tb, podsOf(tb, factory, config), background(tb, factory.Run))
	}}
}

func evenkeelDynamic(name string, opts informer.CompactOptions) contender {
	return contender{name, func(tb testing.TB, config *rest.Config) (cache.SharedIndexInformer, func()) {
		factory := newFactory(tb, informer.Options{Default: informer.Everything(), Transform: informer.Compact(opts)})
		pods, err := informer.ForDynamic(factory, podsResource, dynamic.NewForConfigOrDie(config))
		must(tb, err)
		return synced(tb, pods, background(tb, factory.Run))
	}}
}

// controllerRuntime uses the factory's informers if ours is set.
func controllerRuntime(name string, ours bool, transform func() cache.TransformFunc) contender {
	return contender{name, func(tb testing.TB, config *rest.Config) (cache.SharedIndexInformer, func()) {
		mapper := meta.NewDefaultRESTMapper(nil)
		mapper.Add(corev1.SchemeGroupVersion.WithKind("Pod"), meta.RESTScopeNamespace)
		opts := ctrlcache.Options{Scheme: scheme.Scheme, Mapper: mapper}
		if transform != nil {
			opts.DefaultTransform = transform()
		}
		if ours {
			opts.NewInformer = newFactory(tb, informer.Options{Default: informer.Everything()}).NewInformerFunc(opts.Scheme, opts.Mapper)
		}
		c, err := ctrlcache.New(config, opts)
		must(tb, err)
		pods, err := c.GetInformer(tb.Context(), &corev1.Pod{})
		must(tb, err)
		return synced(tb, pods.(cache.SharedIndexInformer), background(tb, c.Start))
	}}
}
