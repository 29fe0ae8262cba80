//! One walk over a document, in which a pass keeps or replaces each op.

use crate::{Argument, Attribute, Block, Document, Location, OpBuilder, Operation, Region, Type, Value};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::convert::Infallible;
use std::mem::take;

/// What becomes of the op that a pass was shown. Either way, the ops that the pass built come before it.
pub enum Outcome {
    /// The op stays, and the ops inside it are shown next.
    Keep,
    /// The op goes, and these values stand for its results.
    Replace(Vec<Value>),
}

impl Outcome {
    pub const ERASE: Self = Self::Replace(Vec::new());
}

/// Builds ops before the current one, with its location, and knows what has come before it.
///
/// The default one is in no document. It builds ops from nothing, and [`take`](Self::take) hands them over.
pub struct Rewriter {
    /// The blocks that are being filled, outermost first.
    blocks: Vec<OpenBlock>,
    modules: Vec<OpenModule>,
    enclosing: Vec<String>,
    location: Option<String>,
    /// The number of the next fresh name, beyond all that the document had.
    next_name: usize,
}

#[derive(Default)]
struct OpenBlock {
    operations: Vec<Operation>,
    /// The place in `operations` of the op that defines each value.
    definitions: HashMap<String, usize>,
    /// The values that stand for the results of replaced ops.
    replacements: HashMap<String, String>,
}

#[derive(Default)]
struct OpenModule {
    /// The name of the op that defines each symbol.
    symbols: BTreeMap<String, String>,
    reserved: HashSet<String>,
    by_key: HashMap<String, String>,
    declared: Vec<Operation>,
}

/// What fresh names of values and blocks start with.
const FRESH: &str = "new";

impl Document {
    /// Shows `pass` every op in the order of the text. What it builds is not shown again.
    ///
    /// After an error the document is fit only to be dropped.
    pub fn rewrite<E>(
        &mut self,
        mut pass: impl FnMut(&Operation, &mut Rewriter) -> Result<Outcome, E>,
    ) -> Result<(), E> {
        let mut rewriter = Rewriter { next_name: self.first_fresh_name(), ..Rewriter::default() };
        let body = Block { operations: take(&mut self.operations), ..Block::default() };
        let mut region = Region { blocks: vec![body] };
        rewriter.module(&mut region, &mut pass)?;
        self.operations = region.blocks.remove(0).operations;
        Ok(())
    }

    fn first_fresh_name(&self) -> usize {
        let mut next = 0;
        self.walk(&mut |op| {
            let arguments = op.regions.iter().flat_map(|region| &region.blocks).flat_map(|block| &block.arguments);
            let names = op.results.iter().map(|(name, _)| name).chain(arguments.map(|argument| &argument.name));
            let numbers = names.filter_map(|name| name.strip_prefix(FRESH)?.parse::<u32>().ok());
            next = numbers.fold(next, |next: usize, number| next.max(number as usize + 1));
        });
        next
    }
}

impl Default for Rewriter {
    fn default() -> Self {
        let (blocks, modules) = (vec![OpenBlock::default()], vec![OpenModule::default()]);
        Self { blocks, modules, enclosing: Vec::new(), location: None, next_name: 0 }
    }
}

impl Rewriter {
    /// Gives this place to the ops that follow, unless they have their own.
    pub fn locate(&mut self, place: &Location) {
        self.location = Some(format!("{}:{}:{}", Attribute::String(place.file.clone()), place.line, place.column));
    }

    /// The ops that were built outside any document since the last call, and then those that were declared.
    pub fn take(&mut self) -> Vec<Operation> {
        take(&mut self.blocks[0]).operations.into_iter().chain(take(&mut self.modules[0].declared)).collect()
    }

    pub fn op(&mut self, name: &str) -> OpBuilder<'_> {
        OpBuilder { rewriter: self, op: Operation { name: name.into(), ..Operation::default() } }
    }

    /// One op in its dialect's own syntax, which stays text until an MLIR tool reads the document.
    pub fn text(&mut self, op: impl Into<String>) {
        self.insert(op.into().into());
    }

    /// As [`text`](Self::text), for an op with one result, whose `%name = ` is left out.
    pub fn define(&mut self, ty: Type, op: impl AsRef<str>) -> Value {
        let value = self.fresh(ty);
        self.text(format!("{value} = {}", op.as_ref()));
        value
    }

    pub fn insert(&mut self, mut op: Operation) {
        op.location = op.location.or_else(|| self.location.clone());
        let block = self.blocks.last_mut().expect("a pass runs within a block");
        block.definitions.extend(op.result_values().into_iter().map(|value| (value.name, block.operations.len())));
        block.operations.push(op);
    }

    /// A block for a new op's region, with what `fill` builds.
    pub fn block(&mut self, types: impl IntoIterator<Item = Type>, fill: impl FnOnce(&mut Self, &[Value])) -> Block {
        let values: Vec<_> = types.into_iter().map(|ty| self.fresh(ty)).collect();
        self.blocks.push(OpenBlock::default());
        fill(self, &values);
        let operations = self.blocks.pop().unwrap_or_default().operations;
        let argument = |Value { name, ty }| Argument { name, ty, location: self.location.clone() };
        Block { label: Some("bb0".into()), arguments: values.into_iter().map(argument).collect(), operations }
    }

    /// A name that no value has, for a result in [`text`](Self::text).
    pub fn fresh(&mut self, ty: Type) -> Value {
        self.next_name += 1;
        Value { name: format!("{FRESH}{}", self.next_name - 1), ty }
    }

    /// The earlier op that has this result. A block's argument has none.
    pub fn definition(&self, value: &Value) -> Option<&Operation> {
        self.blocks.iter().rev().find_map(|block| block.operations.get(*block.definitions.get(&value.name)?))
    }

    /// The integer that a value is, if an op named `constant` in any dialect defines it.
    pub fn constant(&self, value: &Value) -> Option<i64> {
        self.definition(value).filter(|op| op.name.ends_with(".constant"))?.attribute("value")?.as_i64()
    }

    /// The names of the ops around the current one, outermost first.
    pub fn enclosing(&self) -> &[String] {
        &self.enclosing
    }

    /// The name of the op with which the nearest module defined a symbol before this pass.
    pub fn symbol_kind(&self, symbol: &str) -> Option<&str> {
        self.modules.last()?.symbols.get(symbol).map(String::as_str)
    }

    /// Reserves a symbol that the nearest module lacks: the stem, or else the stem with a number.
    pub fn fresh_symbol(&mut self, stem: &str) -> String {
        self.reserve(stem, |symbol, next| symbol == next)
    }

    /// As [`fresh_symbol`](Self::fresh_symbol), for the start of several names.
    pub fn fresh_prefix(&mut self, stem: &str) -> String {
        self.reserve(stem, |prefix, next| next.starts_with(prefix))
    }

    /// Adds an op, or the text of several, to the end of the nearest module.
    pub fn declare(&mut self, op: impl Into<Operation>) {
        self.nearest_module().declared.push(op.into());
    }

    /// The symbol that the nearest module has for `key`. The first time, `make` declares it and returns its name.
    pub fn shared<E>(&mut self, key: &str, make: impl FnOnce(&mut Self) -> Result<String, E>) -> Result<String, E> {
        if let Some(symbol) = self.nearest_module().by_key.get(key) {
            return Ok(symbol.clone());
        }
        let symbol = make(self)?;
        self.nearest_module().by_key.insert(key.into(), symbol.clone());
        Ok(symbol)
    }

    /// As [`shared`](Self::shared), for a symbol that `stem` both identifies and names, and `text` defines.
    pub fn declare_once(&mut self, stem: &str, text: impl FnOnce(&str) -> String) -> String {
        let Ok(symbol) = self.shared(stem, |rewriter| {
            let symbol = rewriter.fresh_symbol(stem);
            rewriter.declare(text(&symbol));
            Ok::<_, Infallible>(symbol)
        });
        symbol
    }

    /// `clashes` is given a candidate, and the first symbol that does not sort before it.
    fn reserve(&mut self, stem: &str, clashes: fn(&str, &str) -> bool) -> String {
        let OpenModule { symbols, reserved, .. } = self.nearest_module();
        let mut symbol = stem.to_owned();
        for number in 1.. {
            let next = symbols.range(symbol.clone()..).next();
            if !next.is_some_and(|(next, _)| clashes(&symbol, next)) && reserved.insert(symbol.clone()) {
                break;
            }
            symbol = format!("{stem}_{number}");
        }
        symbol
    }

    fn nearest_module(&mut self) -> &mut OpenModule {
        self.modules.last_mut().expect("the document is a module")
    }

    fn module<E>(
        &mut self,
        body: &mut Region,
        pass: &mut impl FnMut(&Operation, &mut Self) -> Result<Outcome, E>,
    ) -> Result<(), E> {
        let operations = body.blocks.iter().flat_map(|block| &block.operations);
        let symbols = operations.filter_map(|op| Some((op.symbol()?.to_owned(), op.name.clone()))).collect();
        self.modules.push(OpenModule { symbols, ..OpenModule::default() });
        self.region(body, pass)?;
        let declared = self.modules.pop().unwrap_or_default().declared;
        if let Some(block) = body.blocks.last_mut() {
            block.operations.extend(declared);
        }
        Ok(())
    }

    fn region<E>(
        &mut self,
        region: &mut Region,
        pass: &mut impl FnMut(&Operation, &mut Self) -> Result<Outcome, E>,
    ) -> Result<(), E> {
        // A block stays open to the end of its region, as later blocks may use its values.
        let depth = self.blocks.len();
        let mut open = OpenBlock::default();
        let mut ends = Vec::new();
        for block in &mut region.blocks {
            self.blocks.push(open);
            take(&mut block.operations).into_iter().try_for_each(|op| self.operation(op, pass))?;
            open = self.blocks.remove(depth);
            ends.push(open.operations.len());
        }
        for (number, block) in region.blocks.iter_mut().enumerate().rev() {
            block.operations = open.operations.split_off(number.checked_sub(1).map_or(0, |before| ends[before]));
            // The text may hold a use before its definition.
            if !open.replacements.is_empty() {
                block.operations.iter_mut().for_each(|op| rename_within(op, &open.replacements));
            }
        }
        Ok(())
    }

    fn operation<E>(
        &mut self,
        mut op: Operation,
        pass: &mut impl FnMut(&Operation, &mut Self) -> Result<Outcome, E>,
    ) -> Result<(), E> {
        self.blocks.iter().for_each(|block| rename(&mut op, &block.replacements));
        self.location = op.location.clone();
        if let Outcome::Replace(values) = pass(&op, self)? {
            let results = op.result_values();
            assert_eq!(results.len(), values.len(), "a value for each result of {}", op.name);
            let pairs = results.into_iter().zip(values).map(|(old, new)| (old.name, new.name));
            self.blocks.last_mut().expect("a pass runs within a block").replacements.extend(pairs);
            return Ok(());
        }
        self.enclosing.push(op.name.clone());
        for region in &mut op.regions {
            if op.name == "builtin.module" { self.module(region, pass)? } else { self.region(region, pass)? }
        }
        self.enclosing.pop();
        self.location = None;
        self.insert(op);
        Ok(())
    }
}

fn rename(op: &mut Operation, replacements: &HashMap<String, String>) {
    for operand in &mut op.operands {
        if let Some(name) = replacements.get(operand) {
            operand.clone_from(name);
        }
    }
}

fn rename_within(op: &mut Operation, replacements: &HashMap<String, String>) {
    rename(op, replacements);
    for block in op.regions.iter_mut().flat_map(|region| &mut region.blocks) {
        block.operations.iter_mut().for_each(|op| rename_within(op, replacements));
    }
}

impl From<String> for Operation {
    fn from(text: String) -> Self {
        Self { verbatim: Some(text), ..Self::default() }
    }
}
