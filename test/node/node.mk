# Tests on a real kubelet. docs/testing.md describes the variables.

NODE_PACKAGES ?= ./node/...
NODE_FLAGS    ?= -timeout 20m

# A recipe that needs a cluster depends on node-programs, and puts $(ON_NODE) before its command.
ifdef EVENKEEL_KUBECONFIG
ON_NODE := EVENKEEL_KUBECONFIG=$(abspath $(EVENKEEL_KUBECONFIG))
node-programs:
else
ON_NODE := CACHE=$(CACHE) $(CURDIR)/test/node/cluster.sh
node-programs: $(KUBEBUILDER_ASSETS)/etcd
	CACHE=$(CACHE) test/node/cluster.sh --install
endif

.PHONY: test-node node-programs

# The cluster reaches no network, so the first command downloads and compiles. Packages take turns, since one may
# restart the API server. Tests mostly wait for the kubelet, so more of them run at once than there are cores.
test-node: node-programs
	cd test && go test -tags node -exec true $(NODE_PACKAGES) >/dev/null
	cd test && $(ON_NODE) go test -tags node -count 1 -p 1 -parallel 6 $(NODE_FLAGS) $(NODE_PACKAGES)
