// The dialect and its ops. mlir-tblgen makes C++ declarations, definitions and a reference page of this file.

include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def OldNpu_Dialect : Dialect {
  let name = "old_npu";
  let cppNamespace = "::merlin::old_npu";
  let summary = "The instructions of old-npu";
}

// An instruction, written as `merlin compile --emit mlir` writes it.
class Instruction<string mnemonic, list<Trait> traits = []> : Op<OldNpu_Dialect, mnemonic, traits> {
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}

def DotOp : Instruction<"dot", [Pure]> {
  let summary = "The dot product of eight signed bytes";
  let description = [{
    Each operand holds eight signed bytes. The result is the sum of their products, byte by byte.

    ```mlir
    %sum = old_npu.dot %a, %b : (i64, i64) -> i32
    ```
  }];
  let arguments = (ins I64:$lhs, I64:$rhs);
  let results = (outs I32:$sum);
}

// Define your own instruction here. Leave out `Pure` if it touches memory or the device's state.
