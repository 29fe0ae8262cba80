//! As much of C's preprocessor as a header of parameters needs.

use crate::{Error, SIZE_LIMIT, without_bom};
use std::collections::HashMap;
use std::iter::Peekable;
use std::ops::RangeInclusive;

/// The most tokens of a value, with its macros expanded. It bounds recursion too.
const TOKEN_LIMIT: usize = 256;

/// Each name with its line and its text.
#[derive(Default)]
pub(super) struct Header {
    macros: HashMap<String, (usize, String)>,
    typedefs: HashMap<String, (usize, String)>,
}

type Operator = fn(i64, i64) -> Option<i64>;

/// An `#if` whose `#endif` has not come yet.
struct Conditional {
    active: bool,
    /// No later branch can be taken.
    settled: bool,
}

impl Header {
    pub fn read(text: &str) -> Result<Self, Error> {
        if text.len() > SIZE_LIMIT {
            return Err(Error::too_large());
        }
        let (mut header, mut open) = (Self::default(), Vec::<Conditional>::new());
        for (line, text) in logical_lines(&without_bom(text).replace("\r\n", "\n").replace('\r', "\n")) {
            let active = open.last().is_none_or(|conditional| conditional.active);
            let Some(directive) = text.trim().strip_prefix('#') else {
                text.split(';').filter(|_| active).for_each(|statement| header.declare(line, statement));
                continue;
            };
            let (keyword, rest) = split_word(directive);
            let (name, value) = split_word(rest);
            let holds = |header: &Self| match keyword {
                "else" => Ok(true),
                "ifdef" | "ifndef" => Ok(header.macros.contains_key(name) == (keyword == "ifdef")),
                _ => header.condition(rest).ok_or_else(|| {
                    Error::at(
                        (line, 1),
                        format!("cannot decide `#{keyword} {}`; keep only the right branch", rest.trim()),
                    )
                }),
            };
            match (keyword, open.last_mut()) {
                ("if" | "ifdef" | "ifndef", _) => {
                    let taken = active && holds(&header)?;
                    open.push(Conditional { active: taken, settled: taken || !active });
                }
                ("elif" | "else", Some(conditional)) => {
                    conditional.active = !conditional.settled && holds(&header)?;
                    conditional.settled |= conditional.active;
                }
                ("endif", _) => _ = open.pop(),
                ("undef", _) if active => _ = header.macros.remove(name),
                ("define", _) if active && !value.starts_with('(') => {
                    header.macros.insert(name.into(), (line, value.trim().into()));
                }
                _ => {}
            }
        }
        if !open.is_empty() {
            return Err(Error::Refused("it ends before its last `#endif`; is it cut short?".into()));
        }
        Ok(header)
    }

    fn declare(&mut self, line: usize, statement: &str) {
        if let ["typedef", c_type @ .., name] = &statement.split_whitespace().collect::<Vec<_>>()[..] {
            let c_type = c_type.join(" ");
            let c_type = self.typedef(&c_type).map_or(c_type.as_str(), |(_, meant)| meant).chars().take(64).collect();
            self.typedefs.insert(name.to_string(), (line, c_type));
        }
    }

    pub fn typedef(&self, name: &str) -> Option<(usize, &str)> {
        self.typedefs.get(name).map(|(line, c_type)| (*line, c_type.as_str()))
    }

    /// The macros that have no value.
    pub fn flags(&self) -> impl Iterator<Item = String> {
        self.macros.iter().filter(|(_, (_, value))| value.is_empty()).map(|(name, _)| name.clone())
    }

    /// `None` if there is no such macro.
    pub fn number(&self, name: &str, range: RangeInclusive<usize>) -> Result<Option<usize>, Error> {
        let Some((line, text)) = self.macros.get(name) else { return Ok(None) };
        let number = self.evaluate(text).and_then(|number| number.try_into().ok()).filter(|n| range.contains(n));
        let expected = format!("{name} must be a whole number from {} to {}, not `{text}`", range.start(), range.end());
        number.map(Some).ok_or(Error::at((*line, 1), expected))
    }

    fn condition(&self, text: &str) -> Option<bool> {
        match tokens(text).collect::<Vec<_>>()[..] {
            ["defined", name] | ["defined", "(", name, ")"] => Some(self.macros.contains_key(name)),
            ["!", "defined", name] | ["!", "defined", "(", name, ")"] => Some(!self.macros.contains_key(name)),
            _ => self.evaluate(text).map(|number| number != 0),
        }
    }

    fn evaluate(&self, text: &str) -> Option<i64> {
        let (mut expanded, mut pending) = (Vec::new(), vec![tokens(text)]);
        for _ in 0..TOKEN_LIMIT {
            let Some(innermost) = pending.last_mut() else {
                let mut expanded = expanded.into_iter().peekable();
                return expression(&mut expanded, 0).filter(|_| expanded.next().is_none());
            };
            match innermost.next().map(|token| (token, self.macros.get(token))) {
                Some((_, Some((_, value)))) => pending.push(tokens(value)),
                Some((token, None)) => expanded.push(token),
                None => _ = pending.pop(),
            }
        }
        None
    }
}

/// Reads operators that bind at least as tightly as `least`.
fn expression<'a>(tokens: &mut Peekable<impl Iterator<Item = &'a str>>, least: u8) -> Option<i64> {
    let mut value = match tokens.next()? {
        "(" => expression(tokens, 0).filter(|_| tokens.next() == Some(")"))?,
        literal => match literal.to_ascii_lowercase().trim_end_matches(['u', 'l']) {
            hex if hex.starts_with("0x") => i64::from_str_radix(&hex[2..], 16).ok()?,
            digits => i64::from_str_radix(digits, if digits.starts_with('0') { 8 } else { 10 }).ok()?,
        },
    };
    loop {
        let (strength, apply): (u8, Operator) = match tokens.peek().copied() {
            Some("<<") => (1, |a, b| a.checked_mul(2i64.checked_pow(b.try_into().ok()?)?)),
            Some(">>") => (1, |a, b| a.checked_shr(b.try_into().ok()?)),
            Some("+") => (2, i64::checked_add),
            Some("-") => (2, i64::checked_sub),
            Some("*") => (3, i64::checked_mul),
            Some("/") => (3, i64::checked_div),
            _ => return Some(value),
        };
        if strength < least {
            return Some(value);
        }
        tokens.next();
        value = apply(value, expression(tokens, strength + 1)?)?;
    }
}

fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        text = text.trim_start();
        let symbol = if text.starts_with("<<") || text.starts_with(">>") { 2 } else { text.chars().next()?.len_utf8() };
        let token;
        (token, text) = text.split_at(split_word(text).0.len().max(symbol));
        Some(token)
    })
}

fn split_word(text: &str) -> (&str, &str) {
    let text = text.trim_start();
    text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len()))
}

/// Lines with their continuations joined and their comments dropped, each with the number it starts on.
fn logical_lines(text: &str) -> Vec<(usize, String)> {
    let (mut lines, mut in_comment, mut continued) = (Vec::<(usize, String)>::new(), false, false);
    for (number, line) in (1..).zip(text.lines().map(str::trim_end)) {
        if !continued && !in_comment {
            lines.push((number, String::new()));
        }
        continued = line.ends_with('\\');
        let (mut characters, mut code) = (line.trim_end_matches('\\').chars().peekable(), String::new());
        while let Some(character) = characters.next() {
            match (in_comment, character, characters.peek()) {
                (false, '/', Some('/')) => break,
                (false, '/', Some('*')) | (true, '*', Some('/')) => {
                    in_comment = !in_comment;
                    characters.next();
                    code.push(' ');
                }
                (false, ..) => code.push(character),
                (true, ..) => {}
            }
        }
        lines.last_mut().into_iter().for_each(|(_, text)| text.push_str(&code));
    }
    lines
}
