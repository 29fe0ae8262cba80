#![no_main]
libfuzzer_sys::fuzz_target!(|data: &[u8]| { _ = merlin_fuzz::tflite(data) });
