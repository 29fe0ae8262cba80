// A capsule: relu(A x W), from fp8 to bf16. No extent is a multiple of a tile.
module attributes {merlin_iface.version = "0.1", merlin_iface.target = "atlas", merlin_iface.abi_version = "0.1"} {
  %A = merlin_iface.tensor {name = "A", role = "input"} : tensor<50x70xf8E4M3FN>
  %W = merlin_iface.tensor {name = "W", role = "weight"} : tensor<70x40xf8E4M3FN>
  %resident = merlin_iface.resident_pack %W {layout = "packed_rhs"} : (tensor<70x40xf8E4M3FN>) -> !merlin_iface.resident
  %sums = merlin_iface.matmul %A, %resident : (tensor<50x70xf8E4M3FN>, !merlin_iface.resident) -> !merlin_iface.acc<bf16>
  %Y = merlin_iface.commit %sums {name = "Y", epilogue = ["relu"], output_dtype = "bf16"} : (!merlin_iface.acc<bf16>) -> tensor<50x40xbf16>
}
