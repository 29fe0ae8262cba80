# The same accelerator with a vector unit beside its array.
compute_units:
  - {name: lanes, kind: vector, dtypes: [fp16], ops: [elementwise]}
hardware_promises: [ieee_float]
