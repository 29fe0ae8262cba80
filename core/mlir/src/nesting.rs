//! Measures nesting in text of any syntax, before it goes to `mlir-opt`, which would overflow its stack.

use crate::{MAX_NESTING, ParseError, Position};

/// Fails at the first bracket that is more than [`MAX_NESTING`] deep.
pub fn check_nesting(text: &str) -> Result<(), ParseError> {
    let (bytes, mut open, mut at) = (text.as_bytes(), Vec::new(), 0);
    while open.len() <= MAX_NESTING {
        match bytes[at..] {
            [] => return Ok(()),
            [b'"', ..] => at += string_length(&text[at + 1..]),
            [b'/', b'/', ..] => at += text[at..].find(['\n', '\r']).unwrap_or(text.len() - at - 1),
            [b'-', b'>', ..] | [b'<' | b'>', b'=', ..] => at += 1,
            [bracket @ (b'(' | b'[' | b'{' | b'<'), ..] => open.push(bracket),
            [b'>', ..] => _ = open.pop_if(|bracket| *bracket == b'<'),
            [b')' | b']' | b'}', ..] => while open.pop() == Some(b'<') {},
            _ => {}
        }
        at += 1;
    }
    let (line, last) = (1..).zip(text[..at].lines()).last().unwrap_or_default();
    let cause = format!("brackets nest deeper than the limit of {MAX_NESTING}; move some into a function");
    Err(ParseError { position: Position { line, column: last.len() }, cause })
}

/// The bytes of a string after its opening quote.
fn string_length(rest: &str) -> usize {
    let is_unescaped = |&at: &usize| (at - rest[..at].trim_end_matches('\\').len()).is_multiple_of(2);
    rest.match_indices('"').map(|(at, _)| at).find(is_unescaped).map_or(rest.len(), |at| at + 1)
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
