schema: merlin.provider.v2
id: npu-vector-support
target: npu_vector
role: support
extends: {target: npu}
