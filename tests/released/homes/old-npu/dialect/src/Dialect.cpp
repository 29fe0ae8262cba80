// Joins the code that mlir-tblgen makes of Dialect.td into a plugin for stock mlir-opt.

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "llvm/Config/llvm-config.h"

#include "dialect-decls.inc"
#define GET_OP_CLASSES
#include "op-decls.inc"

#include "dialect-defs.inc"
#define GET_OP_CLASSES
#include "op-defs.inc"

// An op that says `let hasVerifier = 1` gets its `verify()` here.

void merlin::old_npu::OldNpuDialect::initialize() {
#define GET_OP_LIST
  addOperations<
#include "op-defs.inc"
      >();
}

extern "C" mlir::DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "old_npu", LLVM_VERSION_STRING,
          [](mlir::DialectRegistry *registry) { registry->insert<merlin::old_npu::OldNpuDialect>(); }};
}
