//! Tokens, lists and errors.

use super::{MAX_NESTING, ParseError, Parser, Result};
use crate::Position;
use crate::tokens::{skip_blank, string_length};

impl<'a> Parser<'a> {
    /// Whether the text continues with `token`.
    pub fn at(&self, token: &str) -> bool {
        self.rest.starts_with(token)
    }

    pub fn eat(&mut self, token: &str) -> bool {
        let is_there = self.at(token);
        if is_there {
            self.token(token.len());
        }
        is_there
    }

    pub fn expect(&mut self, token: &str) -> Result {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    /// Items with commas between them, and then `end`.
    pub fn list<T>(&mut self, end: &str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(end) {
            if !items.is_empty() && !self.eat(",") {
                return Err(self.expected(&format!("`,` or `{end}`")));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn error(&self, cause: impl Into<String>) -> ParseError {
        ParseError { position: self.position, cause: cause.into() }
    }

    pub(super) fn expected(&self, what: &str) -> ParseError {
        let found: String = self.rest.chars().take_while(|c| !c.is_whitespace()).take(24).collect();
        self.error(match found.chars().next() {
            None => format!("expected {what}, but the file ends"),
            Some('\'' | '‘' | '“') => format!("expected {what}, found `{found}`; strings take plain double quotes"),
            _ => format!("expected {what}, found `{found}`"),
        })
    }

    pub(super) fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_NESTING {
            return Err(self.error(format!("the text nests deeper than the limit of {MAX_NESTING}")));
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    /// Takes `length` bytes, then skips white space and comments.
    pub(super) fn token(&mut self, length: usize) -> &'a str {
        let (token, rest) = (&self.rest[..length], skip_blank(&self.rest[length..]));
        let passed = &self.rest[..self.rest.len() - rest.len()];
        let Position { line, column } = self.position;
        self.position = match passed.rsplit_once('\n') {
            Some((above, last)) => {
                Position { line: line + above.matches('\n').count() + 1, column: last.chars().count() + 1 }
            }
            None => Position { line, column: column + passed.chars().count() },
        };
        self.rest = rest;
        token
    }

    /// Where a run of letters, digits and `others` that starts at `from` ends.
    pub(super) fn run_end(&self, from: usize, others: &str) -> usize {
        let is_inside = |byte: &u8| byte.is_ascii_alphanumeric() || others.as_bytes().contains(byte);
        from + self.rest.bytes().skip(from).take_while(is_inside).count()
    }

    /// A bare identifier.
    pub(super) fn word(&mut self) -> Option<&'a str> {
        let starts = self.rest.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
        starts.then(|| self.token(self.run_end(0, "_$.")))
    }

    /// An identifier after its sigil, which is dropped.
    pub(super) fn name(&mut self, sigil: &str) -> Result<String> {
        let end = self.run_end(1, "_$.-");
        if !self.at(sigil) || end == 1 {
            return Err(self.expected(&format!("a name that starts with `{sigil}`")));
        }
        Ok(self.token(end)[1..].into())
    }

    /// A bare identifier or a string.
    pub(super) fn key(&mut self) -> Result<String> {
        if self.at("\"") { self.string() } else { self.word().map(String::from).ok_or_else(|| self.expected("a name")) }
    }

    pub(super) fn count(&mut self) -> Result<usize> {
        let digits = self.rest.bytes().take_while(u8::is_ascii_digit).count();
        let count = self.rest[..digits].parse().map_err(|_| self.expected("a count"))?;
        self.token(digits);
        Ok(count)
    }

    pub(super) fn string(&mut self) -> Result<String> {
        let invalid = self.error("the string is not UTF-8");
        String::from_utf8(self.bytes()?.0).map_err(|_| invalid)
    }

    /// A string's value, and its spelling.
    pub(super) fn bytes(&mut self) -> Result<(Vec<u8>, &'a str)> {
        let end = self.string_end(0)?;
        let (mut value, mut rest) = (Vec::new(), &self.rest[1..end - 1]);
        while let Some((plain, escape)) = rest.split_once('\\') {
            let (byte, length) = match escape.as_bytes() {
                [b'n', ..] => (Some(b'\n'), 1),
                [b't', ..] => (Some(b'\t'), 1),
                [byte @ (b'"' | b'\\'), ..] => (Some(*byte), 1),
                _ => (escape.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok()), 2),
            };
            value.extend(plain.bytes().chain([byte.ok_or_else(|| self.error("the string has an unknown escape"))?]));
            rest = &escape[length..];
        }
        value.extend_from_slice(rest.as_bytes());
        Ok((value, self.token(end)))
    }

    /// The offset after the string whose quote is at `start`.
    fn string_end(&self, start: usize) -> Result<usize> {
        let end = string_length(&self.rest[start..]).map(|length| start + length);
        let end = end.filter(|&end| !self.rest[start..end].contains('\n'));
        end.ok_or_else(|| self.error("a string is not closed on its line"))
    }

    /// Everything from the bracket here to its partner, unread.
    pub(super) fn bracketed(&mut self) -> Result<&'a str> {
        let (bytes, mut open, mut offset) = (self.rest.as_bytes(), Vec::new(), 0);
        loop {
            let mut length = 1;
            match (&bytes[offset..], open.last()) {
                ([b'"', ..], _) => length = self.string_end(offset)? - offset,
                ([b'-', b'>', ..], _) => length = 2,
                // Integer sets compare inside their round brackets.
                ([b'<' | b'>', b'=', ..], Some(b')')) => length = 2,
                ([b'(', ..], _) => open.push(b')'),
                ([byte @ (b'<' | b'[' | b'{'), ..], _) => open.push(byte + 2),
                ([byte, ..], Some(closer)) if byte == closer => open.truncate(open.len() - 1),
                ([] | [b')' | b']' | b'}', ..], _) => {
                    return Err(self.error("the brackets that open here do not match"));
                }
                _ => {}
            }
            offset += length;
            if open.is_empty() {
                return Ok(self.token(offset));
            }
        }
    }
}
