CARGO ?= cargo
export CARGO

# Debug builds pass --workspace, so that all resolve the same features and share one build of the
# dependencies. `cargo run` has no such flag, so a program is built first and then run from here.
DEBUG_DIR := $(or $(CARGO_TARGET_DIR),target)/debug
# The crates' own test targets that start no server and need no tool.
QUICK_TESTS := codec disk store tree zoo_cfg

.DEFAULT_GOAL := help
.NOTPARALLEL:
.PHONY: help bench check fuzz generate test tools linters lint test-cargo test-e2e measure-e2e image demo demo-down

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "make %-12s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

check: ## Format, lint, and run the unit tests and a few seeds; needs only Rust
	$(CARGO) fmt --all
	$(CARGO) clippy --workspace --all-targets -- -D warnings
	$(CARGO) test --quiet --workspace --lib $(addprefix --test ,$(QUICK_TESTS))
	$(CARGO) build --workspace --bin consort-sim
	$(DEBUG_DIR)/consort-sim run --seeds 10

test: lint test-cargo test-e2e ## Run all that CI runs, installing what it needs

tools: ## Install what the tests need
	scripts/install-test-tools

linters: ## Install the linters, and nothing else
	scripts/install-linters

lint: linters ## Check formatting and run every linter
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
	CONSORT_GENERATE=1 scripts/with-tools $(CARGO) test --workspace --test operator generated

# The driver is a debug build: a release build aborts on a panic, and would leave servers running.
# The server is built without --workspace, as for the image, so that it has no test's features.
bench: tools ## Measure Consort beside ZooKeeper; ARGS=--help lists the options
	RUSTC_WORKSPACE_WRAPPER=$(CURDIR)/scripts/rustc-static $(CARGO) build --release
	$(CARGO) build --quiet --workspace --bin consort-bench
	$(DEBUG_DIR)/consort-bench $(ARGS)

image: ## Write target/consort-image.tar, tagged localhost/consort:dev
	scripts/build-image

demo: ## Start a private Kubernetes with the operator and an Ensemble
	scripts/demo up

demo-down: ## Delete what the demo started
	scripts/demo down
