//! Where each unit takes its operands from, and puts its results.

use crate::bench;

/// fp8 for 0 to 8.
const FP8: [u8; 9] = [0, 0x38, 0x40, 0x44, 0x48, 0x4a, 0x4c, 0x4e, 0x50];

fn left(row: usize, column: usize) -> usize {
    (3 * row + column * column) % 7 % 3
}

fn right(row: usize, column: usize) -> usize {
    (row + 2 * column) % 5 % 2
}

/// Runs with those tiles as fp8 in m0 and m1, and `left` as bf16 in m2 and m3. Checks the pair m4, by row and column.
#[track_caller]
fn check(program: &str, expected: impl Fn(usize, usize) -> usize) {
    let mut bench = bench();
    let tiles = [left, right].into_iter().flat_map(|tile| (0..1024).map(move |at| FP8[tile(at / 32, at % 32)]));
    bench.atlas.vmem()[..2048].copy_from_slice(&tiles.collect::<Vec<_>>());
    let program = format!(
        "seli e0, 127; seli e1, 128; vload m0, x0, 0; vload m1, x0, 8; vmatpush.acc.fp8.mxu0 acc1, m0; \
         vmatpop.bf16.mxu0 m2, acc1; {program}; vstore m4, x0, 0; vstore m5, x0, 8"
    );
    bench.run(&program.replace(';', "; delay 128;"));
    for (at, bytes) in bench.atlas.vmem()[..2048].as_chunks().0.iter().enumerate() {
        let (row, column) = (at / 16 % 32, at / 512 * 16 + at % 16);
        let found = f32::from_bits(u32::from(u16::from_le_bytes(*bytes)) << 16);
        assert_eq!(found, expected(row, column) as f32, "{program}: row {row}, column {column}");
    }
}

#[test]
fn a_row_of_weights_is_a_column_of_the_product() {
    let dot = |row, column| (0..32).map(|k| left(row, k) * right(column, k)).sum::<usize>();
    for unit in ["mxu0", "mxu1"] {
        let program = |product| {
            format!(
                "vmatpush.weight.{unit} w1, m1; vmatpush.acc.bf16.{unit} acc0, m2; {product}.{unit} acc0, m0, w1; \
                 vmatpop.bf16.{unit} m4, acc0"
            )
        };
        check(&program("vmatmul"), dot);
        check(&program("vmatmul.acc"), |row, column| left(row, column) + dot(row, column));
    }
}

#[test]
fn tiles_move_and_scale() {
    let widened = "vmatpush.acc.fp8.mxu1 acc0, m9; vmatpop.bf16.mxu1 m4, acc0";
    check(&format!("vtrpose m9, m0; {widened}"), |row, column| left(column, row));
    check(&format!("vmatpop.fp8.mxu0 m9, acc1, e1; {widened}"), |row, column| 2 * left(row, column));
    check("vpack m9, m2, e0; vunpack m4, m9, e1", |row, column| 2 * left(row, column));
    // Unpacking keeps the order of storage, which is not the split one.
    check("vunpack m4, m0, e0", |row, column| left(column / 16 * 16 + row / 2, row % 2 * 16 + column % 16));
}

#[test]
fn the_vector_unit_maps_folds_and_fills() {
    check("vsquare m4, m2; vsub m4, m4, m2", |row, column| left(row, column).pow(2) - left(row, column));
    check("vredsum.row m4, m2", |row, _| (0..32).map(|column| left(row, column)).sum());
    check("vredsum m4, m2", |_, column| (0..32).map(|row| left(row, column) + left(row, column ^ 16)).sum());
    check("vli.all m4, 0x4000; vli.row m4, 0x3f80", |row, _| (row == 0).into());
    check("vli.all m4, 0x4000; vli.col m5, 0x3f80", |_, column| if column < 16 { 2 } else { (column == 16).into() });
    check("vli.one m4, 0x3f80", |row, column| (row + column == 0).into());
}
