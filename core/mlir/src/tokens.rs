//! Splits MLIR text into tokens, for questions about text whose ops may have any syntax.

/// Strings with their quotes, names and numbers with their sigils, `->`, `<=`, `>=`, and single other characters.
///
/// They end at a string that is never closed.
#[derive(Clone)]
pub struct Tokens<'a> {
    rest: &'a str,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { rest: text }
    }

    /// The text after the last token.
    pub(crate) fn rest(&self) -> &'a str {
        self.rest
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let rest = skip_blank(self.rest);
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '$' | '.');
        let length = match rest.chars().next()? {
            '"' => string_length(rest)?,
            _ if matches!(rest.as_bytes(), [b'-', b'>', ..] | [b'<' | b'>', b'=', ..]) => 2,
            first if is_in_name(first) || matches!(first, '@' | '%' | '#' | '!' | '^') => {
                rest[1..].find(|c| !is_in_name(c)).map_or(rest.len(), |end| end + 1)
            }
            other => other.len_utf8(),
        };
        let token;
        (token, self.rest) = rest.split_at(length);
        Some(token)
    }
}

/// Whether the text has an op of `dialect`. Its name in a comment, a string or an attribute does not count.
pub fn has_op_of(text: &str, dialect: &str) -> bool {
    let (mut tokens, mut before) = (Tokens::new(text), "");
    while let Some(token) = tokens.next() {
        let is_followed_by = |any: &[&str]| tokens.clone().next().is_some_and(|next| any.contains(&next));
        let is_op = || match token.starts_with('"') {
            true => is_followed_by(&["("]),
            false => !(["{", ","].contains(&before) && is_followed_by(&["=", ",", "}"])),
        };
        if token.trim_matches('"').strip_prefix(dialect).is_some_and(|rest| rest.starts_with('.')) && is_op() {
            return true;
        }
        before = token;
    }
    false
}

/// The text after any white space and comments.
pub(crate) fn skip_blank(mut text: &str) -> &str {
    while let Some(comment) = text.trim_start().strip_prefix("//") {
        text = &comment[comment.find(['\n', '\r']).unwrap_or(comment.len())..];
    }
    text.trim_start()
}

/// The bytes of the string that `text` starts with, quotes included.
pub(crate) fn string_length(text: &str) -> Option<usize> {
    let is_unescaped = |&at: &usize| (at - text[..at].trim_end_matches('\\').len()).is_multiple_of(2);
    text.match_indices('"').skip(1).map(|(at, _)| at).find(is_unescaped).map(|at| at + 1)
}
