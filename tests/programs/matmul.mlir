module attributes {merlin_iface.version = "0.1", merlin_iface.target = "gemmini", merlin_iface.abi_version = "0.1"} {
  %weights = merlin_iface.tensor {name = "W", role = "weight"} : tensor<3x2xi8>
  %rows = merlin_iface.tensor {name = "A", role = "input"} : tensor<2x3xi8>
  %packed = merlin_iface.resident_pack %weights {layout = "packed_rhs"} : (tensor<3x2xi8>) -> !merlin_iface.resident
  %sums = merlin_iface.matmul %rows, %packed : (tensor<2x3xi8>, !merlin_iface.resident) -> !merlin_iface.acc<i32>
  %product = merlin_iface.commit %sums {name = "Y", epilogue = [], output_dtype = "i32"} : (!merlin_iface.acc<i32>) -> tensor<2x2xi32>
  merlin_iface.evict %packed : (!merlin_iface.resident) -> ()
}
