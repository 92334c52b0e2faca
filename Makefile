TARGET := $(shell rustc -vV | sed -n 's/^host: //p')
# Static, so that the agent runs in any image.
STATIC := $(if $(findstring linux,$(TARGET)),-C target-feature=+crt-static)
# `dist` adds link-time optimisation, which takes minutes.
PROFILE ?= release
AGENT_PROFILE := $(patsubst dist,dist-agent,$(PROFILE))
export PATH := $(CURDIR)/.tools/bin:$(PATH)
# Ends a test program that hangs outside the waits, which have limits of their own. macOS has no `timeout`.
LIMIT := $(if $(findstring linux,$(TARGET)),timeout --foreground 30m)
OPTIMISED := RUSTFLAGS='$(STATIC)' cargo test --locked --release --target $(TARGET)
# The one test of processes that needs an optimised build.
HEAVY_TEST := every_other_of_a_million

.PHONY: demo test test-in-cluster test-alone test-beside test-nodes test-local lint build cluster generate soak soak-nodes bench

# An example through a failure and its rerun, on a throwaway cluster.
demo:
	dev/demo

# The tests that take the cluster one at a time mostly wait, so the linters and the local tests run beside them.
test:
	@dev/cluster check || { echo 'The tests that need no cluster: make test-local' >&2; exit 1; }
	dev/install cluster tests tools
	cargo test --locked --no-run
	$(OPTIMISED) --test simulation --test processes --no-run
	dev/in-cluster make test-in-cluster

test-in-cluster:
	$(MAKE) --jobs 2 --output-sync test-alone test-beside
	$(LIMIT) dev/cluster exec cargo test --locked --offline --test cluster -- --test-threads 10 --skip alone:: --skip nodes::

test-alone:
	$(LIMIT) dev/cluster exec cargo test --locked --offline --test cluster -- --test-threads 1 alone::

test-beside:
	$(MAKE) --jobs 1 lint test-local test-nodes

# On a second cluster, of two nodes with IPv6 only.
test-nodes:
	CLUSTER_DIR=/tmp/batchrun-ipv6 CLUSTER_NODES=2 CLUSTER_IP_VERSION=6 IMAGES= \
	  $(LIMIT) dev/in-cluster test --test cluster -- nodes::quick

# Every test that needs no cluster.
test-local:
	dev/install local tests
	$(LIMIT) cargo test --locked --lib --test pure
	$(LIMIT) nice env $(OPTIMISED) --test simulation
	$(LIMIT) cargo test --locked --test processes -- --test-threads 6 --skip $(HEAVY_TEST)
	$(LIMIT) env $(OPTIMISED) --test processes -- $(HEAVY_TEST)

lint:
	dev/install tests tools
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	git grep -lE '^#!.*(ba)?sh$$' | xargs shellcheck
	helm lint --strict --quiet charts/batchrun
	actionlint
	ruff check --no-cache --quiet .
	mypy --strict --cache-dir target/mypy $$(git ls-files '*.py' ':!tests')
	luacheck --quiet --globals obj -- $$(git ls-files '*.lua')
	javac -Xlint:all,-path,-classfile -Werror -proc:none -cp '/usr/share/java/*' -d target/java $$(git ls-files '*.java')
	biome lint --error-on-warnings src/ui
	sqlfluff lint --dialect postgres --exclude-rules layout,aliasing.expression examples
	CONDA_PREFIX=$(CURDIR)/.tools tsc --noEmit --strict --allowJs --checkJs --target esnext --module esnext --moduleDetection force src/ui/live.js

build:
	RUSTFLAGS='$(STATIC)' cargo build --locked --profile $(PROFILE) --target $(TARGET) --bin batchrun
	RUSTFLAGS='$(STATIC)' cargo build --locked --profile $(AGENT_PROFILE) --target $(TARGET) --bin batchrun-agent
	mkdir -p dist
	install target/$(TARGET)/$(PROFILE)/batchrun target/$(TARGET)/$(AGENT_PROFILE)/batchrun-agent dist
	ln -sf batchrun dist/kubectl-batchrun

# The throwaway cluster with the chart installed, left running. End it with dev/cluster down.
cluster:
	@dev/cluster check
	dev/install cluster
	$(MAKE) build
	dev/cluster up
	dev/cluster deploy

# The files that are written from src/api. A test fails when they drift.
generate:
	for kind in batchruns batchschedules batchlimits; do cargo run --quiet -- crds $$kind >crds/$$kind.yaml || exit; done
	cp crds/*.yaml charts/batchrun/files/
	cargo run --quiet -- crds --markdown >docs/reference.md

# Every benchmark beside its peer, or those that ROWS names.
bench:
	dev/install cluster tests tools
	RUSTFLAGS='$(STATIC)' PROFILE=$(PROFILE) IMAGES= dev/in-cluster bench --profile $(PROFILE) --target $(TARGET) --bench peers -- $(ROWS)

# The ledger under 500 faults, and an open queue under 40.
soak: soak-nodes
	STORM_FAULTS=500 dev/in-cluster test --test cluster -- --nocapture storm

# The loss of a node among three, and the upgrade from 0.1.0.
soak-nodes:
	dev/install cluster tests tools
	CLUSTER_DIR=/tmp/batchrun-nodes CLUSTER_NODES=3 IMAGES='postgres released' \
	  dev/in-cluster test --test cluster -- --nocapture --test-threads 1 nodes::soak
