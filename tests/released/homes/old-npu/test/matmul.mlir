// The compiler uses the instruction for an int8 matmul, and the dialect accepts what it writes.
// RUN: merlin compile %s --target old-npu --emit mlir -o - \
// RUN:   | mlir-opt --load-dialect-plugin=%dialect | FileCheck %s
// CHECK: old_npu.dot

// In machine code it is custom-0 with funct 0.
// RUN: merlin compile %s --target old-npu --emit llvm -o - | FileCheck %s --check-prefix=ENCODING
// ENCODING: .insn r 0x0b, 7, 0,

func.func @matmul(%a: tensor<4x20xi8>, %b: tensor<20x3xi8>, %c: tensor<4x3xi32>) -> tensor<4x3xi32> {
  %sums = linalg.matmul ins(%a, %b : tensor<4x20xi8>, tensor<20x3xi8>) outs(%c : tensor<4x3xi32>) -> tensor<4x3xi32>
  return %sums : tensor<4x3xi32>
}
