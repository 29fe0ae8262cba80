// What we cannot compile is declined in the command buffer, which the commands before it must let a grader reach.
// RUN: gemmini-opt %s --verify-diagnostics >/dev/null
// RUN: gemmini-opt %s --convert-iface-to-gemmini 2>&1 | FileCheck %s --check-prefix=CONVERT
// RUN: gemmini-opt %s --convert-iface-to-gemmini --emit-command-buffer=- | FileCheck %s
// RUN: not gemmini-opt %s --convert-iface-to-gemmini --emit-target-artifact

// CONVERT: warning: the program is left as it is: no op computes the result
// CHECK: "commands": []
// CHECK: "declined"
// CHECK-NEXT: "reason": "no op computes the result
module attributes {merlin_iface.version = "0.1", merlin_iface.target = "gemmini", merlin_iface.abi_version = "0.1"} {
  %Y = merlin_iface.tensor {name = "Y", role = "output", data = [[1, 2]]} : tensor<1x2xi8>
}
