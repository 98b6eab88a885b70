package informer_test

import (
	"errors"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/evenkeel-k8s/evenkeel/informer"
	"github.com/evenkeel-k8s/evenkeel/test/internal/apiserver"
	"github.com/evenkeel-k8s/evenkeel/test/internal/kube"
)

func TestForbiddenUntilGranted(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		rule    rbacv1.PolicyRule
		missing string
	}{
		"no access":  {allow("secrets", "list"), "list"},
		"only list":  {allow("pods", "list"), "watch"},
		"only watch": {allow("pods", "watch"), "list"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSandbox(t, apiserver.Config(t))
			s.createPod("p", "a=1")
			config := kube.User(t, s.config, c.rule)
			factory := newFactory(t, informer.Options{Default: s.within(informer.Filter{Labels: selector("a=1")})})
			pods := podsOf(t, factory, config)
			background(t, factory.Run)

			err := factory.WaitForSync(t.Context())
			t.Log(err)
			wantError(t, err, "cannot "+c.missing+" pods in namespace "+s.namespace+` with selector "a=1": forbidden`)
			if failure, _ := errors.AsType[*informer.Error](err); !apierrors.IsForbidden(err) || failure.Verb != c.missing || pods.HasSynced() {
				t.Errorf("got %#v, and HasSynced is %v", failure, pods.HasSynced())
			}

			// A Role in the one namespace is enough.
			user, rbac := config.Impersonate.UserName, s.client.RbacV1()
			_, err = rbac.Roles(s.namespace).Create(t.Context(), &rbacv1.Role{
				ObjectMeta: objectMeta(user, ""),
				Rules:      []rbacv1.PolicyRule{allow("pods", "list", "watch")},
			}, metav1.CreateOptions{})
			must(t, err)
			_, err = rbac.RoleBindings(s.namespace).Create(t.Context(), &rbacv1.RoleBinding{
				ObjectMeta: objectMeta(user, ""),
				RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: user},
				Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user}},
			}, metav1.CreateOptions{})
			must(t, err)
			kube.Eventually(t, "the informer to recover", func() bool { return factory.WaitForSync(t.Context()) == nil })
			must(t, factory.Check(nil))
			_, err = pods.Get(s.namespace, "p")
			must(t, err)
		})
	}
}

func TestSyncErrors(t *testing.T) {
	t.Parallel()
	widgets := schema.GroupVersionResource{Group: "example.test", Version: "v1", Resource: "widgets"}
	config := kube.User(t, apiserver.Config(t), rbacv1.PolicyRule{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"list", "watch"}})
	for _, c := range []struct {
		resource schema.GroupVersionResource
		filter   informer.Filter
		want     string
	}{
		{widgets, informer.Filter{Labels: selector("a=1")}, `cannot list widgets.example.test with selector "a=1": no such kind`},
		{podsResource.GroupVersion().WithResource("nodes"), informer.Filter{Namespaces: []string{"default"}}, "no such kind, or it is not namespaced"},
		{podsResource, informer.Filter{Fields: fields.OneTermEqualSelector("spec.colour", "red")}, `cannot list pods with selector "spec.colour=red": bad selector`},
	} {
		factory := newFactory(t, informer.Options{Default: []informer.Filter{c.filter}})
		_, err := informer.ForDynamic(factory, c.resource, dynamic.NewForConfigOrDie(config))
		must(t, err)
		stop := background(t, factory.Run)
		err = factory.WaitForSync(t.Context())
		t.Log(err)
		wantError(t, err, c.want)
		stop()
	}
}
