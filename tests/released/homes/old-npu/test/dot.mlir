// The op parses and prints, and is dropped when nothing uses its result.
// RUN: mlir-opt --load-dialect-plugin=%dialect --canonicalize %s | FileCheck %s

// CHECK-LABEL: func.func @dot
// CHECK-NEXT: %[[SUM:.*]] = old_npu.dot %arg0, %arg1 : (i64, i64) -> i32
// CHECK-NEXT: return %[[SUM]]
func.func @dot(%a: i64, %b: i64) -> i32 {
  %unused = old_npu.dot %a, %a : (i64, i64) -> i32
  %sum = old_npu.dot %a, %b : (i64, i64) -> i32
  return %sum : i32
}
