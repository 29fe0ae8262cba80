// What we cannot compile is declined in the command buffer, which the commands before it must let a grader reach.
// RUN: gemmini-opt %s --verify-diagnostics >/dev/null
// RUN: gemmini-opt %s --convert-iface-to-gemmini 2>&1 | FileCheck %s --check-prefix=CONVERT
// RUN: gemmini-opt %s --convert-iface-to-gemmini --emit-command-buffer=- | FileCheck %s
// RUN: not gemmini-opt %s --convert-iface-to-gemmini --emit-target-artifact

// CONVERT: warning: the program is left as it is: tensor `Q`: f4E2M1FN is not supported
// CHECK: "commands": []
// CHECK: "declined"
// CHECK-NEXT: "reason": "tensor `Q`: f4E2M1FN is not supported
module attributes {merlin_iface.version = "0.1", merlin_iface.target = "gemmini", merlin_iface.abi_version = "0.1"} {
  %Q = merlin_iface.tensor {name = "Q", role = "input"} : tensor<16x16xf4E2M1FN>
  %Y = merlin_iface.attention_qk %Q, %Q {name = "Y", output_dtype = "f32"} : (tensor<16x16xf4E2M1FN>, tensor<16x16xf4E2M1FN>) -> tensor<16x16xf32>
}
