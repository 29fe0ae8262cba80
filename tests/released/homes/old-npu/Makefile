# The checks of this home. They need `merlin` on PATH.

export MERLIN_TARGET_PATH := $(CURDIR)

.PHONY: test contract filecheck conformance sdk lint
.NOTPARALLEL:

test: contract filecheck conformance

contract:
	merlin contract validate --strict .
	merlin contract derive --check .

filecheck:
	$(MAKE) -C dialect
	merlin target build old-npu
	merlin lit test -D dialect=dialect/build/plugin.so

conformance:
	merlin target test old-npu

# After this, plain `cargo` and your editor find Merlin's crates.
sdk:
	merlin target sdk

lint: sdk
	cargo fmt --check
	cargo clippy --all-targets -- -D warnings
