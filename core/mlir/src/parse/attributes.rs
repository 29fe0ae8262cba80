//! Reads attributes and types.

use super::{Parser, Result};
use crate::{Attribute, Attributes, Type};

impl Parser<'_> {
    /// `{key = value, ...}`, or nothing.
    pub fn attributes(&mut self) -> Result<Attributes> {
        let mut attributes = Attributes::new();
        if self.at("{-#") || !self.eat("{") {
            return Ok(attributes);
        }
        self.list("}", |p| {
            let (position, key) = (p.position, p.key()?);
            if attributes.contains_key(&key) {
                return Err(super::ParseError { position, cause: format!("`{key}` is given twice") });
            }
            attributes.insert(key, if p.eat("=") { p.attribute()? } else { Attribute::Unit });
            Ok(())
        })?;
        Ok(attributes)
    }

    pub fn attribute(&mut self) -> Result<Attribute> {
        let value = self.nested(Self::untyped)?;
        Ok(if self.eat(":") { Attribute::Typed(value.into(), self.ty()?) } else { value })
    }

    fn untyped(&mut self) -> Result<Attribute> {
        Ok(match self.rest.as_bytes() {
            [b'"', ..] => {
                let (bytes, spelling) = self.bytes()?;
                String::from_utf8(bytes).map_or_else(|_| Attribute::Opaque(spelling.into()), Attribute::String)
            }
            [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..] => self.number()?,
            [b'[', ..] => self.expect("[").and_then(|()| self.list("]", Self::attribute)).map(Attribute::Array)?,
            [b'{', ..] => Attribute::Dictionary(self.attributes()?),
            [b'@', ..] => {
                let mut path = Vec::new();
                while self.eat(if path.is_empty() { "@" } else { "::@" }) {
                    path.push(self.key()?);
                }
                Attribute::Symbol(path)
            }
            [b'#', ..] => Attribute::Opaque(self.opaque()?),
            [b'!' | b'(', ..] => Attribute::Type(self.ty()?),
            [b'a'..=b'z', ..] => self.keyword()?,
            _ => return Err(self.expected("an attribute")),
        })
    }

    fn number(&mut self) -> Result<Attribute> {
        let mut end = self.run_end(1, ".");
        if self.rest[..end].ends_with(['e', 'E']) && self.rest[end..].starts_with(['+', '-']) {
            end = self.run_end(end + 1, "");
        }
        let text = &self.rest[..end];
        let hexadecimal = text.trim_start_matches('-').strip_prefix("0x");
        if !hexadecimal.map_or(text.parse::<f64>().is_ok(), |digits| u128::from_str_radix(digits, 16).is_ok()) {
            return Err(self.expected("a number"));
        }
        Ok(Attribute::Number(self.token(end).into()))
    }

    fn keyword(&mut self) -> Result<Attribute> {
        let value = if self.eat("dense<") {
            Attribute::Dense(if self.at(">") { None } else { Some(self.element()?.into()) })
        } else if self.eat("dense_resource<") {
            Attribute::DenseResource(self.key()?)
        } else if self.eat("array<") {
            let ty = self.ty()?;
            self.eat(":");
            return Ok(Attribute::DenseArray(ty, self.list(">", Self::attribute)?));
        } else if let Some(location) = self.location()? {
            return Ok(Attribute::Opaque(format!("loc({location})")));
        } else {
            return Ok(match &self.rest[..self.run_end(0, "_")] {
                "true" | "false" => Attribute::Bool(self.word() == Some("true")),
                "unit" => self.expect("unit").map(|()| Attribute::Unit)?,
                "affine_map" | "affine_set" | "strided" | "sparse" | "distinct" => Attribute::Opaque(self.opaque()?),
                _ => Attribute::Type(self.ty()?),
            });
        };
        self.expect(">").map(|()| value)
    }

    /// The contents of `dense<...>`, where round brackets hold a complex number.
    fn element(&mut self) -> Result<Attribute> {
        if self.eat("[") {
            self.nested(|p| p.list("]", Self::element)).map(Attribute::Array)
        } else if self.at("(") {
            Ok(Attribute::Opaque(self.bracketed()?.into()))
        } else {
            self.attribute()
        }
    }

    /// A name, with its sigil if it has one, and the bracketed text that directly follows.
    fn opaque(&mut self) -> Result<String> {
        let (end, mut position) = (self.run_end(1, "_$."), self.position);
        let mut text = self.token(end).to_string();
        position.column += end;
        while self.position == position && (self.at("<") || self.at("[")) {
            let bracketed = self.bracketed()?;
            position.column += bracketed.chars().count();
            text += bracketed;
        }
        Ok(text)
    }

    pub fn ty(&mut self) -> Result<Type> {
        self.nested(|p| {
            if p.at("(") {
                return p.signature().map(|(inputs, results)| Type::Function { inputs, results });
            }
            let kind =
                ["tensor<", "memref<"].into_iter().find(|kind| p.at(kind) && !p.rest[kind.len()..].starts_with('*'));
            match kind {
                Some(kind) => p.shaped(kind),
                None if p.rest.starts_with(|c: char| c == '!' || c.is_ascii_lowercase()) => p.opaque().map(Type::Named),
                None => Err(p.expected("a type")),
            }
        })
    }

    fn shaped(&mut self, opening: &str) -> Result<Type> {
        self.expect(opening)?;
        let mut shape = Vec::new();
        while self.rest.starts_with(|c: char| c == '?' || c.is_ascii_digit()) {
            shape.push(if self.eat("?") { None } else { Some(self.count()?) });
            self.expect("x")?;
        }
        let (element, mut attributes) = (self.ty()?.into(), Vec::new());
        while self.eat(",") {
            attributes.push(self.attribute()?);
        }
        self.expect(">")?;
        Ok(Type::Shaped { kind: opening.trim_end_matches('<').into(), shape, element, attributes })
    }
}
