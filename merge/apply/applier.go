package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/clock"

	"github.com/evenkeel-k8s/evenkeel/internal/typednil"
	"github.com/evenkeel-k8s/evenkeel/merge"
)

// Object is a Kubernetes object, typed or unstructured. controller-runtime's client.Object has the same methods.
type Object interface {
	metav1.Object
	runtime.Object
}

// Options configures an [Applier]. The zero value serves for built-in and unstructured objects.
type Options struct {
	// Scheme gives the kind of a Go type whose TypeMeta is empty. The default is Merge.Scheme, else the scheme of a
	// controller-runtime client, else client-go's.
	Scheme runtime.ObjectTyper
	// Merge holds rules, schemas, and the records of other tools to take over from.
	Merge merge.Options

	// Policy is for the kinds that Kinds lacks.
	Policy Policy
	Kinds  map[schema.GroupKind]Policy
	// Override, if set, is given each desired object with its kind's policy, and returns the policy to use. So is each
	// child that is about to be deleted. It may be called concurrently, and must not change the object.
	Override func(object Object, byKind Policy) Policy

	// FieldManager is our name in managedFields. The default is the annotation.
	FieldManager string
	// Concurrency is how many requests one Sync has in flight at most. The default is 8.
	Concurrency int
	// Clock times backoff and the age of schemas. The default is the real one.
	Clock clock.PassiveClock
}

// Applier writes objects for one controller. It is safe for concurrent use. Keep it for as long as the controller runs,
// since it holds the schemas, and remembers which writes are being undone.
type Applier struct {
	client     Client
	annotation string
	opts       Options // with the defaults filled in
	dryRun     bool

	mergers *mergers
	memory  *memory
}

// New returns an Applier that keeps its record in this annotation, which no other controller may use.
// It makes no request.
func New(c Client, annotation string, opts Options) (*Applier, error) {
	if c == nil {
		return nil, errors.New("apply: the client is nil")
	}
	if opts.Concurrency < 0 {
		return nil, fmt.Errorf("apply: Concurrency is %d", opts.Concurrency)
	}
	if err := opts.Policy.check(); err != nil {
		return nil, fmt.Errorf("apply: Policy: %w", err)
	}
	for k, policy := range opts.Kinds {
		if err := policy.check(); err != nil {
			return nil, fmt.Errorf("apply: the policy for %s: %w", k, err)
		}
	}
	fallback := scheme.Scheme
	if schemer, ok := c.(interface{ Scheme() *runtime.Scheme }); ok {
		fallback = cmp.Or(schemer.Scheme(), fallback)
	}
	opts.Scheme = cmp.Or[runtime.ObjectTyper](opts.Scheme, opts.Merge.Scheme, fallback)
	opts.Merge.Scheme = opts.Scheme
	opts.Kinds = maps.Clone(opts.Kinds)
	opts.FieldManager = cmp.Or(opts.FieldManager, annotation[max(0, len(annotation)-128):]) // the server's limit
	opts.Concurrency = cmp.Or(opts.Concurrency, 8)
	opts.Clock = cmp.Or[clock.PassiveClock](opts.Clock, clock.RealClock{})

	mergers, err := newMergers(c, annotation, opts)
	if err != nil {
		return nil, fmt.Errorf("apply: %w", err)
	}
	notes := &memory{clock: opts.Clock, seed: maphash.MakeSeed()}
	return &Applier{client: c, annotation: annotation, opts: opts, mergers: mergers, memory: notes}, nil
}

// DryRun returns an Applier that reports what a would do, and changes nothing. The server still checks each write, so
// it needs the same permissions.
func (a *Applier) DryRun() *Applier {
	dry := *a
	dry.dryRun = true
	return &dry
}

// UseCRD takes the schemas of a kind from its CustomResourceDefinition, typed or unstructured, and no longer from the
// cluster. Call it again when the definition changes.
func (a *Applier) UseCRD(crd runtime.Object) error {
	s, err := merge.SchemaFromCRD(crd)
	if err != nil {
		return fmt.Errorf("apply: %w", err)
	}
	a.mergers.give(s)
	return nil
}

// Apply creates desired, patches the object that exists, or leaves it alone. Observed is that object as the caller's
// cache has it, or nil. No argument is changed.
//
// The object becomes parent's child, in parent's namespace unless it names one. With a nil parent, Apply sets no
// controller reference, and changes any object that has none.
//
// The result is valid also when there is an error, which is its Err.
func (a *Applier) Apply(ctx context.Context, parent, observed, desired Object) (Result, error) {
	var cached []Object
	if !typednil.Is(observed) {
		cached = []Object{observed}
	}
	p, err := a.newPass(parent, cached, []Object{desired})
	if err != nil {
		return Result{Action: Failed, Err: err}, err
	}
	c := p.desire(desired)
	if c.Err == nil && cached != nil {
		c.observeNamed(observed)
	}
	c.run(ctx, c.converge)
	return c.Result, c.Err
}

// Sync applies each desired object as a child of parent, and then deletes the observed children that are not desired.
// Observed comes from the caller's cache, and may hold objects that are not parent's. No argument is changed.
//
// Kinds are written in the order in which they first appear in desired, and the objects of one kind concurrently.
// One child's failure stops no other write, but all deletes. The error joins the Err of each result.
func (a *Applier) Sync(ctx context.Context, parent Object, observed, desired []Object) (Report, error) {
	if typednil.Is(parent) {
		return Report{}, errors.New("apply: the parent is nil")
	}
	p, err := a.newPass(parent, observed, desired)
	if err != nil {
		return Report{}, err
	}
	return p.sync(ctx)
}
