// The verifier refuses what the instruction cannot take.
// RUN: mlir-opt --load-dialect-plugin=%dialect --verify-diagnostics %s

func.func @floats(%a: f64) -> i32 {
  // expected-error @below {{operand #0 must be 64-bit signless integer}}
  %sum = old_npu.dot %a, %a : (f64, f64) -> i32
  return %sum : i32
}
