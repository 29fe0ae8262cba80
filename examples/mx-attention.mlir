// Attention on block-scaled fp8. Each operand has a scale for every 32 elements that one sum takes in a row.
module attributes {merlin_iface.version = "0.1", merlin_iface.target = "radiance", merlin_iface.abi_version = "0.1"} {
  %Q = merlin_iface.tensor {name = "Q", role = "input"} : tensor<64x128xf8E4M3FN>
  %K = merlin_iface.tensor {name = "K", role = "input"} : tensor<256x128xf8E4M3FN>
  %V = merlin_iface.tensor {name = "V", role = "input"} : tensor<256x128xf8E4M3FN>
  %Q_scale = merlin_iface.tensor {name = "Q_scale", role = "scale", scale_of = "Q", block = 32} : tensor<4x64xi8>
  %K_scale = merlin_iface.tensor {name = "K_scale", role = "scale", scale_of = "K", block = 32} : tensor<4x256xi8>
  %V_scale = merlin_iface.tensor {name = "V_scale", role = "scale", scale_of = "V", block = 32} : tensor<8x128xi8>
  %S = merlin_iface.attention_qk %Q, %K {name = "S", block_scale = "e8m0", output_dtype = "bf16"}
    : (tensor<64x128xf8E4M3FN>, tensor<256x128xf8E4M3FN>) -> tensor<64x256xbf16>
  %P = merlin_iface.softmax %S {name = "P", axis = 1, scale = 0.088388 : f32} : (tensor<64x256xbf16>) -> tensor<64x256xbf16>
  %Y = merlin_iface.attention_pv %P, %V {name = "Y", block_scale = "e8m0", output_dtype = "bf16"}
    : (tensor<64x256xbf16>, tensor<256x128xf8E4M3FN>) -> tensor<64x128xbf16>
}
