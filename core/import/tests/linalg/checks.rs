//! What MLIR leaves undefined, or asserts, becomes a check of the inputs.

use crate::{import, options};
use merlin_buffer::{Scalar, Tensor};

/// `body` starts on line 2, reads the indices `%i` and the table `%t`, and defines `%r`.
#[track_caller]
fn check(body: &str, valid: [i64; 2], invalid: [i64; 2], expected: &str) {
    let text = format!(
        "func.func @f(%i: tensor<2xindex>, %t: tensor<5xi32>) -> tensor<2xi32> {{ %e = tensor.empty() : tensor<2xi32>
         {body}
         return %r : tensor<2xi32> }}"
    );
    let program = import(&text, &options(&[])).unwrap();
    let outcome = |indices: [i64; 2]| {
        let indices = Tensor::from_fn(program.type_of("i").clone(), |at| Scalar::Int(indices[at]));
        program.check_inputs(&[indices, program.default_input("t")]).map_err(|violation| violation.to_string())
    };
    assert_eq!((outcome(valid), outcome(invalid)), (Ok(()), Err(expected.into())));
}

/// A map over `%i`, whose body makes `%y` of `%x`.
fn map(body: &str) -> String {
    format!(
        "%r = linalg.map ins(%i : tensor<2xindex>) outs(%e : tensor<2xi32>) (%x: index, %o: i32) {{
           %zero = arith.constant 0 : index
           {body}
           linalg.yield %y : i32 }}"
    )
}

const FIRST: &str = "%zero = arith.constant 0 : index %x = tensor.extract %i[%zero] : tensor<2xindex>";

#[test]
fn a_read_and_the_assertion_before_it() {
    let read = "%y = tensor.extract %t[%x] : tensor<5xi32>";
    check(&map(read), [0, 4], [1, 5], "map@2: the index 5 is outside the range 0 to 4");
    let asserted = format!("%ok = arith.cmpi sge, %x, %zero : index cf.assert %ok, \"negative\" {read}");
    let both = "map@2: the assertion \"negative\" fails, and the index -1 is outside the range 0 to 4";
    check(&map(&asserted), [0, 4], [-1, 0], both);
}

#[test]
fn only_the_branch_that_is_taken_counts() {
    let guarded = "%c = arith.cmpi slt, %x, %zero : index
        %y = scf.if %c -> i32 { scf.yield %o : i32 } else { %v = tensor.extract %t[%x] : tensor<5xi32> scf.yield %v : i32 }";
    check(&map(guarded), [-9, 4], [-9, 9], "map@2: the index 9 is outside the range 0 to 4");
}

#[test]
fn a_reduction_keeps_its_first_fault() {
    let sum = "%r = linalg.generic {indexing_maps = [affine_map<(m, k) -> (k)>, affine_map<(m, k) -> (m)>],
          iterator_types = [\"parallel\", \"reduction\"]} ins(%i : tensor<2xindex>) outs(%e : tensor<2xi32>) {
        ^bb0(%x: index, %o: i32):
          %v = tensor.extract %t[%x] : tensor<5xi32>
          %y = arith.addi %o, %v : i32
          linalg.yield %y : i32 } -> tensor<2xi32>";
    check(sum, [4, 0], [7, 0], "generic@2: the index 7 is outside the range 0 to 4");
}

#[test]
fn slices_and_stores_at_offsets_that_are_known_late() {
    let slice = format!("{FIRST}\n%r = tensor.extract_slice %t[%x][2][2] : tensor<5xi32> to tensor<2xi32>");
    check(&slice, [2, 9], [3, 0], "extract_slice@3: the index 3 is outside the range 0 to 2");
    let store = format!("{FIRST} %v = arith.constant 1 : i32\n%r = tensor.insert %v into %e[%x] : tensor<2xi32>");
    check(&store, [1, 9], [2, 0], "insert@3: the index 2 is outside the range 0 to 1");
}

#[test]
fn an_assertion_on_values_and_a_division() {
    let asserted = format!(
        "{FIRST} %ok = arith.cmpi ne, %x, %zero : index
         cf.assert %ok, \"no length\" %r = arith.addi %e, %e : tensor<2xi32>"
    );
    check(&asserted, [1, 0], [0, 1], "assert@3: the assertion \"no length\" fails");
    let divided = "%d = arith.index_cast %x : index to i32 %y = arith.remsi %o, %d : i32";
    check(&map(divided), [1, -1], [1, 0], "map@2: an integer is divided by zero");
}
