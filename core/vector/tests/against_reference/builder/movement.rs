//! Loads, stores, moves, views of registers, and loops.

use super::*;
use DType::*;

fn numbers(dtype: DType, values: impl IntoIterator<Item = i64>) -> Tensor {
    tensor(dtype, &values.into_iter().map(Int).collect::<Vec<_>>())
}

#[test]
fn memory_and_moves() {
    let mut suite = Suite::default();
    for dtype in [U8, I16, F32, I64] {
        let ([a, b], size) = ([0, 1].map(|operand| samples(dtype, operand)), dtype.size() as i64);
        suite.in_every_mode("splat", &[dtype], dtype, |_| Int(42), |v, x| v.splat(x[0].ty, 42));

        let picked = |lanes: [usize; 4]| tensor(dtype, &lanes.map(|lane| a[lane]));
        suite.add("load_strided", &[dtype], picked([6, 4, 2, 0]), move |code, at, out| {
            let x = code.lanes(4).load_strided(ty(dtype), at[0].plus(6 * size), -2 * size);
            code.lanes(4).store(out, x);
        });
        suite.add("store_strided", &[dtype], picked([3, 2, 1, 0]), move |code, at, out| {
            let x = code.lanes(4).load(ty(dtype), at[0].clone());
            code.lanes(4).store_strided(out.plus(3 * size), -size, x);
        });
        suite.add("indexed", &[dtype], picked([1, 0, 3, 2]), move |code, at, out| {
            let mut v = code.lanes(4);
            let positions = v.indices(ty(I16));
            let flipped = v.xor(positions, 1);
            let offsets = v.mul(flipped, size);
            let x = v.load_indexed(dtype, at[0].clone(), offsets);
            v.store(out, x);
        });
        let sparse: Vec<_> = (0..VL).map(|lane| if MASK[lane] == 1 { b[lane] } else { a[lane] }).collect();
        for access in ["unit", "strided", "indexed"] {
            suite.add(&format!("masked {access}"), &[dtype; 2], tensor(dtype, &sparse), move |code, at, out| {
                let (x, from) = (load(code, &[dtype; 2], at), at[1].clone());
                let mut v = code.lanes(VL);
                let positions = v.indices(ty(U8));
                let offsets = v.mul(positions, size);
                let loaded = match access {
                    "unit" => v.masked(x[2], x[0]).load(ty(dtype), from),
                    "strided" => v.masked(x[2], x[0]).load_strided(ty(dtype), from, size),
                    _ => v.masked(x[2], x[0]).load_indexed(dtype, from, offsets),
                };
                v.store(out, loaded);
            });
        }
    }
    suite.in_every_mode("indices", &[I32], I32, |lane| Int(lane as i64), |v, x| v.indices(x[0].ty));
    let bytes = tensor(F32, &samples(F32, 0)[..2]).bytes().clone();
    let seen_as = |dtype: DType| Tensor::from_bytes(TensorType::new([8 / dtype.size()], dtype), bytes.clone()).unwrap();
    for dtype in [I8, U16, I32, F64] {
        suite.once("reinterpret", &[F32], seen_as(dtype), move |v, x| v.code.reinterpret(x[0], dtype));
    }
    suite.check();
}

#[test]
fn strips_cover_every_type_and_variables_cross_loops() {
    const COUNT: usize = 150;
    let mut suite = Suite::default();
    let types = [U8, I16, I32, I64].into_iter().flat_map(|dtype| Lmul::ALL.map(|lmul| Type::checked(dtype, lmul)));
    for ty in types.flatten() {
        // The last element shows that no strip runs over.
        let expected = numbers(ty.element, (0..COUNT as i64).chain([0]));
        suite.add(&format!("strips at {ty}"), &[], expected, move |code, _, out| {
            code.strips(COUNT, ty.lanes(128), |code, start, vl| {
                let mut v = code.lanes(vl);
                let positions = v.indices(ty);
                let positions = v.add(positions, &start);
                v.store(out.plus(start * ty.element.size()), positions);
            });
        });
    }
    suite.add("variables", &[], numbers(I32, [3, 3, 3, 2, 2, 2, 2, 2]), |code, _, out| {
        let zeros = code.lanes(LANES).splat(ty(I32), 0);
        let visits = code.mutable(zeros);
        code.strips(3 * LANES + 3, LANES, |code, start, vl| {
            code.when(start.equals(0).equals(0), |code| {
                let next = code.lanes(vl).keeping(visits).add(visits, 1);
                code.set(visits, next);
            });
        });
        code.lanes(LANES).store(out, visits);
    });
    suite.check();
}
