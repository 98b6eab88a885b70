# make test       vet, lint, unit tests and tests on a real API server; needs only Go and make
# make test-node  tests on a real kubelet; see docs/testing.md
# make soak       the example operator on a real kubelet for SOAK=10m, while things go wrong
# make bench      the tables that docs/figures.md quotes

CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/evenkeel

KUBERNETES := $(shell awk '$$1 == "k8s.io/kubernetes" {print $$2}' test/servers/go.mod)
SERVERS    := $(CACHE)/servers-$(KUBERNETES)
LINT_PIN   := v2.13.2
LINT       := $(CACHE)/golangci-lint-$(LINT_PIN)/golangci-lint

# Every module but test/servers, which has no code of its own.
MODULES := $(filter-out ./test/servers,$(patsubst %/go.mod,%,$(shell find . -name go.mod | sort)))

export KUBEBUILDER_ASSETS ?= $(SERVERS)
# Folders of real manifests to test against. Those tests skip without it.
export EVENKEEL_CORPUS ?= $(abspath ../shared/corpus)

.PHONY: test lint test-unit test-server servers bench

test: lint test-unit test-server

lint: $(LINT)
	@for module in $(MODULES); do \
		echo "lint $$module"; \
		(cd $$module && go vet -tags node ./... && $(LINT) run --config $(CURDIR)/.golangci.yml ./...) || exit; \
	done

test-unit:
	go test -race ./...

# Some of these tests build other modules, whose changes go test's cache would not notice.
test-server: servers
	cd test && go test -count 1 -timeout 30m ./...

bench: servers
	cd test && go test -p 1 -timeout 2h -run '^$$' -bench . -benchmem ./...
	cd test/calico && go test -run '^$$' -bench . -benchmem -benchtime 500ms
	go test -count 1 -run TestFigures -v ./backoff

servers: $(KUBEBUILDER_ASSETS)/kube-apiserver $(KUBEBUILDER_ASSETS)/etcd

$(SERVERS)/kube-apiserver:
	cd test/servers && go build -o $@ \
		-ldflags '-s -w -X k8s.io/component-base/version.gitVersion=$(KUBERNETES)' k8s.io/kubernetes/cmd/kube-apiserver

$(SERVERS)/etcd:
	cd test/servers && go build -o $@ -ldflags '-s -w' go.etcd.io/etcd/server/v3

$(LINT):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_PIN)

-include test/node/node.mk
