// A dispatch of IREE's becomes a call of a library that holds Gemmini's instructions.
// RUN: rm -rf %t && grep -v "^//" %s | merlin iree hook --target gemmini --dump-dir %t | FileCheck %s
// RUN: FileCheck %s --check-prefix=LINALG < %t/product/linalg.mlir
// RUN: FileCheck %s --check-prefix=PASSES < %t/product/03-recognise-nests.json
// RUN: merlin compile %t/product/linalg.mlir --target gemmini --emit mlir -o - | FileCheck %s --check-prefix=GEMMINI

// CHECK: {{^  }}hal.executable.variant {{.*}} objects([#hal.executable.object<{path = "[[SYMBOL:merlin_[0-9a-f]+_run]].o", data = dense<"0x
// CHECK: {{^}}hal.return %one, %one, %one
// CHECK: {{^}}llvm.func hidden @[[SYMBOL]](!llvm.ptr, !llvm.ptr, !llvm.ptr) attributes {hal.import.static}
// CHECK-NOT: linalg.
// CHECK: llvm.call @[[SYMBOL]](

// LINALG: func.func @main(%0: tensor<16x32xi8>, %1: tensor<32x16xi8>) -> (tensor<16x16xi32>)
// LINALG: linalg.matmul
// PASSES: "CONTRACT"
// GEMMINI: gemmini.mvin
// GEMMINI: gemmini.preload
// GEMMINI: gemmini.compute_preloaded
// GEMMINI: gemmini.mvout

// Whatever it declines comes back byte for byte.
// RUN: grep -v '^//' %s > %t/bare
// RUN: for edit in s/riscv64/x86_64/ s/lp64d/lp64/ 's/16x32x/?x32x/' s/xi8/xi4/ s/linalg.matmul/linalg.unknown/ 's/i8/f32/g; s/i32/f32/g; s/0 : f32/0.0 : f32/' 's/^ *//' '/store/d' '/^hal/d'; do \
// RUN:   sed "$edit" %t/bare > %t/edited && merlin iree hook --target gemmini --log %t/log < %t/edited | cmp - %t/edited || exit; done
// RUN: FileCheck %s --check-prefix=DECLINED < %t/log

// DECLINED: product: declined: IREE compiles it for another CPU than riscv64
// DECLINED-NEXT: another ABI than lp64d
// DECLINED-NEXT: known only at run time
// DECLINED-NEXT: IREE stores i4 in its own way
// DECLINED-NEXT: linalg.unknown
// DECLINED-NEXT: the array multiplies 8-bit integers, not f32
// DECLINED-NEXT: not indented as IREE prints it
// DECLINED-NEXT: it stores nothing
// DECLINED-NEXT: it is no hal.executable

#layout = #hal.pipeline.layout<bindings = [#hal.pipeline.binding<storage_buffer, "ReadOnly|Indirect">, #hal.pipeline.binding<storage_buffer, "ReadOnly|Indirect">, #hal.pipeline.binding<storage_buffer, Indirect>], flags = Indirect>
hal.executable private @product {
  hal.executable.variant public @riscv target(<"llvm-cpu", "embedded-elf-riscv_64", {target_abi = "lp64d", target_triple = "riscv64-unknown-unknown-eabi-elf"}>) {
    hal.executable.export public @entry ordinal(0) layout(#layout) count(%arg0: !hal.device) -> (index, index, index) {
      %x, %y, %z = iree_tensor_ext.dispatch.workgroup_count_from_slice()
      hal.return %x, %y, %z : index, index, index
    }
    builtin.module {
      func.func @entry() {
        %c0 = arith.constant 0 : index
        %zero = arith.constant 0 : i32
        %0 = hal.interface.binding.subspan layout(#layout) binding(0) alignment(64) offset(%c0) : !iree_tensor_ext.dispatch.tensor<readonly:tensor<16x32xi8>>
        %1 = hal.interface.binding.subspan layout(#layout) binding(1) alignment(64) offset(%c0) : !iree_tensor_ext.dispatch.tensor<readonly:tensor<32x16xi8>>
        %2 = hal.interface.binding.subspan layout(#layout) binding(2) alignment(64) offset(%c0) : !iree_tensor_ext.dispatch.tensor<writeonly:tensor<16x16xi32>>
        %a = iree_tensor_ext.dispatch.tensor.load %0, offsets = [0, 0], sizes = [16, 32], strides = [1, 1] : !iree_tensor_ext.dispatch.tensor<readonly:tensor<16x32xi8>> -> tensor<16x32xi8>
        %b = iree_tensor_ext.dispatch.tensor.load %1, offsets = [0, 0], sizes = [32, 16], strides = [1, 1] : !iree_tensor_ext.dispatch.tensor<readonly:tensor<32x16xi8>> -> tensor<32x16xi8>
        %empty = tensor.empty() : tensor<16x16xi32>
        %zeros = linalg.fill ins(%zero : i32) outs(%empty : tensor<16x16xi32>) -> tensor<16x16xi32>
        %sums = linalg.matmul ins(%a, %b : tensor<16x32xi8>, tensor<32x16xi8>) outs(%zeros : tensor<16x16xi32>) -> tensor<16x16xi32>
        iree_tensor_ext.dispatch.tensor.store %sums, %2, offsets = [0, 0], sizes = [16, 16], strides = [1, 1] : tensor<16x16xi32> -> !iree_tensor_ext.dispatch.tensor<writeonly:tensor<16x16xi32>>
        return
      }
    }
  }
}
