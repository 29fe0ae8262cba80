# An imaginary accelerator. Its sizes and element types are in rtl_facts/facts.json.
name: npu
facts_source: rtl
memory_model: {resident: true}
hardware_promises: [sums_never_saturate]
