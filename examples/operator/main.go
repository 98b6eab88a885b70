// Command operator runs the WorkerPool controllers against the current kubeconfig.
package main

//go:generate go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0 object crd:maxDescLen=0,generateEmbeddedObjectMeta=true rbac:roleName=workerpool-operator paths=./... output:crd:dir=config/crd/bases

import (
	"flag"
	"os"

	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/evenkeel-k8s/evenkeel/examples/operator/internal/controller"
)

func main() {
	var options ctrl.Options
	flag.StringVar(&options.Metrics.BindAddress, "metrics-bind-address", "0", "where to serve /metrics, or 0 for nowhere")
	flag.StringVar(&options.HealthProbeBindAddress, "health-probe-bind-address", "0", "where to serve /readyz")
	flag.StringVar(&options.PprofBindAddress, "pprof-bind-address", "0", "where to serve /debug/pprof")
	klog.InitFlags(nil)
	flag.Parse()
	ctrl.SetLogger(klog.Background())

	ctx := ctrl.SetupSignalHandler()
	mgr, err := controller.NewManager(ctx, ctrl.GetConfigOrDie(), options)
	if err == nil {
		err = mgr.Start(ctx)
	}
	if err != nil {
		klog.ErrorS(err, "The operator failed")
		os.Exit(1)
	}
}
