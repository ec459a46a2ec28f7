# A thin front for the presets in CMakePresets.json.
#
#   make run        build, download MODEL and chat with it
#   make build      leave the program in build/lathe, and the library in build/liblathe.so
#   make dist       leave Debian packages and a tarball in build/packages
#   make wheel      leave a self-contained Python wheel in build/packages
#   make test       run the C++, end-to-end and library tests, then these, which also run alone:
#     test-real       small published models, downloaded by name, against stored references
#     test-distill    lathe-distill, from training to serving
#   make test-full  as test, then these, which also run alone:
#     test-real-large as test-real, for a model of 3.4 GB
#     test-clients    Claude Code, Codex, aider, pydantic-ai, LangChain and ollama; waits twenty minutes
#     test-guides     the commands of getting started and of the guides
#     test-harness    the adapter for lm-evaluation-harness, against its transformers back end
#     test-card-identity  every family's identity test on emulated cards
#     test-browser    the chat page in headless Chromium
#     test-network    two ranks over TCP between network namespaces
#     test-install    each way of installing, some in minimal systems; needs root
#     test-emulated   the oracles under qemu: two older x86 CPUs, and a build for 64-bit ARM
#     test-soak       the server under load for ten minutes
#     test-asan       the C++ and end-to-end tests under ASan and UBSan
#     test-tsan       the threaded C++ tests under ThreadSanitizer
#   make test-gpu   on a real card, with no network: the operations, the oracles, the identity test,
#                   compute-sanitizer and the benchmarks. GPU_MODELS names files to time, and BUILT
#                   a folder that is built already
#   make lint       check formatting, the layers' includes, clang-tidy, ruff and mypy
#   make format     rewrite the sources in the house format

# 3.4 GB to download, and 1.1 GB in memory. A MODEL that is named runs as it is, unless QUANTIZE is set.
ifndef MODEL
MODEL := HuggingFaceTB/SmolLM2-1.7B-Instruct
QUANTIZE ?= q4_k_m
endif
JOBS ?= $(shell scripts/count-jobs)
PYTHON ?= python3

# Homebrew keeps libedit out of pkg-config's sight.
ifeq ($(shell uname -s),Darwin)
export PKG_CONFIG_PATH := $(shell brew --prefix 2>/dev/null)/opt/libedit/lib/pkgconfig:$(PKG_CONFIG_PATH)
endif

CHAT = build/lathe run $(if $(QUANTIZE),--quantize $(QUANTIZE) )"$(MODEL)"
PROMPT_WITHOUT_TERMINAL := Explain in two sentences what a lathe does.
TOOLS := .venv/bin
VENV := .venv/installed
# PyTorch is kept apart, because transformers would import it in every other test.
DISTILL_TOOLS := .venv-distill/bin
DISTILL_VENV := .venv-distill/installed
# So are the real clients, which are large, and aider, which pins versions of its own.
CLIENT_VENVS := .venv-clients/installed .venv-aider/installed
WITH_OLLAMA = PATH="$(CURDIR)/.venv-ollama/bin:$$PATH"
WHEEL_VENV := .venv-wheel/installed
PYTEST := $(TOOLS)/python -m pytest -rs
# A file stays on one worker, so that the models and servers that its tests share are made once.
PARALLEL_PYTEST = $(PYTEST) -n $(JOBS) --maxprocesses 8 --dist loadfile
CXX_FILES = $(shell find src tests bench examples -name '*.cpp' -o -name '*.[ch]' -o -name '*.c[cu]*')
THREADED_TESTS := base_tests device_tests engine_tests cluster_tests server_tests api_tests
# These repeat the same threading for each family, at minutes apiece under ThreadSanitizer.
SLOW_UNDER_TSAN := Identity.*
# Emulated cards take ten seconds for each family's identity test. These four span the kinds of cache.
QUICK_ON_CARDS := llama|gemma4|glm_dsa|qwen35moe

.PHONY: build run test-programs test test-full test-browser test-network test-soak test-asan \
  test-emulated test-install test-tsan dist lint format test-distill test-real test-real-large test-gpu \
  test-card-identity test-clients test-guides test-harness wheel \
  build-packages dist-packages test-packages lint-packages full-packages
# The tools below are parallel themselves, and two apt-get runs would collide.
.NOTPARALLEL:

build: build-packages
	cmake --preset release --log-level=WARNING
	cmake --build --preset release -j $(JOBS) --target lathe

run: build
	@if [ -t 0 ]; then exec $(CHAT); \
	else exec $(CHAT) "$(PROMPT_WITHOUT_TERMINAL)" </dev/null; fi

dist: dist-packages build
	cd build && cpack
	packaging/tarball/make-tarball build

wheel: test-packages build $(WHEEL_VENV)
	PATH="$(CURDIR)/.venv-wheel/bin:$$PATH" packaging/wheel/make-wheel build

test-programs: test-packages
	cmake --preset release --log-level=WARNING -DLATHE_TESTS=ON
	cmake --build --preset release -j $(JOBS)

test: test-programs $(VENV)
	ctest --preset release -j $(JOBS) -E '^CardIdentity'
	ctest --preset release -j $(JOBS) -R '^CardIdentity.*/($(QUICK_ON_CARDS))_[0-9]'
	LATHE_BIN=build/lathe $(PARALLEL_PYTEST) tests/e2e
	LATHE_BIN=build/lathe $(PARALLEL_PYTEST) tests/library
	$(MAKE) --no-print-directory test-real test-distill

test-real: build $(VENV)
	LATHE_BIN=build/lathe $(PYTEST) tests/real/test_small.py tests/real/test_embeddings.py \
	  tests/real/test_library_docs.py

test-real-large: build $(VENV)
	LATHE_BIN=build/lathe $(PYTEST) tests/real/test_large.py

# Without cached bytecode, each process that a test starts would compile PyTorch again.
test-distill: build $(DISTILL_VENV)
	LATHE_BIN=build/lathe PYTHONDONTWRITEBYTECODE= \
	  $(DISTILL_TOOLS)/python -m pytest -rs -n $(JOBS) --maxprocesses 4 --dist loadfile tests/distill

test-full: full-packages test test-browser test-network test-install test-emulated test-soak \
  test-card-identity test-real-large test-clients test-guides test-harness test-asan test-tsan

test-guides: full-packages build $(VENV) $(DISTILL_VENV) .venv-ollama
	LATHE_BIN=build/lathe $(WITH_OLLAMA) $(PYTEST) tests/guides

test-harness: build .venv-harness/installed
	LATHE_BIN=build/lathe .venv-harness/bin/python -m pytest -rs tests/harness

test-clients: build $(VENV) $(CLIENT_VENVS) .venv-ollama
	$(TOOLS)/mypy --strict --python-executable .venv-clients/bin/python bench/agents.py \
	  examples/ask_the_docs.py
	LATHE_BIN=build/lathe $(PYTEST) -n 2 --dist loadfile tests/clients
	LATHE_BIN=build/lathe $(WITH_OLLAMA) $(PYTEST) tests/e2e/test_ollama_program.py

test-card-identity: test-programs
	ctest --preset release -j $(JOBS) -R '^CardIdentity'

test-gpu: $(if $(BUILT),,test-programs)
	PYTHONPATH=tests:distill $(firstword $(wildcard $(DISTILL_TOOLS)/python) $(PYTHON)) \
	  tests/cuda/on_card.py $(or $(BUILT),build) $(GPU_MODELS)

test-browser: full-packages build $(VENV)
	LATHE_BIN=build/lathe $(PYTEST) tests/browser

test-network: full-packages build $(VENV)
	LATHE_BIN=build/lathe $(PYTEST) -s tests/network

test-install: full-packages build $(VENV) $(DISTILL_VENV) $(WHEEL_VENV)
	$(PYTEST) tests/install

# Only the kernels are optimised, which is enough for the tiny models and halves the build.
test-emulated: full-packages build $(VENV)
	scripts/arm64-sysroot build-arm64/sysroot
	cmake --preset release -B build-arm64 --log-level=WARNING --toolchain cmake/arm64.toolchain.cmake \
	  -DCMAKE_BUILD_TYPE=None -DLATHE_TESTS=ON -DLATHE_MPI=OFF
	cmake --build build-arm64 -j $(JOBS) --target lathe base_tests kernels_tests
	LATHE_BIN=build/lathe $(PYTEST) -n $(JOBS) tests/emulated

test-soak: test-packages build $(VENV)
	LATHE_BIN=build/lathe $(PYTEST) -s tests/soak

# A finding aborts, so that it cannot pass for the exit status 1 that a test expects.
# GCC 12 misjudges thread-local storage of a loaded module, and its leak check then crashes.
test-asan: export ASAN_OPTIONS := abort_on_error=1:intercept_tls_get_addr=0
test-asan: export UBSAN_OPTIONS := abort_on_error=1:print_stacktrace=1
test-asan: test-packages $(VENV)
	cmake --preset asan --log-level=WARNING
	cmake --build --preset asan -j $(JOBS)
	ctest --preset asan -j $(JOBS)
	LATHE_BIN=build-asan/lathe $(PARALLEL_PYTEST) tests/e2e

test-tsan: export TSAN_OPTIONS := abort_on_error=1:halt_on_error=1
test-tsan: test-packages
	cmake --preset tsan --log-level=WARNING
	cmake --build --preset tsan -j $(JOBS) --target $(THREADED_TESTS)
	for tests in $(THREADED_TESTS); do \
	  build-tsan/tests/$$tests --gtest_brief=1 --gtest_filter='-$(SLOW_UNDER_TSAN)' || exit; done

# It configures a folder of its own, so that it can run beside a build.
lint: lint-packages $(VENV) $(DISTILL_VENV)
	@echo clang-format --dry-run -Werror && clang-format --dry-run -Werror $(CXX_FILES)
	$(TOOLS)/python scripts/check_layers.py src
	$(TOOLS)/ruff check
	$(TOOLS)/ruff format --check
	$(TOOLS)/mypy --strict
	MYPYPATH=python $(TOOLS)/mypy --strict tests/library/typed_use.py
	cd distill && ../$(DISTILL_TOOLS)/mypy --strict
	cmake --preset release -B build-lint --log-level=WARNING -DLATHE_TESTS=ON
	$(TOOLS)/python scripts/tidy.py build-lint -j $(JOBS)
	clang-tidy --quiet examples/c/chat.c -- -Isrc/api

format: lint-packages $(VENV)
	@echo clang-format -i && clang-format -i $(CXX_FILES)
	$(TOOLS)/ruff check --quiet --select I --fix
	$(TOOLS)/ruff format

build-packages dist-packages test-packages lint-packages full-packages:
	@scripts/install-packages $(@:-packages=)

# Of CUTLASS only the headers are wanted, to check the emulated card against.
$(VENV): tests/requirements.txt
	$(PYTHON) -m venv --clear .venv
	$(TOOLS)/python -m pip install --quiet --disable-pip-version-check --no-compile -r $<
	$(TOOLS)/python -m pip install --quiet --disable-pip-version-check --no-compile --no-deps \
	  --target .venv/cutlass nvidia-cutlass==4.2.0.0
	touch $@

# uv fetches and unpacks PyTorch's gigabytes in parallel, which pip does not.
$(DISTILL_VENV): tests/distill/requirements.txt
	$(PYTHON) -m venv --clear .venv-distill
	$(DISTILL_TOOLS)/python -m pip install --quiet --disable-pip-version-check uv==0.13.15
	$(DISTILL_TOOLS)/uv pip install --quiet --no-cache --no-deps --python .venv-distill -r $<
	touch $@

# Without micromamba, the tests that need ollama skip.
.venv-ollama:
	if command -v micromamba >/dev/null; then \
	  micromamba create --yes --quiet -p ./$@ -c conda-forge 'ollama=0.24.0=cpu*'; fi

.venv-clients/installed: tests/clients/requirements.txt
.venv-aider/installed: tests/clients/aider-requirements.txt
.venv-harness/installed: tests/harness/requirements.txt
$(WHEEL_VENV): packaging/wheel/requirements.txt
$(CLIENT_VENVS) .venv-harness/installed $(WHEEL_VENV):
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --no-compile -r $^
	touch $@
