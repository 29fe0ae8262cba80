# Builds build/plugin.so, for `mlir-opt --load-dialect-plugin`, and build/reference.md, against stock MLIR 22.
# The dialect is one src/NAME.cpp and its src/NAME.td, which may include the other files there.

llvm = $(shell PATH="$${MERLIN_LLVM_BIN:-$$PATH}"; command -v $1-22 || command -v $1)
need = $(or $1,$(error Install MLIR 22 with its headers \
	(on Debian: libmlir-22-dev llvm-22-dev mlir-22-tools clang-22), or set MERLIN_LLVM_BIN to its bin folder))

MLIR_TBLGEN ?= $(call need,$(call llvm,mlir-tblgen))
CLANGXX ?= $(call need,$(call llvm,clang++))
MLIR_INCLUDE ?= $(call need,$(shell tool=$$(realpath "$(MLIR_TBLGEN)"); \
	cd "$${tool%/*/*}/include" && test -d mlir -a -d llvm && pwd))

SOURCE = $(wildcard src/*.cpp)
TABLEGEN = "$(MLIR_TBLGEN)" -I src -I "$(MLIR_INCLUDE)" $(SOURCE:.cpp=.td) -o $@
GENERATED = $(foreach part,dialect op typedef attrdef enum,build/$(part)-decls.inc build/$(part)-defs.inc)

.PHONY: all clean
.DELETE_ON_ERROR:

all: build/plugin.so build/reference.md

# Users wait for this build, and verifying is quick anyway, so it is not optimised. mlir-opt supplies MLIR's symbols.
build/plugin.so: $(SOURCE) $(wildcard src/*.h) $(GENERATED)
	"$(CLANGXX)" -std=c++17 -O0 -DNDEBUG -fno-exceptions -fno-rtti -fPIC -fvisibility-inlines-hidden -shared \
		-isystem "$(MLIR_INCLUDE)" -isystem build -Wall $< -o $@

build/%.inc: $(wildcard src/*.td) | build
	$(TABLEGEN) --gen-$*

build/reference.md: $(wildcard src/*.td) | build
	$(TABLEGEN) --gen-dialect-doc

build:
	mkdir $@

clean:
	rm -rf build
