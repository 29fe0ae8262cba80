//! What parses prints back unchanged, and what does not is refused at its place.

use merlin_mlir::{AffineExpr, AffineMap, AffineOp, Attribute, Document, MAX_NESTING};

const EVERYTHING: &str = r##"#map = affine_map<(d0, d1)[s0] -> (d0 * 2 + s0, d1)>
#set = affine_set<(d0) : (d0 - 1 >= 0)>
#place = loc("a)b.py":1:2)
!row = tensor<?x4xf32, #enc.kind<"x>">>
"builtin.module"() <{sym_name = "m"}> ({
  "func.func"() <{function_type = (!row, i1) -> ((i1) -> ()), sym_name = "f"}> ({
  ^bb0(%arg0: !row loc(#place), %go: i1):
    %0:2, %x = "any.op"(%arg0) {flag, "odd key" = [-1 : i64, 1.5e-03 : f32, 0x7F800000 : f32, true, @a::@"b c"]} : (!row) -> (index, vector<[4]xi8>, tensor<*xf32>) loc(fused[#place, unknown])
    "cf.cond_br"(%go, %0#1)[^bb1, ^bb1] <{sizes = array<i32: 1, 0>, none = array<i64>}> : (i1, vector<[4]xi8>) -> ()
  ^bb1:
    %1 = "any.regions"() ({
    }, {
      "any.end"() {nested = {map = #map, text = "caf\C3\A9\22\\\0A", raw = "\FF"}} : () -> ()
    }) : () -> memref<0x2xi8, strided<[2, 1], offset: ?>, 3>
    "any.data"() {a = dense<[[1, 2], [3, 4]]> : tensor<2x2xi8>, b = dense<> : tensor<0xi8>, c = dense<(1.0,2.0)> : tensor<complex<f32>>, d = dense_resource<blob> : tensor<1xi8>, e = distinct[0]<unit>} : () -> ()
  }) : () -> ()
}) : () -> ()
{-# dialect_resources: {builtin: {blob: "0x0100000007"}} #-}
"##;

fn check_error(text: &str, expected: &str) {
    assert_eq!(Document::parse(text).unwrap_err().to_string(), expected);
}

#[test]
fn prints_back_unchanged() {
    assert_eq!(Document::parse(EVERYTHING).unwrap().to_string(), EVERYTHING);
}

#[test]
fn byte_order_marks_line_ends_and_comments_change_nothing() {
    let saved = format!("\u{feff}// é\r\n{}", EVERYTHING.replace('\n', " // note\r\n"));
    assert_eq!(Document::parse(&saved).unwrap().to_string(), EVERYTHING);
}

#[test]
fn every_truncation_parses_or_is_refused() {
    let refused = (0..EVERYTHING.len()).filter(|&end| Document::parse(&EVERYTHING[..end]).is_err()).count();
    assert!(refused > EVERYTHING.len() * 9 / 10);
}

#[test]
fn values_are_decoded() {
    let document = Document::parse(EVERYTHING).unwrap();
    assert_eq!(document.resource("blob"), Some("0x0100000007"));
    let op = document.operations[0].children().next().unwrap().children().next().unwrap();
    assert_eq!(op.position.to_string(), "line 8 column 5");
    assert!(document.resolve_type(&op.operand_types[0]).to_string().starts_with("tensor<?x4xf32"));
    let Some(Attribute::Array(items)) = op.attribute("odd key") else { panic!("{op}") };
    assert_eq!(Vec::from_iter(items[..3].iter().map(Attribute::as_i64)), [Some(-1), None, None]);
    assert_eq!(Vec::from_iter(items[1..3].iter().map(Attribute::as_f64)), [Some(1.5e-3), Some(f64::INFINITY)]);
}

#[test]
fn a_dialect_supplies_its_own_syntax() {
    let document = Document::parse_with("module { %a = toy.zero i8 }", |parser, op| {
        op.result_types.push(parser.ty()?);
        Ok(true)
    });
    assert_eq!(
        document.unwrap().to_string(),
        "\"builtin.module\"() ({\n  %a = \"toy.zero\"() : () -> i8\n}) : () -> ()\n"
    );
}

#[test]
fn errors_name_their_place() {
    check_error("module {\n  %a = toy.zero i8\n}", "line 2 column 8: the syntax of `toy.zero` is not known");
    check_error("module {", "line 1 column 9: expected an operation, but the file ends");
    check_error("#a = ['x']", "line 1 column 7: expected an attribute, found `'x']`; strings take plain double quotes");
    check_error("#a = \"x\n", "line 1 column 6: a string is not closed on its line");
    check_error("#a = \"\\é\"", "line 1 column 6: the string has an unknown escape");
    check_error("#a = {k, k}", "line 1 column 10: `k` is given twice");
    check_error("#a = 1x", "line 1 column 6: expected a number, found `1x`");
    check_error("#a = #b<(>", "line 1 column 8: the brackets that open here do not match");
    check_error(
        "\"a.b\"(%x) : () -> ()",
        "line 1 column 1: `a.b` has 1 operands and 0 results, but its type lists 0 and 0",
    );
}

#[test]
fn nesting_is_limited() {
    for (start, step) in [("", "module {"), ("#a = ", "["), ("#a = dense<", "["), ("!a = ", "("), ("{-#", "a: {")] {
        let error = Document::parse(&(start.to_string() + &step.repeat(100_000))).unwrap_err();
        assert_eq!(error.cause, format!("the text nests deeper than the limit of {MAX_NESTING}"));
    }
}

#[test]
fn affine_maps_keep_precedence_and_order() {
    use AffineExpr::{Chain, Constant, Negated, Operand};
    let read = |text: &str| Attribute::Opaque(format!("affine_map<{text}>")).affine_map().map_err(|error| error.cause);
    let scaled = Chain(Operand(1).into(), vec![(AffineOp::Mul, Constant(2)), (AffineOp::Mod, Constant(3))]);
    let sum = Chain(Negated(Operand(0).into()).into(), vec![(AffineOp::Sub, scaled), (AffineOp::Add, Operand(2))]);
    let map = AffineMap { dimensions: 2, symbols: 1, results: vec![sum, Operand(1)] };
    assert_eq!(read("(i, j)[n] -> (-i - j * 2 mod 3 + n, (j))"), Ok(map));
    assert_eq!(read("() -> ()"), Ok(AffineMap { dimensions: 0, symbols: 0, results: Vec::new() }));

    assert_eq!(read("(i) -> (k)").unwrap_err(), "the map does not declare `k`");
    assert!(read(&format!("(i) -> (i{})", " + i".repeat(100_000))).is_ok());
    assert!(read(&format!("(i) -> ({}i)", "-".repeat(100_000))).unwrap_err().contains("nests deeper"));
    assert!(Attribute::Unit.affine_map().is_err());
}
