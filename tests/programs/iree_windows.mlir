// Products whose results IREE places inside a padded tensor, at an odd offset in a join, and over their own operand.
func.func @main(%a: tensor<5x33xi8>, %b: tensor<33x7xi8>, %c: tensor<5x7xi32>) -> (tensor<8x10xi32>, tensor<10x7xi32>, tensor<5x7xi32>) {
  %zero = arith.constant 0 : i32
  %nine = arith.constant 9 : i32
  %ones = arith.constant dense<1> : tensor<33x7xi8>
  %w = arith.addi %b, %ones : tensor<33x7xi8>
  %v = arith.muli %b, %b : tensor<33x7xi8>
  %u = arith.xori %b, %ones : tensor<33x7xi8>
  %empty = tensor.empty() : tensor<5x7xi32>
  %zeros = linalg.fill ins(%zero : i32) outs(%empty : tensor<5x7xi32>) -> tensor<5x7xi32>
  %inner = linalg.matmul ins(%a, %b : tensor<5x33xi8>, tensor<33x7xi8>) outs(%zeros : tensor<5x7xi32>) -> tensor<5x7xi32>
  %padded = tensor.pad %inner low[1, 2] high[2, 1] {
  ^bb0(%i: index, %j: index):
    tensor.yield %nine : i32
  } : tensor<5x7xi32> to tensor<8x10xi32>
  %top = linalg.matmul ins(%a, %w : tensor<5x33xi8>, tensor<33x7xi8>) outs(%zeros : tensor<5x7xi32>) -> tensor<5x7xi32>
  %bottom = linalg.matmul ins(%a, %v : tensor<5x33xi8>, tensor<33x7xi8>) outs(%zeros : tensor<5x7xi32>) -> tensor<5x7xi32>
  %joined = tensor.concat dim(0) %top, %bottom : (tensor<5x7xi32>, tensor<5x7xi32>) -> tensor<10x7xi32>
  %sums = linalg.matmul ins(%a, %u : tensor<5x33xi8>, tensor<33x7xi8>) outs(%c : tensor<5x7xi32>) -> tensor<5x7xi32>
  return %padded, %joined, %sums : tensor<8x10xi32>, tensor<10x7xi32>, tensor<5x7xi32>
}
