artifact_type: mlir_oot_target_backend
target: gemmini
package_id: tiles
version: 1
language: python
authoring:
  mode: hand_curated
integrity_exempt: false
entrypoints:
  tool: tools/gemmini-opt
commands:
  emit_command_buffer:
    argv:
    - '{tool}'
    - --emit-command-buffer={output_json}
    - '{input_mlir}'
  lower_interface_to_target:
    argv:
    - '{tool}'
    - --convert-iface-to-gemmini
    - '{input_mlir}'
  lower_target_to_llvm:
    argv:
    - '{tool}'
    - --emit-target-artifact
    - '{input_mlir}'
  parse:
    argv:
    - '{tool}'
    - --verify-diagnostics
    - '{input_mlir}'
publication:
  champion: false
