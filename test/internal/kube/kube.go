// Package kube has what tests need on any real cluster: namespaces, users, request counts and waiting.
package kube

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// Namespace makes a namespace that is deleted when the test ends, and returns its name.
func Namespace(tb testing.TB, config *rest.Config) string {
	tb.Helper()
	namespaces := kubernetes.NewForConfigOrDie(config).CoreV1().Namespaces()
	ns, err := namespaces.Create(tb.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}, metav1.CreateOptions{})
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := namespaces.Delete(context.Background(), ns.Name, metav1.DeleteOptions{}); err != nil {
			tb.Logf("deleting namespace %s: %v", ns.Name, err)
		}
	})
	return ns.Name
}

// User returns access as a new user who has just these rules, in every namespace. The user, its ClusterRole and its
// ClusterRoleBinding share the name in the result's Impersonate.UserName.
func User(tb testing.TB, admin *rest.Config, rules ...rbacv1.PolicyRule) *rest.Config {
	tb.Helper()
	ctx, rbac := tb.Context(), kubernetes.NewForConfigOrDie(admin).RbacV1()
	// The authorizer learns of roles through a cache. This rule shows when it has.
	probe := rbacv1.PolicyRule{Verbs: []string{"get"}, NonResourceURLs: []string{"/evenkeel-probe"}}
	role, err := rbac.ClusterRoles().Create(ctx, &rbacv1.ClusterRole{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"},
		Rules:      append(slices.Clone(rules), probe),
	}, metav1.CreateOptions{})
	if err != nil {
		tb.Fatal(err)
	}
	_, err = rbac.ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: role.Name},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role.Name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: role.Name}},
	}, metav1.CreateOptions{})
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		_ = rbac.ClusterRoleBindings().Delete(context.Background(), role.Name, metav1.DeleteOptions{})
		_ = rbac.ClusterRoles().Delete(context.Background(), role.Name, metav1.DeleteOptions{})
	})

	config := rest.CopyConfig(admin)
	config.Impersonate.UserName = role.Name
	reviews := kubernetes.NewForConfigOrDie(config).AuthorizationV1().SelfSubjectAccessReviews()
	Eventually(tb, "the user's role to take effect", func() bool {
		review, err := reviews.Create(ctx, &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
			NonResourceAttributes: &authorizationv1.NonResourceAttributes{Verb: "get", Path: probe.NonResourceURLs[0]},
		}}, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed
	})
	return config
}

// Eventually fails the test unless done reports true within two minutes.
func Eventually(tb testing.TB, what string, done func() bool) {
	tb.Helper()
	err := wait.PollUntilContextTimeout(tb.Context(), 25*time.Millisecond, 2*time.Minute, true,
		func(context.Context) (bool, error) { return done(), nil })
	if err != nil {
		tb.Fatalf("waiting for %s: %v", what, err)
	}
}

// RoundTripper adapts a function to [http.RoundTripper].
type RoundTripper func(*http.Request) (*http.Response, error)

// RoundTrip calls f.
func (f RoundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// Requests is a log of requests, each as "METHOD /path?query". It is safe for concurrent use.
type Requests struct {
	mu  sync.Mutex
	log []string
}

// Record returns a copy of config whose requests are logged.
func Record(config *rest.Config) (*rest.Config, *Requests) {
	config, requests := rest.CopyConfig(config), &Requests{}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return RoundTripper(func(r *http.Request) (*http.Response, error) {
			requests.mu.Lock()
			requests.log = append(requests.log, r.Method+" "+r.URL.RequestURI())
			requests.mu.Unlock()
			return next.RoundTrip(r)
		})
	})
	return config, requests
}

// Take returns the requests made since the last call.
func (r *Requests) Take() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	log := r.log
	r.log = nil
	return log
}
