schema: merlin.provider_compose.v1
target: npu_vector
provider_id: npu-vector-support
base:
  target: npu
  revision: null
  pinned: null
  repo: null
  contract_sha256: 8716d47f108182e5d1ad3b0771087a84fd6d151faff462dc1a89a23938744165
overlay:
  path: contracts/overlay.yaml
  sha256: cbf47f3f8c596bab8b7218a5fc7be68aa2f561015a37f466946c62f138ea78b5
effective:
  path: contracts/target_contract.yaml
  sha256: c651dceb0470d19398e1db356fcc5c27261a14ce48a84c7659ded4fa515fddbd
