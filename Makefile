PYTHON ?= python3
BUILD ?= docker build
REGISTRY ?=
TAG ?= $(shell sed -n 's/^version = "\(.*\)"/\1/p' pyproject.toml)
# The address of an index with another build of torch, such as PyTorch's own for CPUs.
TORCH_INDEX ?=
# An image that has Python, pip, torch and torchvision, to build on instead of installing them.
TORCH_IMAGE ?=

BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check
IMAGES := $(addprefix image-,dataset train serve)

.PHONY: install demo test lint floors components nightly images $(IMAGES)

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(PIP) $(if $(TORCH_INDEX),--extra-index-url $(TORCH_INDEX)) torch==2.14.1 torchvision==0.29.1
	$(PIP) --editable '.[dev]'
	$(PIP) --no-deps mlxtend==0.25.0
	touch $@

demo: install
	$(BIN)/resladder run demo

test: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

floors:
	sh .ci/floors

components: install
	$(BIN)/python -m resladder.engines.kfp.components components

nightly: install
	$(BIN)/resladder compile demo --name nightly --cron '0 2 * * *' --store s3://resladder/store \
	  > manifests/overlays/nightly/cronjob.yaml

images: $(IMAGES)

image = $(if $(REGISTRY),$(REGISTRY)/)resladder-$(1):$(TAG)
# One build serves every stage that runs a net. It may be named after any of the three.
image-train: EXTRA = $(if $(TORCH_IMAGE),--build-arg BASE_IMAGE=$(TORCH_IMAGE)) \
  $(if $(TORCH_INDEX),--build-arg TORCH_INDEX=$(TORCH_INDEX)) \
  -t $(call image,upscale) -t $(call image,evaluate)

$(IMAGES): image-%:
	$(BUILD) $(EXTRA) -f docker/$*.Dockerfile -t $(call image,$*) .
