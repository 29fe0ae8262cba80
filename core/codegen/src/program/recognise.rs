//! Tells a whole program from a model by its words alone, since a model must not need the target's dialect built.

use merlin_mlir::{Tokens, has_op_of};

/// Ops and C functions that print. MLIR's runner functions are `print` and a capital.
const PRINTERS: [&str; 5] = ["vector.print", "cf.assert", "@printf", "@puts", "@putchar"];

/// Whether MLIR text uses an op of `dialect`, or has a `main` with no arguments that prints or gives only an exit status.
///
/// An integer that is computed with linalg or on tensors, and not printed, is a model's result.
pub fn is_whole(text: &str, dialect: &str) -> bool {
    has_op_of(text, dialect) || has_whole_main(text)
}

fn has_whole_main(text: &str) -> bool {
    let (mut prints, mut is_model, mut main) = (false, false, None);
    let (mut tokens, mut before) = (Tokens::new(text), ["", ""]);
    while let Some(token) = tokens.next() {
        let name = token.trim_matches('"');
        prints |= PRINTERS.contains(&name)
            || name.strip_prefix("@print").is_some_and(|rest| rest.starts_with(char::is_uppercase));
        is_model |= token == "tensor" || token.starts_with("linalg.");
        if token == "@main" && before.iter().any(|word| word.ends_with(".func")) {
            main = result_of(tokens.clone());
        } else if token == "\"main\"" && before == ["sym_name", "="] {
            main = Some(Returns::Other);
        }
        before = [before[1], token];
    }
    main.is_some_and(|result| prints || result == Returns::Nothing || (result == Returns::Integer && !is_model))
}

#[derive(PartialEq)]
enum Returns {
    Nothing,
    Integer,
    Other,
}

/// Reads the signature that follows a function's name. `None` if it has arguments.
fn result_of(signature: Tokens) -> Option<Returns> {
    let is_integer = |ty: &str| ty == "index" || ty.strip_prefix('i').is_some_and(|bits| bits.parse::<u8>().is_ok());
    match signature.take(6).collect::<Vec<_>>()[..] {
        ["(", ")", "->", "(", ")", ..] => Some(Returns::Nothing),
        ["(", ")", "->", "(", ty, ")"] | ["(", ")", "->", ty, ..] if is_integer(ty) => Some(Returns::Integer),
        ["(", ")", "->", ..] => Some(Returns::Other),
        ["(", ")", ..] => Some(Returns::Nothing),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::is_whole;

    #[test]
    fn whole_programs_are_recognised() {
        for text in [
            "func.func @f(%a: memref<4xi8>) { npu.print %a : memref<4xi8> }",
            "\u{feff}\"npu.fence\"() : () -> ()",
            "func.func @main() { return }",
            "func.func private @main() -> (i8) { }",
            "llvm.func @main() -> i32 { }",
            "func.func @main() -> i32 { linalg.fill vector.print %x : i32 }",
            "func.func @main() -> f32 { call @printMemrefF32(%x) : (tensor<*xf32>) -> () }",
            r#""func.func"() <{function_type = () -> (), sym_name = "main"}> ({ "vector.print"(%x) })"#,
            r#"x = "a\\" npu.fence"#,
        ] {
            assert!(is_whole(text, "npu"), "{text}");
        }
    }

    #[test]
    fn models_are_left_alone() {
        for text in [
            "func.func @main(%a: memref<4xi8>) { return }",
            "func.func @main() -> tensor<4xi8> { }",
            "func.func @main() -> (i32, i32) { }",
            "func.func @main() -> i32 { tensor.extract %t[] : tensor<i32> }",
            "func.func @forward() { call @main() : () -> () }",
            "// npu.mvin\r\n%npu.x = a {npu.tile = 4, npu.fast} loc(\"npu.mlir\":1:1) @npu.f #npu.y npus.z // npu.end",
            r#"a {note = "say \" npu.fence"} "é"#,
        ] {
            assert!(!is_whole(text, "npu"), "{text}");
        }
    }
}
