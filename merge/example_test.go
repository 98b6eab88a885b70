package merge_test

import (
	"context"
	"fmt"
	"log"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-k8s/evenkeel/merge"
)

func web(image string) *appsv1.Deployment {
	d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "web"}}
	d.Spec.Template.Spec.Containers = []corev1.Container{{Name: "app", Image: image}}
	return d
}

func manifest(text string) *unstructured.Unstructured {
	var u unstructured.Unstructured
	if err := yaml.Unmarshal([]byte(text), &u); err != nil {
		log.Fatal(err)
	}
	return &u
}

// A controller creates its Deployment, leaves it alone, and then changes its image.
func ExamplePlan() {
	ctx, deployments := context.Background(), fake.NewSimpleClientset().AppsV1().Deployments("shop")
	m, err := merge.New("example.com/applied", merge.Options{})
	if err != nil {
		log.Fatal(err)
	}
	reconcile := func(desired *appsv1.Deployment) error {
		observed, err := deployments.Get(ctx, desired.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			observed = nil
		} else if err != nil {
			return err
		}
		result, err := merge.Plan(m, observed, desired)
		if err != nil || !result.Changed() {
			return err
		}
		if observed == nil {
			_, err = deployments.Create(ctx, result.Object(), metav1.CreateOptions{})
			return err
		}
		fmt.Print(result.Diff())
		_, err = deployments.Patch(ctx, desired.Name, types.JSONPatchType, result.Patch(), metav1.PatchOptions{})
		return err
	}
	for _, image := range []string{"web:1", "web:1", "web:2", "web:2"} {
		if err := reconcile(web(image)); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// ~ spec.template.spec.containers[name=app].image: "web:1" -> "web:2"
}

// We drop one of two ports with the same number. The other keeps the node port that the server gave it.
func ExampleMerge() {
	service := func(ports string) map[string]any {
		return manifest(`{apiVersion: v1, kind: Service, spec: {type: NodePort, ports: ` + ports + `}}`).Object
	}
	lastApplied := service(`[{name: tcp, port: 53}, {name: udp, port: 53, protocol: UDP}]`)
	observed := service(`[{name: tcp, port: 53, protocol: TCP, nodePort: 30001}, {name: udp, port: 53, protocol: UDP, nodePort: 30002}]`)
	desired := service(`[{name: udp, port: 53, protocol: UDP}]`)

	merged, err := merge.Merge(observed, lastApplied, desired)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(merged["spec"])
	// Output:
	// map[ports:[map[name:udp nodePort:30002 port:53 protocol:UDP]] type:NodePort]
}

// A controller takes over from kubectl, and drops a key in the same release.
func ExampleNew() {
	m, err := merge.New("example.com/applied", merge.Options{
		AdoptAnnotations: []string{merge.KubectlAnnotation, merge.MetacontrollerAnnotation},
		AdoptManagers:    []string{"my-operator"},
	})
	if err != nil {
		log.Fatal(err)
	}
	observed := &corev1.ConfigMap{Data: map[string]string{"kept": "1", "dropped": "2", "theirs": "3"}}
	observed.Annotations = map[string]string{merge.KubectlAnnotation: `{"data": {"kept": "1", "dropped": "2"}}`}
	result, err := merge.Plan(m, observed, &corev1.ConfigMap{Data: map[string]string{"kept": "1"}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Record(), result.Changes())
	// Output:
	// Adopted [- data.dropped: "2"]
}

// Rules teach a Merger about a custom kind.
func ExampleRule() {
	database := schema.GroupKind{Group: "example.com", Kind: "Database"}
	m, err := merge.New("example.com/applied", merge.Options{Rules: []merge.Rule{
		{Kind: database, Path: "spec.backup", OneOf: []string{"s3", "volume"}},
		{Kind: database, Path: "spec.users", Keys: []string{"login"}, Unordered: true},
		{Kind: database, Path: "spec.size", Quantity: true},
	}})
	if err != nil {
		log.Fatal(err)
	}
	const head = `apiVersion: example.com/v1, kind: Database`
	observed := manifest(`{` + head + `, spec: {size: 1Gi, backup: {volume: b}, users: [{login: b}, {login: a}]}}`)
	desired := manifest(`{` + head + `, spec: {size: 1024Mi, backup: {s3: b}, users: [{login: a}, {login: b, admin: true}]}}`)
	result, err := merge.Plan(m, observed, desired)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(result.Diff())
	// Output:
	// + spec.backup.s3: "b"
	// - spec.backup.volume: "b"
	// + spec.users[login=b].admin: true
}

// A password that is generated on every pass is written only once.
func ExampleMerger_With() {
	m, err := merge.New("example.com/applied", merge.Options{})
	if err != nil {
		log.Fatal(err)
	}
	once, err := m.With(merge.Rule{Path: "data.password", CreateOnly: true})
	if err != nil {
		log.Fatal(err)
	}
	observed := &corev1.Secret{Data: map[string][]byte{"user": []byte("old"), "password": []byte("first")}}
	result, err := merge.Plan(once, observed, &corev1.Secret{StringData: map[string]string{"user": "new", "password": "second"}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Changes(), string(result.Object().Data["password"]))
	// Output:
	// [~ data.user: (hidden) -> (hidden)] first
}

// A webhook sends our image through a mirror. Writing it again would change nothing.
func ExampleLearn() {
	m, err := merge.New("example.com/applied", merge.Options{})
	if err != nil {
		log.Fatal(err)
	}
	desired := web("web:1")
	sent, err := merge.Plan(m, nil, desired)
	if err != nil {
		log.Fatal(err)
	}
	reply := sent.Object()
	reply.Spec.Template.Spec.Containers[0].Image = "mirror/web:1"

	learned, err := merge.Learn(m, reply, desired) // if it has Changed, write its Patch
	if err != nil {
		log.Fatal(err)
	}
	next, err := merge.Plan(m, learned.Object(), desired)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(learned.RecordOnly(), next.Changed(), next.Rewritten())
	// Output:
	// true false [~ spec.template.spec.containers[name=app].image: "mirror/web:1" -> "web:1"]
}

func ExampleMerger_Redact() {
	m, err := merge.New("example.com/applied", merge.Options{})
	if err != nil {
		log.Fatal(err)
	}
	sent := &corev1.Secret{StringData: map[string]string{"password": "tulip"}}
	fmt.Println(m.Redact(`webhook denied the request: "tulip" is too short`, sent))
	// Output:
	// webhook denied the request: "(hidden)" is too short
}

// A cache of metadata is enough to tell which objects a controller has applied.
func ExampleMerger_HasRecord() {
	m, err := merge.New("example.com/applied", merge.Options{})
	if err != nil {
		log.Fatal(err)
	}
	result, err := merge.Plan(m, nil, web("web:1"))
	if err != nil {
		log.Fatal(err)
	}
	original := &metav1.PartialObjectMetadata{ObjectMeta: result.Object().ObjectMeta}
	original.APIVersion, original.Kind = "apps/v1", "Deployment"
	clone := original.DeepCopy()
	clone.Name = "web-canary"
	fmt.Println(m.HasRecord(original), m.HasRecord(clone))
	// Output: true false
}
