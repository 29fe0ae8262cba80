//! Reading `gemmini_params.h`.

use merlin_contracts::{Facts, GemminiParams};

const HEADER: &str = include_str!("../../../examples/contracts/gemmini_params.h");

fn edited(from: &str, to: &str) -> Result<GemminiParams, String> {
    assert!(HEADER.contains(from));
    GemminiParams::from_header(&HEADER.replace(from, to)).map_err(|error| error.to_string())
}

#[test]
fn a_header_gives_sizes_types_and_features() {
    let params = edited("", "").unwrap();
    assert_eq!(Vec::from_iter(&params.features), ["ACC_READ_FULL_WIDTH"]);
    assert_eq!((params.custom_opcode, params.accumulator_scale.unwrap().dtype), (Some(0x7b), "f32"));
    let facts = Facts::from_json(&params.to_facts().to_string()).unwrap();
    let sizes: Vec<_> = facts.memories.iter().map(|memory| (memory.bytes, memory.depth)).collect();
    assert_eq!(sizes, [(65536, Some(2048)), (16384, Some(256))]);
    assert_eq!(facts.datapath("input").unwrap().dtype, "i8");
}

#[test]
fn other_spellings_mean_the_same() {
    for (from, to) in [
        ("\n", "\r\n"),
        ("\n", "\r"),
        ("// The", "\u{feff}// The"),
        ("#define DIM 8", "  #  define\tDIM \\\n (0x8U) // was 16"),
        ("#define DIM 8", "#define DIM 010\n/* once\n#define DIM 16\n*/"),
        ("#define DIM 8", "#define DIM (BANK_NUM + 2 * 6 - 4 - 8 << 1)"),
        ("#define DIM 8", "#if 0\n#define DIM 4\n#elif !defined(BIG)\n#define DIM 8\n#else\n#define DIM 32\n#endif"),
        ("typedef int8_t elem_t;", "typedef signed char byte; typedef byte elem_t;\n#define SCALE(x)"),
    ] {
        assert_eq!(edited(from, to), edited("", ""), "{to}");
    }
}

#[test]
fn a_narrow_float_is_not_its_storage_type() {
    let declaration = "typedef uint16_t elem_t;\n#define ELEM_T_EXP_BITS 8\n#define ELEM_T_SIG_BITS 8";
    let input = edited("typedef int8_t elem_t;", declaration).unwrap().input;
    assert_eq!((input.dtype, input.bytes), ("bf16", 2));
}

#[test]
fn what_is_unclear_is_refused() {
    for (from, to, cause) in [
        ("#define DIM 8", "", "does not define DIM"),
        ("DIM 8", "DIM DIM", "not `DIM` at line 6"),
        ("DIM 8", "DIM 8/0", "DIM must be a whole number"),
        ("DIM 8", "DIM 0", "from 1 to"),
        ("int8_t", "posit", "elem_t is `posit`"),
        ("#define DIM 8", "#if BIG > 1\n#endif", "cannot decide `#if BIG > 1`"),
        ("#endif", "", "cut short"),
    ] {
        let error = edited(from, to).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}
