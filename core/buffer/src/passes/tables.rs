//! Moves tables across the ops that only pick elements, to where they merge with others or have less to do.

use super::bodies::is_byte;
use super::chains::{Chains, Function};
use super::rewriter::Rewriter;
use super::selections::Selection;
use super::sink::sink;
use super::tabulate::simplified;
use crate::{Command, Op, Tensor, TensorType};
use std::collections::HashSet;

/// How many commands one function may be taken back through, which keeps the pass linear.
const MOST_VISITS: usize = 64;

pub fn merge_tables(rewriter: &mut Rewriter) {
    let mut mover = Mover { rewriter, parts: HashSet::new(), visits: 0 };
    while let Some(mut command) = mover.rewriter.next_command() {
        mover.hoist(&mut command).or_else(|| mover.defer(&mut command));
        mover.rewriter.emit(command);
    }
}

struct Mover<'r, 'h> {
    rewriter: &'r mut Rewriter<'h>,
    /// What this pass has emitted for one reader.
    parts: HashSet<String>,
    visits: usize,
}

/// The way back from a tensor to where a function of it is best computed.
#[expect(clippy::large_enum_variant, reason = "a route has only a few steps")]
enum Route {
    Stop(String),
    /// The tensor is this function of another.
    Through(Command, Function, Box<Route>),
    /// The tensor is picked from others.
    Across(Command, Selection, Vec<Route>),
}

impl Mover<'_, '_> {
    fn has_one_reader(&self, name: &str) -> bool {
        self.parts.contains(name) || self.rewriter.has_one_reader(name)
    }

    /// Takes a map that ends in bytes back to the tables and dequantisations that its operand is picked from.
    fn hoist(&mut self, command: &mut Command) -> Option<()> {
        let (operand, function) = Function::of(self.rewriter, command).filter(|it| is_byte(it.1.dtype()))?;
        self.visits = 0;
        let route = self.route(operand, false)?;
        let hoisted = self.along(&route, &function, command)?;
        *command = Command { dst: command.dst.clone(), ..hoisted };
        Some(())
    }

    /// `None` if nothing is gained by going further back than `name`.
    fn route(&mut self, name: &str, has_crossed: bool) -> Option<Route> {
        self.visits += 1;
        let producer = self.rewriter.producer(name).filter(|_| self.visits <= MOST_VISITS)?.clone();
        let is_private = self.has_one_reader(name);
        if let Some((operand, function)) = Function::of(self.rewriter, &producer) {
            let (reads_bytes, is_wide) = (is_byte(self.rewriter.ty(operand).dtype), !is_byte(function.dtype()));
            let merges = reads_bytes && if is_wide { has_crossed } else { is_private && function.lookups() > 0 };
            let further = if is_private && (is_wide || merges) { self.route(operand, has_crossed) } else { None };
            let rest = further.or_else(|| merges.then(|| Route::Stop(operand.to_owned())))?;
            return Some(Route::Through(producer, function, rest.into()));
        }
        let selection = self.rewriter.selection(&producer).filter(|it| is_private && !it.compares)?;
        let [before, after] = [self.rewriter.elements(&selection.sources), self.rewriter.ty(name).elements()];
        let sources = Some(&selection.sources).filter(|_| before <= after)?;
        let routes: Vec<_> = sources.iter().map(|source| self.route(source, true)).collect();
        let gains = before < after || routes.iter().any(Option::is_some);
        let routes = routes.into_iter().zip(sources).map(|(route, it)| route.unwrap_or(Route::Stop(it.clone())));
        let routes = routes.collect();
        gains.then_some(Route::Across(producer, selection, routes))
    }

    /// A command for `function` of the route's first tensor, on behalf of `owner`. What it reads is emitted.
    fn along(&mut self, route: &Route, function: &Function, owner: &Command) -> Option<Command> {
        match route {
            Route::Stop(name) => {
                let TensorType { shape, dtype } = self.rewriter.ty(name).clone();
                let table = is_byte(dtype).then(|| simplified(self.rewriter, &owner.dst, function, name)).flatten();
                Some(owner.beside(table.unwrap_or_else(|| function.over(name, shape.len())), &owner.dst))
            }
            Route::Through(producer, earlier, rest) => {
                self.along(rest, &function.after(earlier), if earlier.lookups() > 0 { producer } else { owner })
            }
            Route::Across(producer, selection, routes) => {
                let mut parts = Vec::new();
                for (route, source) in routes.iter().zip(&selection.sources) {
                    let part = self.along(route, function, producer)?;
                    let ty = TensorType::new(&self.rewriter.ty(source).shape[..], function.dtype());
                    parts.push(match part.op {
                        Op::View { src } if *self.rewriter.ty(&src) == ty => src,
                        _ => self.emit_part(&part, ty),
                    });
                }
                let scalar = TensorType::new([1], self.rewriter.ty(&producer.dst).dtype);
                let revalue =
                    |value, _| Some(function.at(self.rewriter, &Tensor::from_fn(scalar.clone(), |_| value)).get(0));
                Some(producer.beside(selection.over(function.dtype(), &parts, &revalue)?, &producer.dst))
            }
        }
    }

    fn emit_part(&mut self, command: &Command, ty: TensorType) -> String {
        let name = self.rewriter.emit_beside(command, "part", command.op.clone(), ty);
        self.parts.insert(name.clone());
        name
    }

    /// Puts a table off until after a pool or a slice that keeps fewer of its elements.
    fn defer(&mut self, command: &mut Command) -> Option<()> {
        let selection = self.rewriter.selection(command)?;
        let [source] = &selection.sources[..] else { return None };
        let [before, after] = [source, &command.dst].map(|name| self.rewriter.ty(name).elements());
        let producer = self.rewriter.producer(source).filter(|_| after < before && self.has_one_reader(source))?;
        let chain = Chains::default().follow(self.rewriter, producer).filter(|it| it.function().lookups() > 0)?;
        let op =
            selection.before_table(&chain.table(self.rewriter), chain.root_dtype, std::slice::from_ref(&chain.root))?;
        sink(self.rewriter, command, &chain, op);
        Some(())
    }
}
