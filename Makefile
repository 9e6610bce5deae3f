CARGO ?= cargo
export CARGO

.DEFAULT_GOAL := help
.NOTPARALLEL:
.PHONY: help bench fuzz generate test tools lint test-cargo test-e2e measure-e2e image demo demo-down

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "make %-12s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

test: lint test-cargo test-e2e ## Run all that CI runs, installing what it needs

tools: ## Install what the tests need
	scripts/install-test-tools

lint: tools ## Check formatting and run every linter
	scripts/lint

test-cargo: tools ## Run the tests that need no Kubernetes
	scripts/released-build
	scripts/with-tools $(CARGO) test --workspace

test-e2e: tools ## Run the scenarios on a private Kubernetes
	e2e/run

measure-e2e: tools ## Measure the operator there
	e2e/run --measure

fuzz: ## Fuzz each parser for ten minutes; needs cargo-fuzz
	fuzz/run

generate: tools ## Rewrite the CRD, its reference and the plain manifests
	CONSORT_GENERATE=1 scripts/with-tools $(CARGO) test -p consort-operator --test operator generated

# The driver is a debug build: a release build aborts on a panic, and would leave servers running.
bench: tools ## Measure Consort beside ZooKeeper; ARGS=--help lists the options
	RUSTC_WORKSPACE_WRAPPER=$(CURDIR)/scripts/rustc-static $(CARGO) build --release
	$(CARGO) run --quiet -p consort-bench -- $(ARGS)

image: ## Write target/consort-image.tar, tagged localhost/consort:dev
	scripts/build-image

demo: ## Start a private Kubernetes with the operator and an Ensemble
	scripts/demo up

demo-down: ## Delete what the demo started
	scripts/demo down
