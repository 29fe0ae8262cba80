//! Writes ops as text, in their dialects' own syntax.

use std::collections::HashMap;
use std::fmt::{Display, Write};

/// A number that is known, or the name of an SSA value with its `%`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operand {
    Constant(i64),
    Value(String),
}

/// The lines of one function, and the names of its SSA values.
pub struct Writer<'a> {
    prefix: &'a str,
    names: usize,
    depth: usize,
    /// Constants come first, where every region sees them.
    head: String,
    body: String,
    /// The result of each op without effects that is in sight: in the head, then in each open region.
    known: Vec<HashMap<String, String>>,
}

impl<'a> Writer<'a> {
    /// Every name starts with `prefix`, and every line is indented by at least `depth` levels.
    pub fn new(prefix: &'a str, depth: usize) -> Self {
        Self { prefix, names: 0, depth, head: String::new(), body: String::new(), known: vec![HashMap::new()] }
    }

    pub fn finish(self) -> String {
        self.head + &self.body
    }

    pub fn name(&mut self, stem: &str) -> String {
        self.names += 1;
        format!(
            "%{}{stem}{}{}",
            self.prefix,
            if stem.is_empty() && self.prefix.is_empty() { "" } else { "_" },
            self.names - 1
        )
    }

    pub fn line(&mut self, text: impl Display) {
        indented(&mut self.body, self.depth + self.known.len() - 1, text);
    }

    /// Writes the line that starts a region.
    pub fn open(&mut self, text: impl Display) {
        self.line(text);
        self.known.push(HashMap::new());
    }

    /// Ends a region, before the line that closes it.
    pub fn leave(&mut self) {
        self.known.pop();
    }

    pub fn define(&mut self, stem: &str, op: impl Display) -> String {
        let name = self.name(stem);
        self.line(format_args!("{name} = {op}"));
        name
    }

    /// As `define`, for an op whose result depends only on its operands, and which is therefore written once.
    pub fn pure(&mut self, stem: &str, op: String) -> String {
        if let Some(name) = self.known.iter().find_map(|region| region.get(&op)) {
            return name.clone();
        }
        let name = self.define(stem, &op);
        self.known.last_mut().expect("the function's own region is open").insert(op, name.clone());
        name
    }

    /// As `pure`, for an op without operands. A `label` is its whole name, so it must tell it from all others.
    pub fn constant(&mut self, label: Option<String>, op: String) -> String {
        if let Some(name) = self.known[0].get(&op) {
            return name.clone();
        }
        let name = match label {
            Some(label) => format!("%{}{}{label}", self.prefix, if self.prefix.is_empty() { "" } else { "." }),
            None => self.name("cst"),
        };
        indented(&mut self.head, self.depth, format_args!("{name} = {op}"));
        self.known[0].insert(op, name.clone());
        name
    }

    pub fn integer(&mut self, value: i64, ty: &str) -> String {
        let (label, literal) = match ty {
            "i1" => ((value != 0).to_string(), (value != 0).to_string()),
            "i64" => (format!("c{value}"), format!("{value} : i64")),
            _ => (format!("c{value}_{ty}"), format!("{value} : {ty}")),
        };
        self.constant(Some(label), format!("arith.constant {literal}"))
    }

    /// The SSA value of an operand of type `ty`.
    pub fn materialise(&mut self, operand: impl Into<Operand>, ty: &str) -> String {
        match operand.into() {
            Operand::Constant(value) => self.integer(value, ty),
            Operand::Value(name) => name,
        }
    }
}

fn indented(out: &mut String, depth: usize, text: impl Display) {
    writeln!(out, "{:1$}{text}", "", 2 * depth).expect("a string takes any text");
}
