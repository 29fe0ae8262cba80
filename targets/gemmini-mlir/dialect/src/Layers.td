// Ops on whole memrefs, which lowering expands.

def TileMatMulOp : Gemmini_Op<"tile_matmul"> {
  let summary = "Multiplies matrices of any size";
  let description = [{
    Computes C = act(A × B + D) × `accScale`, rounded and saturated. A is I × K, B is K × J, and C and D are I × J.

    - `aTranspose` and `bTranspose` say that A is stored as K × I, and B as J × K.
    - `aScaleFactor`, `bScaleFactor` and `dScaleFactor` multiply each operand as it is loaded.
    - `repeatingBias` adds the first row of D to every row. D may then be 1 × J.
    - `fullC` makes C as wide as the accumulator, and `lowD` makes D as narrow as A.
    - `bertScale` is the real value of one step of the sums, for GELU and softmax.
    - `weightA` is the share of memory requests that A's loads get. It changes no result.

    ```mlir
    gemmini.tile_matmul %a %b %c %d {act = 1} : memref<8x32xi8> memref<32x4xi8> memref<8x4xi8> memref<8x4xi32>
    ```
  }];
  let arguments = (ins
    Arg<Numbers<2>, "A", [MemRead]>:$aArray,
    Arg<Numbers<2>, "B", [MemRead]>:$bArray,
    Arg<Numbers<2>, "C", [MemWrite]>:$cArray,
    Arg<Numbers<2>, "D", [MemRead]>:$dArray,
    Scale:$aScaleFactor, Scale:$bScaleFactor, Scale:$dScaleFactor,
    Activation:$act,
    Scale:$accScale,
    BertScale:$bertScale,
    Flag:$repeatingBias, Flag:$aTranspose, Flag:$bTranspose, Flag:$fullC, Flag:$lowD,
    Default<Bits<8>, 0>:$weightA,
    Default<Dataflow, 1>:$dataflow);
  let assemblyFormat = [{
    $aArray $bArray $cArray $dArray attr-dict `:` type($aArray) type($bArray) type($cArray) type($dArray)
  }];
}

def TileConvOp : Gemmini_Op<"tile_conv"> {
  let summary = "Convolves images of any size with a square kernel";
  let description = [{
    Computes act(input ∗ weights + bias) × `scale`, rounded and saturated, and then a max pool unless `poolSize` is 0.
    An output of `i32` takes the sums as they are or, with `accumulate`, adds them to what it holds.

    - `padding` surrounds the input with zeros, and `inputDilation` puts zeros between its pixels.
    - `bertScale` is as in `tile_matmul`.
    - `wrot180` turns the kernel by half a turn.
    - Each `trans` flag permutes the axes of an operand in memory, as its digits say: `transInput3120` stores the
      input as channel, row, column, batch. The operand's type still lists the usual order.

    ```mlir
    gemmini.tile_conv %input %weights %bias %output %c6 %c6 %c3 {act = 1}
        : memref<1x8x8x2xi8> memref<18x4xi8> memref<4xi32> memref<36x4xi8> i64 i64 i64
    ```
  }];
  let arguments = (ins
    Arg<Shaped<4, "batch × rows × columns × channels">, "", [MemRead]>:$input,
    Arg<Shaped<2, "(kernel rows · kernel columns · channels) × filters">, "", [MemRead]>:$weights,
    Arg<Shaped<1, "one for each filter">, "", [MemRead]>:$bias,
    Arg<Shaped<2, "(batch · rows · columns) × filters, after pooling">, "", [MemRead, MemWrite]>:$output,
    Number<"the output's rows before pooling">:$outRowDim,
    Number<"the output's columns before pooling">:$outColDim,
    Number<"the kernel's side">:$kernelDim,
    Scale:$scale,
    Default<AtLeast<1>, 1>:$stride,
    Default<AtLeast<1>, 1>:$inputDilation,
    Default<AtLeast<1>, 1>:$kernelDilation,
    Default<AtLeast<0>, 0>:$padding,
    Flag:$wrot180, Flag:$transOutput1203, Flag:$transInput3120, Flag:$transWeight1203, Flag:$transWeight0132,
    Activation:$act,
    Default<AtLeast<0>, 0>:$poolSize,
    Default<AtLeast<0>, 0>:$poolStride,
    Default<AtLeast<0>, 0>:$poolPadding,
    BertScale:$bertScale,
    Flag:$accumulate);
  let assemblyFormat = [{
    $input $weights $bias $output $outRowDim $outColDim $kernelDim attr-dict
    `:` type($input) type($weights) type($bias) type($output) type($outRowDim) type($outColDim) type($kernelDim)
  }];
}

def Printable : Type<MemRefOf<[AnyInteger, Index, AnyFloat]>.predicate,
                     "a ranked memref of integers or floats", "::mlir::MemRefType">;

def PrintOp : Gemmini_Op<"print", [MemWrite]> {
  let summary = "Prints a memref on the console";
  let description = [{
    ```mlir
    gemmini.print %c : memref<8x4xi8>
    ```
  }];
  let arguments = (ins Arg<Printable, "the values", [MemRead]>:$input);
  let assemblyFormat = "$input attr-dict `:` type($input)";
}
