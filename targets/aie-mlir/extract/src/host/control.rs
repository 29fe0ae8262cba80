//! Follows branches that are known, and sweeps those that are not.

use super::Host;
use super::flow::{Effect, Flow};
use super::value::{ObjectId, Value, truncated, width};
use crate::ir::{self, Function};
use merlin_mlir::{Location, Operation};
use merlin_plugin::Result;
use std::collections::HashMap;
use std::rc::Rc;

/// A loop that makes no part is swept after this many rounds, which are enough to fill a table of 32 by 32.
const MAX_VISITS: usize = 1100;
/// Likewise for recursion.
const MAX_DEPTH: usize = 64;

pub struct Doubt {
    /// The branch that caused it.
    pub place: Location,
    /// Whether a handler that we sweep may catch what is thrown, so that the ways to a `throw` matter too.
    is_catching: bool,
    /// Objects whose life may end. In a sweep nothing comes before anything else, so they end after it.
    pub dying: Vec<ObjectId>,
}

/// One call of a function.
pub struct Frame<'m> {
    pub function: &'m Function<'m>,
    pub values: HashMap<&'m str, Value>,
    flow: Rc<Flow>,
    is_reached: Vec<bool>,
    /// In a sweep: the calls made from here, by the line of the op and the callee.
    callees: HashMap<(usize, &'m str), Frame<'m>>,
    /// In a sweep: the arguments with which the join is reached, or the value returned.
    arrival: Option<Vec<Value>>,
}

impl Frame<'_> {
    pub fn get(&self, names: &[String]) -> Vec<Value> {
        names.iter().map(|name| self.values.get(name.as_str()).cloned().unwrap_or(Value::Unknown)).collect()
    }

    /// The index of the successor that a terminator takes, unless it throws.
    fn choice(&self, op: &Operation) -> Option<usize> {
        let condition = || self.values.get(op.operands[0].as_str())?.bits();
        match op.name.as_str() {
            "llvm.br" | "llvm.invoke" => Some(0),
            "llvm.cond_br" => condition().map(|bit| usize::from(bit == 0)),
            "llvm.switch" => {
                let (value, width) = (condition()?, width(&op.operand_types[0])?);
                let cases =
                    Some(ir::integers(op, "case_values")).filter(|cases| cases.len() + 1 == op.successors.len())?;
                Some(cases.iter().position(|&case| truncated(case as u64, width) == value).map_or(0, |case| case + 1))
            }
            _ => None,
        }
    }
}

impl<'m> Host<'m> {
    fn frame(&mut self, function: &'m Function<'m>, is_followed: bool) -> Frame<'m> {
        let flow = self.flows.entry((function.name, is_followed));
        let flow = flow.or_insert_with(|| Flow::new(function, &self.effects, is_followed).into()).clone();
        let is_reached = vec![false; function.blocks.len()];
        Frame { function, values: HashMap::new(), flow, is_reached, callees: HashMap::new(), arrival: None }
    }

    /// Evaluates a call that surely happens. `None` means that nothing more bears on the design.
    pub fn follow(
        &mut self,
        function: &'m Function<'m>,
        arguments: &[Value],
        is_followed: bool,
    ) -> Result<Option<Value>> {
        let mut frame = self.frame(function, is_followed);
        let (flow, mut block, mut arguments) = (frame.flow.clone(), 0, arguments.to_vec());
        let returned = loop {
            if !flow.is_live[block] {
                return Ok(None);
            }
            self.enter(&mut frame, block, &arguments);
            let ops = &function.blocks[block].operations;
            for (position, op) in ops[..ops.len() - 1].iter().enumerate() {
                if !self.execute(&mut frame, op, flow.is_followed(block, position))? {
                    return Ok(None);
                }
            }
            match self.leave(&mut frame, block)? {
                (_, None) => return Ok(None),
                (None, Some(values)) => break values.into_iter().next(),
                (Some(next), Some(values)) => (block, arguments) = (next, values),
            }
        };
        for op in function.blocks[0].operations.iter().filter(|op| op.name == "llvm.alloca") {
            self.end_life(&frame.values[op.results[0].0.as_str()]);
        }
        Ok(Some(returned.unwrap_or(Value::Unset)))
    }

    fn enter(&mut self, frame: &mut Frame<'m>, block: usize, values: &[Value]) {
        for (index, argument) in frame.function.blocks[block].arguments.iter().enumerate() {
            self.assign(frame, &argument.name, values.get(index).cloned().unwrap_or(Value::Unknown));
        }
    }

    pub fn assign(&mut self, frame: &mut Frame<'m>, name: &'m str, mut value: Value) {
        if let Some(old) = frame.values.get(name).filter(|_| self.doubt.is_some()) {
            value = self.memory.join(old, &value);
            self.memory.has_changed |= value != *old;
        }
        frame.values.insert(name, value);
    }

    /// The next block, or `None` to return, and the values passed there, or `None` if nothing more matters.
    fn leave(&mut self, frame: &mut Frame<'m>, block: usize) -> Result<(Option<usize>, Option<Vec<Value>>)> {
        let (function, flow) = (frame.function, frame.flow.clone());
        let (op, successors) = (function.terminator(block), &function.successors[block]);
        if op.name == "llvm.return" {
            return Ok((None, Some(frame.get(&op.operands))));
        }
        let visits = self.visits.entry((function.name, block)).or_default();
        *visits += 1;
        let is_long = *visits > MAX_VISITS || self.stack.len() > MAX_DEPTH;
        let live: Vec<_> = (0..successors.len()).filter(|&index| flow.is_live[successors[index]]).collect();
        let is_invoke = op.name == "llvm.invoke";
        let may_be_caught = is_invoke && live.contains(&1) && !super::calls::is_allocation(op);
        let choice = frame.choice(op).or(live.first().copied().filter(|_| live.len() == 1));
        if may_be_caught || choice.is_none() || (is_long && !self.builds(op) && !flow.region(block).builds) {
            let join = flow.region(block).join.filter(|_| !(is_long && flow.is_goal(block)));
            return Ok((join, self.sweep_from(frame, block, join)?));
        }
        if is_long {
            // A loop that is never swept may consist of branches alone.
            self.count_step(op)?;
        }
        let position = function.blocks[block].operations.len() - 1;
        let goes_on = !is_invoke || self.execute(frame, op, flow.is_followed(block, position))?;
        let choice = choice.filter(|_| goes_on);
        Ok((choice.map(|index| successors[index]), choice.map(|index| frame.get(ir::operand_groups(op).1[index]))))
    }

    fn builds(&self, op: &Operation) -> bool {
        self.effects.of(op) == Effect::Builds
    }

    fn sweep_from(&mut self, frame: &mut Frame<'m>, block: usize, join: Option<usize>) -> Result<Option<Vec<Value>>> {
        let place = self.place(frame.function.terminator(block));
        self.doubt = Some(Doubt { place, is_catching: false, dying: Vec::new() });
        (self.memory.is_in_doubt, self.memory.has_changed) = (true, true);
        while std::mem::take(&mut self.memory.has_changed) {
            self.fan_out(frame, block, join)?;
            self.sweep(frame, join)?;
        }
        self.memory.is_in_doubt = false;
        for id in self.doubt.take().into_iter().flat_map(|doubt| doubt.dying) {
            self.memory.objects[id].is_dead = true;
        }
        frame.is_reached.fill(false);
        frame.callees.clear();
        Ok(frame.arrival.take())
    }

    /// Goes once over each block that may be reached.
    fn sweep(&mut self, frame: &mut Frame<'m>, join: Option<usize>) -> Result<()> {
        for (number, block) in frame.function.blocks.iter().enumerate() {
            if frame.is_reached[number] {
                for op in &block.operations[..block.operations.len() - 1] {
                    self.execute(frame, op, true)?;
                }
                self.fan_out(frame, number, join)?;
            }
        }
        Ok(())
    }

    /// Takes each way that a block's terminator may take.
    fn fan_out(&mut self, frame: &mut Frame<'m>, block: usize, join: Option<usize>) -> Result<()> {
        let (op, successors) = (frame.function.terminator(block), &frame.function.successors[block]);
        let was_catching = self.doubt.as_ref().is_some_and(|doubt| doubt.is_catching);
        let mut choice = frame.choice(op);
        if op.name == "llvm.return" {
            self.arrive(frame, frame.get(&op.operands));
        } else if op.name == "llvm.invoke" {
            self.set_catching(was_catching || frame.flow.is_live[successors[1]]);
            self.execute(frame, op, true)?;
            self.set_catching(was_catching);
            choice = None;
        }
        let passed = ir::operand_groups(op).1;
        for (index, &next) in successors.iter().enumerate() {
            if choice.is_some_and(|choice| choice != index) || !(was_catching || frame.flow.is_live[next]) {
                continue;
            }
            let values = frame.get(passed.get(index).copied().unwrap_or_default());
            if Some(next) == join {
                self.arrive(frame, values);
            } else {
                self.memory.has_changed |= !std::mem::replace(&mut frame.is_reached[next], true);
                self.enter(frame, next, &values);
            }
        }
        Ok(())
    }

    fn set_catching(&mut self, is_catching: bool) {
        self.doubt.iter_mut().for_each(|doubt| doubt.is_catching = is_catching);
    }

    fn arrive(&mut self, frame: &mut Frame<'m>, values: Vec<Value>) {
        frame.arrival = Some(match &frame.arrival {
            Some(earlier) => earlier.iter().zip(&values).map(|(one, other)| self.memory.join(one, other)).collect(),
            None => values,
        });
    }

    /// Goes once over a call that is made in doubt.
    pub fn sweep_call(
        &mut self,
        caller: &mut Frame<'m>,
        op: &Operation,
        function: &'m Function<'m>,
        arguments: &[Value],
    ) -> Result<Value> {
        let frame =
            caller.callees.entry((op.position.line, function.name)).or_insert_with(|| self.frame(function, true));
        frame.is_reached[0] = true;
        self.enter(frame, 0, arguments);
        self.sweep(frame, None)?;
        Ok(frame.arrival.iter().flatten().next().cloned().unwrap_or(Value::Unset))
    }
}
