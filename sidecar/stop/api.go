package stop

import (
	"context"
	"errors"
	"net/http"
	"net/url"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/evenkeel-k8s/evenkeel/internal/metapatch"
)

// errGone means that the pod was deleted, and perhaps replaced by a namesake.
var errGone = errors.New("the pod is gone")

// api is the few calls on pods that stopping needs. A clientset would link in every API group.
type api struct {
	client *rest.RESTClient
	// upgrades speaks HTTP/1.1, since HTTP/2 cannot switch protocols.
	upgrades http.RoundTripper
}

func newAPI(config *rest.Config) (*api, error) {
	scheme := runtime.NewScheme()
	if err := corev1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion = "/api", &corev1.SchemeGroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeProtobuf+","+runtime.ContentTypeJSON
	if config.UserAgent == "" {
		config.UserAgent = rest.DefaultKubernetesUserAgent()
	}
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, err
	}
	config.NextProtos = []string{"http/1.1"}
	upgrades, err := rest.TransportFor(config)
	return &api{client: client, upgrades: upgrades}, err
}

func about(request *rest.Request, pod *corev1.Pod) *rest.Request {
	return request.Namespace(pod.Namespace).Resource("pods").Name(pod.Name)
}

// do returns the server's copy of pod, or errGone.
func do(ctx context.Context, request *rest.Request, pod *corev1.Pod) (*corev1.Pod, error) {
	live := &corev1.Pod{}
	err := about(request, pod).Do(ctx).Into(live)
	if apierrors.IsNotFound(err) || err == nil && live.UID != pod.UID {
		return nil, errGone
	}
	return live, err
}

func (a *api) get(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error) {
	return do(ctx, a.client.Get(), pod)
}

func (a *api) patch(ctx context.Context, pod *corev1.Pod, kind types.PatchType, patch []byte) (*corev1.Pod, error) {
	return do(ctx, a.client.Patch(kind).Body(patch), pod)
}

// annotate fails with a Conflict if the pod has changed.
func (a *api) annotate(ctx context.Context, pod *corev1.Pod, key, value string) (*corev1.Pod, error) {
	patch := metapatch.Patch{UID: pod.UID, ResourceVersion: pod.ResourceVersion, Annotations: map[string]*string{key: &value}}
	return a.patch(ctx, pod, types.MergePatchType, patch.Bytes())
}

func (a *api) url(pod *corev1.Pod, subresource string, query url.Values) *url.URL {
	u := about(a.client.Post(), pod).SubResource(subresource).URL()
	u.RawQuery = query.Encode()
	return u
}
