# Tests on a real kubelet. docs/testing.md describes the variables.

NODE_PACKAGES ?= ./node/...
NODE_FLAGS    ?= -timeout 20m
SOAK          ?= 10m
SEED          ?= 1

# A recipe that needs a cluster depends on node-programs, and puts $(ON_NODE) before its command or in go test's -exec.
ifdef EVENKEEL_KUBECONFIG
ON_NODE := env EVENKEEL_KUBECONFIG=$(abspath $(EVENKEEL_KUBECONFIG))
node-programs:
else
ON_NODE := env CACHE=$(abspath $(CACHE)) $(CURDIR)/test/node/cluster.sh
node-programs: $(KUBEBUILDER_ASSETS)/etcd
	CACHE=$(abspath $(CACHE)) test/node/cluster.sh --install
endif

.PHONY: test-node soak node-programs operator

# The soak builds the operator inside the cluster, which has no network. This fills Go's caches for it.
operator:
	cd examples/operator && go build -o /dev/null .

# Each package gets a cluster of its own, since one may restart the API server, and they take turns. Tests mostly wait
# for the kubelet, so more of them run at once than there are cores.
test-node: node-programs operator
	cd test && go test -tags node -exec '$(ON_NODE)' -count 1 -p 1 -parallel 6 $(NODE_FLAGS) $(NODE_PACKAGES)

# Each of the soak's waits has a deadline of its own.
soak: node-programs operator
	cd test && go test -tags node -exec '$(ON_NODE)' -count 1 -timeout 0 -v ./node/soak -soak $(SOAK) -seed $(SEED)
