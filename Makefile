# The corpus of models and capsules is not part of the repository; test-corpus and bench need it.
MERLIN_SHARED ?= ../shared
PYTHON ?= python3
# Flags of `merlin run` for the cycle benchmarks, such as --sim.
RUN_FLAGS ?=
# Cargo's profile, and further flags, for dist and test-install.
PROFILE ?= release
CARGO_FLAGS ?=
# For each fuzz target.
FUZZ_SECONDS ?= 600
FUZZ_TARGETS ?= $(basename $(notdir $(wildcard fuzz/libfuzzer/targets/*.rs)))

SHARED := $(abspath $(MERLIN_SHARED))
MODELS := $(SHARED)/corpus/models
MERLIN := $(or $(CARGO_TARGET_DIR),target)/release/merlin
BUILT := $(or $(CARGO_TARGET_DIR),target)/$(patsubst dev,debug,$(PROFILE))
CAPSULES := $(SHARED)/corpus/upstream/capsules
JUDGE := MERLIN="$(MERLIN)" $(PYTHON) "$(SHARED)/tools/check_corpus.py"
CHECK := $(JUDGE) --target gemmini --samples
CHECK_RVV := $(JUDGE) --target rvv --set timing=off
FLOAT_MODELS = $(wildcard $(MODELS)/*f32* $(MODELS)/*fp32*)
INT8_MODELS = $(filter-out $(FLOAT_MODELS) %.md,$(wildcard $(MODELS)/*))
INT8_CASES = $(wildcard $(CAPSULES)/*) $(INT8_MODELS)
ALL_CASES = $(INT8_CASES) $(FLOAT_MODELS)
# QEMU takes vector instructions an element at a time, and prints a character at a time.
SMALL_CASES = $(filter-out $(CAPSULES)/G_% $(MODELS)/resnet% %_large,$(ALL_CASES))
FLOAT_CAPSULES = $(addprefix $(CAPSULES)/,AF6_add_bf16_pt R4_rmsnorm_fp32 RF1_rope_qkv_bf16)
# A small case of each kind that other tools' users reported.
REPORTS = $(dir $(wildcard $(SHARED)/corpus/reports/*/case.json))
ZOO = $(dir $(wildcard $(SHARED)/corpus/zoo/*/model.onnx))
TINY = $(dir $(wildcard $(SHARED)/corpus/zoo/*/model.tflite))
# These miss the cycles that the corpus wants; tests/end_to_end/budgets.rs holds them to their own.
LATE = %/resnet18_per_channel/ %/mlperf_tiny_image_classification/ %/mlperf_tiny_visual_wake_words/
DIFFERENTIAL := $(PYTHON) tests/onnx/random_graphs.py "$(SHARED)/tools/differential.py" --merlin "$(MERLIN)"
# The random ONNX graphs that test-answers compares with onnxruntime.
SEEDS ?= 0:30
RVV_VARIANTS := vlen=512 vlen=1024 codegen=mlir core=saturn matrix=ime matrix=opu

.PHONY: contracts schemas build commands dist setup demo test test-install test-tutorial test-onnx test-corpus test-rvv test-answers test-sizes test-full fuzz lint bench bench-atlas bench-radiance bench-rvv corpus
.NOTPARALLEL:

build:
	cargo build --release --locked -p merlin

commands:
	cargo build $(CARGO_FLAGS) --profile $(PROFILE) --locked -p merlin

dist: commands
	@scripts/dist.sh "$(BUILT)" "$(or $(CARGO_TARGET_DIR),target)/dist"

setup:
	@scripts/setup.sh

demo: setup build
	"$(MERLIN)" run examples/lenet5/model.onnx --target gemmini --input examples/lenet5/digit.npy

test:
	@scripts/setup.sh --tests
	cargo test --workspace --locked

test-install: setup commands
	scripts/test-install.sh $(PROFILE) "$(BUILT)"

test-tutorial:
	@scripts/setup.sh --tests
	cargo test --workspace --locked --test end_to_end -- --ignored tutorial

test-onnx: setup build
	cargo build --locked -p merlin-import --example evaluate
	for script in tests/onnx/node_tests.py tests/tflite/operator_tests.py; do \
		$(PYTHON) $$script --merlin "$(MERLIN)" --evaluate "$(or $(CARGO_TARGET_DIR),target)/debug/examples/evaluate" || exit; \
	done

test-corpus: corpus setup build test-rvv test-answers
	$(CHECK) --offload "$(CAPSULES)"/* $(INT8_MODELS)
	$(CHECK) $(FLOAT_MODELS)
	$(CHECK) --offload "$(SHARED)"/corpus/reports/offload_*
	$(CHECK) --set timing=off $(ZOO)
	$(CHECK) --offload --cycles $(filter-out $(LATE),$(TINY))
	MERLIN_SHARED="$(SHARED)" cargo test --workspace --locked --tests -- --ignored --skip sweep --skip tutorial

test-answers: corpus setup build
	for target in gemmini rvv; do $(JUDGE) --target $$target --samples $(REPORTS) $(TINY) || exit; done
	$(DIFFERENTIAL) --seeds $(SEEDS)
	$(DIFFERENTIAL) --seeds $(SEEDS) --rough

test-rvv: corpus build
	@scripts/setup.sh --tests
	for flags in "--set vlen=128" "--set vlen=256 --samples"; do \
		$(CHECK_RVV) $$flags --offload $(INT8_CASES) && $(CHECK_RVV) $$flags $(FLOAT_MODELS) || exit; \
	done
	for vlen in 128 256; do $(CHECK_RVV) --set vlen=$$vlen --sim qemu $(SMALL_CASES) || exit; done
	for setting in $(RVV_VARIANTS); do $(CHECK_RVV) --set $$setting "$(MODELS)"/mobilenet*int8* || exit; done
	for vlen in 128 256; do "$(MERLIN)" gate --target rvv --set vlen=$$vlen $(FLOAT_CAPSULES) || exit; done

test-sizes: corpus setup build
	for setting in dim=4 dim=8 dim=32 params=tests/programs/scratchpad_32k.h cpu=vector; do \
		$(CHECK) --set $$setting --offload "$(CAPSULES)"/* $(INT8_MODELS) || exit; \
	done
	for setting in $(RVV_VARIANTS); do $(CHECK_RVV) --set $$setting $(ALL_CASES) || exit; done
	for setting in matrix=ime matrix=opu; do $(CHECK_RVV) --set $$setting $(REPORTS) $(TINY) $(ZOO) || exit; done
	$(CHECK) --set cpu=vector --set timing=off $(FLOAT_MODELS) $(REPORTS) $(TINY) $(ZOO)

test-full: lint test test-tutorial test-onnx test-corpus test-sizes test-install
	$(CHECK) --cycles $(filter-out $(LATE),$(ZOO))
	$(MAKE) test-answers SEEDS=30:200
	MERLIN_SHARED="$(SHARED)" cargo test --workspace --locked --tests -- --ignored sweep

# The copy of the lock file gives the fuzzers the versions that Merlin is built with.
fuzz:
	cargo run --locked -p merlin-fuzz --example seeds fuzz/libfuzzer/corpus
	cp Cargo.lock fuzz/libfuzzer/
	for target in $(FUZZ_TARGETS); do \
		cargo fuzz run --fuzz-dir fuzz/libfuzzer --dev --sanitizer none $$target -- \
			-max_total_time=$(FUZZ_SECONDS) -timeout=30 -rss_limit_mb=2048 || exit; \
	done

contracts: build
	"$(MERLIN)" contract validate --strict --bundled targets examples/contracts
	for contracts in targets/*/contracts; do "$(MERLIN)" contract derive --check "$${contracts%/*}" || exit; done

schemas: build
	for file in schemas/*.schema.json; do "$(MERLIN)" contract schema "$$(basename "$$file" .schema.json)" >"$$file"; done

lint:
	cargo fmt --all --check
	rustfmt --edition 2024 --check fuzz/libfuzzer/targets/*.rs
	cargo clippy --workspace --all-targets --locked -- -D warnings
	$(PYTHON) -m ruff check --no-cache
	$(PYTHON) -m mypy --cache-dir target/mypy --ignore-missing-imports $$(git ls-files '*.py' ':!tests/') tests/onnx tests/tflite

bench: corpus setup build bench-atlas bench-radiance bench-rvv
	for table in library library_resnet18; do \
		$(PYTHON) scripts/bench-library.py "$(MERLIN)" "$(SHARED)/corpus/cycles/$$table.csv" -- $(RUN_FLAGS) || exit; done
	scripts/bench.sh "$(MERLIN)" gemmini "$(MODELS)/resnet18_int8_qdq_symmetric"
	python3 scripts/bench-depth.py "$(MERLIN)" "$(MODELS)/resnet18_int8_qdq_symmetric/model.onnx"
	scripts/bench-homes.sh "$(MERLIN)" "$(SHARED)/corpus/upstream/contracts/gemmini/target_contract.yaml"

bench-atlas: corpus setup build
	$(PYTHON) scripts/bench-atlas.py "$(MERLIN)" "$(SHARED)/corpus/atlas/published.csv"

bench-radiance: corpus setup build
	$(PYTHON) scripts/bench-radiance.py "$(MERLIN)" "$(SHARED)/corpus/radiance/baselines.csv"

bench-rvv: corpus setup build
	$(PYTHON) scripts/bench-rvv.py "$(MERLIN)" "$(MODELS)"
	scripts/bench.sh "$(MERLIN)" rvv "$(MODELS)/resnet18_int8_qdq_symmetric"

corpus:
	@test -d "$(MODELS)" || { echo "There is no corpus in $(SHARED); set MERLIN_SHARED." >&2; exit 1; }
