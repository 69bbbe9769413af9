# Tools other than Go install themselves on first use; see docs/development.md.
VERSION ?= $(shell git describe --tags --match 'v*' --dirty 2>/dev/null | sed 's/^v//' | grep . || echo 0.1.0)
SEEDS ?= 20
ARGS ?=

tool = "$$(python3 -m stack install $(1))"
PYTHON = $(call tool,python)

.PHONY: build run test lint lint-go lint-python interop chaos bench demo jupyter dist

build:
	go build -ldflags "-X main.version=$(VERSION)" -o bin/ingest ./cmd/ingest

run: build
	bin/ingest --database lor --table character_sightings $(ARGS)

test:
	go test ./...

lint: lint-go lint-python

lint-go:
	go vet ./...
	$(call tool,golangci-lint) run

lint-python:
	$(PYTHON) -m ruff check
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m mypy

interop:
	$(PYTHON) -m pytest $(ARGS)

chaos:
	go test ./test/chaos -v -timeout 0 -seeds=$(SEEDS) $(ARGS)

bench:
	$(PYTHON) -m bench $(ARGS)

demo:
	$(PYTHON) -m stack.demo $(ARGS)

jupyter:
	$(PYTHON) -m stack.demo --jupyter-only

dist: build
	packaging/dist.sh bin/ingest $(VERSION) dist
