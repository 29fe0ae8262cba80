// A result with more values than the buffer's `console_value_cap` is printed, and gated, as a digest.
// RUN: merlin compile %s --target aie --emit buffer -o - | sed '1a "params": {"console_value_cap": 7},' > capped.json
// RUN: merlin run capped.json --target aie --require-offload | FileCheck %s

// CHECK: digest {{[0-9a-f]+}}
// CHECK: verified
func.func @matmul(%a: tensor<2x3xi8>, %b: tensor<3x4xi8>) -> tensor<2x4xi32> {
  %zeros = arith.constant dense<0> : tensor<2x4xi32>
  %c = linalg.matmul ins(%a, %b : tensor<2x3xi8>, tensor<3x4xi8>) outs(%zeros : tensor<2x4xi32>) -> tensor<2x4xi32>
  return %c : tensor<2x4xi32>
}
