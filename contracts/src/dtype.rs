//! The names of number formats.

/// Each format's own name, then its other spellings.
const FORMATS: &[&[&str]] = &[
    &["fp64", "f64", "float64"],
    &["fp32", "f32", "float32"],
    &["fp16", "f16", "half", "float16"],
    &["bf16", "bfloat16"],
    &["int4", "i4"],
    &["int8", "i8"],
    &["int16", "i16"],
    &["int32", "i32"],
    &["int64", "i64"],
    &["uint8", "u8"],
    &["uint16", "u16"],
    &["uint32", "u32"],
    &["fp8_e4m3", "f8E4M3FN"],
    &["fp8_e5m2", "f8E5M2"],
    &["fp6_e3m2", "f6E3M2FN"],
    &["fp6_e2m3", "f6E2M3FN"],
    &["fp4_e2m1", "f4E2M1FN"],
    &["e8m0"],
    &["mxfp4"],
    &["mxfp6"],
    &["mxfp8"],
    &["mxint8"],
    &["nvfp4"],
    &["gguf_q8_0"],
    &["gguf_q6_k"],
    &["gguf_q4_k"],
];

/// The format's own name: `int8` for `i8`. `None` if no format is spelt so.
pub fn canonical(name: &str) -> Option<&'static str> {
    FORMATS.iter().find(|spellings| spellings.contains(&name)).map(|spellings| spellings[0])
}

/// Whether two names mean one format.
pub fn same(a: &str, b: &str) -> bool {
    canonical(a).unwrap_or(a) == canonical(b).unwrap_or(b)
}

/// The block-scaled formats, each with the type of its elements.
pub const BLOCK_SCALED: [(&str, &str); 3] = [("mxfp8", "f8E4M3FN"), ("mxfp6", "f6E3M2FN"), ("mxfp4", "f4E2M1FN")];

/// Every spelling of every format.
pub fn spellings() -> impl Iterator<Item = &'static str> {
    FORMATS.iter().copied().flatten().copied()
}
