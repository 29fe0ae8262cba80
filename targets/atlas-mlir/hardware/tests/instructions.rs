//! Words and text.

use merlin_atlas_hardware::Instruction;

/// The words are worked out from the formats' definitions.
#[test]
fn each_format_has_its_fields_in_place() {
    for (text, word) in [
        ("sub x1, x2, x3", 0x4031_00b3),
        ("srai x1, x2, 31", 0x41f1_5093),
        ("addi x1, x2, -1", 0xfff1_0093),
        ("sw x3, x2, -4", 0xfe31_2e23),
        ("lui x1, 589824", 0x9000_00b7),
        ("bne x1, x0, -2", 0xfe00_9ee3),
        ("jal x1, 1024", 0x0010_00ef),
        ("delay 4095", 0xfff0_1067),
        ("csrrwi x0, 3088, 1", 0xc100_d073),
        ("dma.store x1, x2, x3, 7", 0x0231_70fb),
        ("dma.wait 1", 0x0200_107f),
        ("vstore m63, x1, -8", 0xff80_bf87),
        ("vmatpop.fp8.mxu1 m2, acc1, e3", 0x0e08_6177),
        ("vunpack m62, m33, e31", 0x8b0b_ff57),
        ("vli.one m1, 65535", 0xffff_60df_u32),
    ] {
        assert_eq!(text.parse::<Instruction>().unwrap().encode(), Ok(word), "{text}");
        assert_eq!(Instruction::decode(word).unwrap().to_string(), text);
    }
}

#[test]
fn what_is_decoded_survives_its_word_and_its_text() {
    let mut random = fastrand::Rng::with_seed(1);
    let instructions: Vec<_> = (0..100_000).filter_map(|_| Instruction::decode(random.u32(..) | 3)).collect();
    assert!(instructions.len() > 10_000);
    for instruction in instructions {
        assert_eq!(Instruction::decode(instruction.encode().unwrap()), Some(instruction));
        assert_eq!(instruction.to_string().parse(), Ok(instruction));
    }
}

#[test]
fn what_no_word_means_is_refused() {
    for (text, expected) in [
        ("mul x1, x2, x3", "`mul` is no instruction"),
        ("vload x1, x2, 0", "expected `vload mN, xN, N`"),
        ("ecall 1", "expected `ecall"),
        ("delay 4096", "out of range"),
        ("add x256, x0, x0", "out of range"),
        ("vmatmul.mxu0 acc2, m0, w0", "out of range"),
        ("vadd m0, m2, m5", "odd register"),
    ] {
        let error = text.parse::<Instruction>().unwrap_err();
        assert!(error.contains(expected), "{text}: {error}");
    }
    assert_eq!([0, 0x0200_00ff].map(Instruction::decode), [None; 2]);
}
