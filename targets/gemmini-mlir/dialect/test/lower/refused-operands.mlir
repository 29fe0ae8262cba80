// RUN: gemmini-opt %s --lower-gemmini --verify-diagnostics

func.func @dynamic(%a: memref<?x4xi8>, %b: memref<4x4xi8>, %d: memref<?x4xi32>) {
  // expected-error @+1 {{is tiled at compile time, so it needs static sizes, not memref<?x4xi8>; memref.cast it to them}}
  gemmini.tile_matmul %a %b %a %d : memref<?x4xi8> memref<4x4xi8> memref<?x4xi8> memref<?x4xi32>
  return
}

func.func @computed(%i: memref<1x3x3x1xi8>, %w: memref<9x1xi8>, %b: memref<1xi32>, %o: memref<1x1xi8>, %n: i64) {
  // expected-error @+1 {{is tiled at compile time, so its outRowDim must be an arith.constant; try --canonicalize}}
  gemmini.tile_conv %i %w %b %o %n %n %n : memref<1x3x3x1xi8> memref<9x1xi8> memref<1xi32> memref<1x1xi8> i64 i64 i64
  return
}

func.func @floats(%m: memref<4x4xf32>) {
  // expected-error @+1 {{has f32 elements, but this Gemmini holds i8 and sums in i32; quantise the data, or keep it on the CPU}}
  gemmini.tile_matmul %m %m %m %m : memref<4x4xf32> memref<4x4xf32> memref<4x4xf32> memref<4x4xf32>
  return
}

func.func @unsigned(%m: memref<4x4xui8>) {
  // expected-error @+1 {{has ui8 elements, but Gemmini's are signed; subtract a zero point}}
  gemmini.tile_matmul %m %m %m %m {lowD = true} : memref<4x4xui8> memref<4x4xui8> memref<4x4xui8> memref<4x4xui8>
  return
}

!Huge = memref<65536x65536xi8>
func.func @huge(%m: !Huge) {
  // expected-error @+1 {{takes 1073741824 elements at most, not memref<65536x65536xi8>; split it with memref.subview}}
  gemmini.tile_matmul %m %m %m %m {lowD = true} : !Huge !Huge !Huge !Huge
  return
}

func.func @transfers(%far: memref<4x4xi8, 1>, %any: memref<4x4xi8, strided<[?, ?]>>, %tall: memref<17x4xi8>, %row: i64) {
  // expected-error @+1 {{needs strided memrefs in the default memory space, not memref<4x4xi8, 1>; copy it into one}}
  gemmini.mvin %far %row : memref<4x4xi8, 1> i64
  // expected-error @+1 {{needs adjacent columns, which memref<4x4xi8, strided<[?, ?]>> may not have; memref.cast or copy it}}
  gemmini.mvin %any %row : memref<4x4xi8, strided<[?, ?]>> i64
  // expected-error @+1 {{moves at most 16 rows of 64 elements, not memref<17x4xi8>; split it with memref.subview}}
  gemmini.mvin %tall %row : memref<17x4xi8> i64
  return
}

func.func @beyond(%m: memref<4x4xi8>) {
  %row = arith.constant 0x80000400 : i64
  // expected-error @+1 {{names row 1024 of the accumulator, which has 1024 rows; use a lower address}}
  gemmini.mvout %m %row : memref<4x4xi8> i64
  return
}

// expected-error @+1 {{is outside any function, so it would never run; put it in a func.func}}
gemmini.fence
%loose = memref.alloc() : memref<4xi8>
// expected-error @+1 {{is outside any function}}
gemmini.print %loose : memref<4xi8>
