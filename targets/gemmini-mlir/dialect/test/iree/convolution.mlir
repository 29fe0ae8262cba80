// A convolution as IREE hands it over: channels first, with no batch, with its requantisation and ReLU fused into one nest,
// and stored inside the next layer's padded input.
// RUN: rm -rf %t && grep -v "^//" %s | merlin iree hook --target gemmini --dump-dir %t | FileCheck %s
// RUN: FileCheck %s --check-prefix=CUT < %t/layer/02-cut-nests.json
// RUN: FileCheck %s --check-prefix=FUSED --implicit-check-not=f32 < %t/layer/15-fuse-maps.json
// RUN: merlin compile %t/layer/linalg.mlir --target gemmini --emit mlir -o - | FileCheck %s --check-prefix=GEMMINI
// RUN: merlin run %t/layer/linalg.mlir --target gemmini --require-offload

// CHECK: {{^}}llvm.mlir.global internal @{{.*}} : !llvm.array<8192 x i8>
// CHECK: llvm.call @merlin_
// CHECK-COUNT-3: scf.for
// CHECK: llvm.store

// CUT: .rounded
// FUSED: "CONVOLVE"
// FUSED: "scale"
// FUSED: "clamp"
// GEMMINI: gemmini.preload
// GEMMINI: gemmini.compute_preloaded
// GEMMINI: gemmini.mvout

#layout = #hal.pipeline.layout<bindings = [#hal.pipeline.binding<storage_buffer, "ReadOnly|Indirect">, #hal.pipeline.binding<storage_buffer, Indirect>], flags = Indirect>
hal.executable private @layer {
  hal.executable.variant public @riscv target(<"llvm-cpu", "embedded-elf-riscv_64", {target_abi = "lp64d", target_triple = "riscv64-unknown-unknown-eabi-elf"}>) {
    hal.executable.export public @entry ordinal(0) layout(#layout) count(%arg0: !hal.device) -> (index, index, index) {
      %x, %y, %z = iree_tensor_ext.dispatch.workgroup_count_from_slice()
      hal.return %x, %y, %z : index, index, index
    }
    builtin.module {
      func.func @entry() {
        %c0 = arith.constant 0 : index
        %zero = arith.constant 0 : i32
        %weights = arith.constant dense<3> : tensor<32x16x3x3xi8>
        %step = arith.constant 6.400000e+01 : f32
        %least = arith.constant -1.280000e+02 : f32
        %most = arith.constant 1.270000e+02 : f32
        %nothing = arith.constant 0.000000e+00 : f32
        %0 = hal.interface.binding.subspan layout(#layout) binding(0) alignment(64) offset(%c0) : !iree_tensor_ext.dispatch.tensor<readonly:tensor<16x18x18xi8>>
        %1 = hal.interface.binding.subspan layout(#layout) binding(1) alignment(64) offset(%c0) : !iree_tensor_ext.dispatch.tensor<readwrite:tensor<32x18x18xi8>>
        %image = iree_tensor_ext.dispatch.tensor.load %0, offsets = [0, 0, 0], sizes = [16, 18, 18], strides = [1, 1, 1] : !iree_tensor_ext.dispatch.tensor<readonly:tensor<16x18x18xi8>> -> tensor<16x18x18xi8>
        %empty = tensor.empty() : tensor<32x16x16xi32>
        %zeros = linalg.fill ins(%zero : i32) outs(%empty : tensor<32x16x16xi32>) -> tensor<32x16x16xi32>
        %sums = linalg.generic {indexing_maps = [affine_map<(f, y, x, c, i, j) -> (c, y + i, x + j)>, affine_map<(f, y, x, c, i, j) -> (f, c, i, j)>, affine_map<(f, y, x, c, i, j) -> (f, y, x)>], iterator_types = ["parallel", "parallel", "parallel", "reduction", "reduction", "reduction"]} ins(%image, %weights : tensor<16x18x18xi8>, tensor<32x16x3x3xi8>) outs(%zeros : tensor<32x16x16xi32>) {
        ^bb0(%pixel: i8, %weight: i8, %sum: i32):
          %lhs = arith.extsi %pixel : i8 to i32
          %rhs = arith.extsi %weight : i8 to i32
          %product = arith.muli %lhs, %rhs : i32
          %next = arith.addi %sum, %product : i32
          linalg.yield %next : i32
        } -> tensor<32x16x16xi32>
        %room = tensor.empty() : tensor<32x16x16xi8>
        %bytes = linalg.generic {indexing_maps = [affine_map<(f, y, x) -> (f, y, x)>, affine_map<(f, y, x) -> (f, y, x)>], iterator_types = ["parallel", "parallel", "parallel"]} ins(%sums : tensor<32x16x16xi32>) outs(%room : tensor<32x16x16xi8>) {
        ^bb0(%sum: i32, %unused: i8):
          %real = arith.sitofp %sum : i32 to f32
          %first0 = arith.divf %real, %step : f32
          %first1 = math.roundeven %first0 : f32
          %first2 = arith.maxnumf %first1, %least : f32
          %first3 = arith.minnumf %first2, %most : f32
          %first = arith.fptosi %first3 : f32 to i8
          %steps = arith.sitofp %first : i8 to f32
          %again = arith.mulf %steps, %step : f32
          %positive = arith.cmpf ugt, %again, %nothing : f32
          %active = arith.select %positive, %again, %nothing : f32
          %second0 = arith.divf %active, %step : f32
          %second1 = math.roundeven %second0 : f32
          %second2 = arith.maxnumf %second1, %least : f32
          %second3 = arith.minnumf %second2, %most : f32
          %second = arith.fptosi %second3 : f32 to i8
          linalg.yield %second : i8
        } -> tensor<32x16x16xi8>
        iree_tensor_ext.dispatch.tensor.store %bytes, %1, offsets = [0, 1, 1], sizes = [32, 16, 16], strides = [1, 1, 1] : tensor<32x16x16xi8> -> !iree_tensor_ext.dispatch.tensor<readwrite:tensor<32x18x18xi8>>
        return
      }
    }
  }
}
