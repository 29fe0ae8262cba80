//! Measures nesting in text of any syntax, before it goes to `mlir-opt`, which would overflow its stack.

use crate::{MAX_NESTING, ParseError, Position, Tokens};

/// Fails at the first bracket that is more than [`MAX_NESTING`] deep.
pub fn check_nesting(text: &str) -> Result<(), ParseError> {
    let (mut tokens, mut open) = (Tokens::new(text), Vec::new());
    while open.len() <= MAX_NESTING {
        match tokens.next() {
            None => return Ok(()),
            Some(bracket @ ("(" | "[" | "{" | "<")) => open.push(bracket),
            Some(">") => _ = open.pop_if(|bracket| *bracket == "<"),
            Some(")" | "]" | "}") => while open.pop() == Some("<") {},
            Some(_) => {}
        }
    }
    let (line, last) = (1..).zip(text[..text.len() - tokens.rest().len()].lines()).last().unwrap_or_default();
    let cause = format!("brackets nest deeper than the limit of {MAX_NESTING}; move some into a function");
    Err(ParseError { position: Position { line, column: last.len() }, cause })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_bracket_counts() {
        for opening in ["(", "[", "{", "tuple<", "a<-> ", r#""\\"("#] {
            assert_eq!(check_nesting(&opening.repeat(MAX_NESTING)), Ok(()));
            let error = check_nesting(&format!("// é\r\n{}", opening.repeat(MAX_NESTING + 1))).unwrap_err();
            assert_eq!(error.position.line, 2, "{opening}");
            check_nesting(&format!("// é\r{}", opening.repeat(MAX_NESTING + 1))).unwrap_err();
        }
    }

    #[test]
    fn strings_comments_and_comparisons_do_not() {
        for text in [r#""(\"(é""#, "// (\n", "set<(d0) : (d0 <= 4, d0 >= 0)>", "(a < b)", "\"", "//"] {
            assert_eq!(check_nesting(&text.repeat(2 * MAX_NESTING + 1)), Ok(()), "{text}");
        }
    }
}
