//! A verified document, with the command buffer that it lowers to.

use crate::document::{Document, Instruction, RECIPES, SHIFT, Step};
use crate::op::{DEFAULT_REQUANT_SHIFT, Im2colRecipe, UpstreamOp};
use crate::{evaluate, infer, lower, scaled, verify};
use indexmap::IndexSet;
use merlin_buffer::passes::{LayerMismatch, compare_results};
use merlin_buffer::{CommandBuffer, Params, Problem, Role, Tensor, TensorType, Verified, VerifyError, reference};
use std::borrow::Cow;
use std::collections::HashMap;

#[derive(Clone, Debug)]
pub struct Program {
    source: Source,
    lowered: Verified,
    /// The document as it was read, if `source` restates its block-scaled products.
    written: Option<Box<Document>>,
}

#[derive(Clone, Debug)]
enum Source {
    /// The document has nothing of upstream's, so it is the lowered program with these `params`.
    Ours(Params),
    /// With the type of every name.
    Upstream(Box<Document>, HashMap<String, TensorType>),
}

impl Document {
    pub fn verify(self) -> Result<Program, VerifyError> {
        let refuse = |message| VerifyError(vec![Problem { command: None, message }]);
        if let Some(declined) = self.buffer.extra.get("declined").filter(|declined| !declined.is_null()) {
            return Err(refuse(format!(
                "the compiler that wrote this buffer declined the program: {}",
                declined["reason"]
            )));
        }
        if let Some(restated) = scaled::restate(&self)? {
            return Ok(Program { written: Some(self.into()), ..restated.verify()? });
        }
        let (recipes, shift) = (self.recipes().map_err(refuse)?, self.shift().map_err(refuse)?);
        let stripped = |mut buffer: CommandBuffer| {
            buffer.params.extra.retain(|key, _| key != RECIPES && key != SHIFT);
            buffer
        };
        if recipes.is_empty() && self.instructions().next().is_none() {
            let ours = |step| if let Step::Ours(command) = step { Some(command) } else { None };
            let (source, commands) =
                (Source::Ours(self.buffer.params.clone()), self.steps.into_iter().filter_map(ours));
            let lowered = CommandBuffer { commands: commands.collect(), ..stripped(self.buffer) }.verify()?;
            return Ok(Program { source, lowered, written: None });
        }
        let mut buffer = stripped(self.buffer.clone());
        let types = verify::types(&self, &recipes)?;
        buffer.outputs.get_or_insert_with(|| self.implied_results());
        let lowered = lower::lower(buffer, &self.steps, &recipes, shift, &types).verify()?;
        Ok(Program { source: Source::Upstream(self.into(), types), lowered, written: None })
    }

    /// What each opcode that yields a result writes, and then the other tensors with that role.
    pub(crate) fn implied_results(&self) -> Vec<String> {
        let yielded = self.instructions().filter(|it| it.op.yields_result()).map(|it| &it.dst);
        let declared = self.buffer.tensors.iter().filter(|(_, tensor)| tensor.role == Some(Role::Output));
        let names: IndexSet<_> = yielded.chain(declared.map(|(name, _)| name)).collect();
        names.into_iter().cloned().collect()
    }
}

impl Program {
    pub fn document(&self) -> Cow<'_, Document> {
        if let Some(written) = &self.written {
            return Cow::Borrowed(written);
        }
        match &self.source {
            Source::Ours(params) => {
                Cow::Owned(CommandBuffer { params: params.clone(), ..self.lowered.buffer().clone() }.into())
            }
            Source::Upstream(document, _) => Cow::Borrowed(document),
        }
    }

    /// The same program in our own ops, with the same inputs and results.
    pub fn lowered(&self) -> &Verified {
        &self.lowered
    }

    pub fn into_lowered(self) -> Verified {
        self.lowered
    }

    /// The type of a name of the document, handles and accumulators included.
    pub fn type_of(&self, name: &str) -> Option<&TensorType> {
        match &self.source {
            Source::Ours(_) => Some(&self.lowered.buffer().tensors.get(name)?.ty),
            Source::Upstream(document, types) => {
                types.get(name).or_else(|| Some(&document.buffer.tensors.get(name)?.ty))
            }
        }
    }

    /// The results, from the definitions of upstream's opcodes and not from their lowering.
    ///
    /// # Panics
    /// If the inputs are not of the number and types that the program declares.
    pub fn evaluate(&self, inputs: &[Tensor]) -> Vec<Tensor> {
        const VERIFIED: &str = "the document was verified";
        let Source::Upstream(document, _) = &self.source else { return reference::run(&self.lowered, inputs) };
        let (Document { buffer, steps }, results) = (&**document, self.lowered.results());
        let (ty, shift) = (|name: &str| self.type_of(name).expect(VERIFIED), document.shift().expect(VERIFIED));
        let constants = buffer.tensors.iter().filter_map(|(name, tensor)| Some((name, tensor.constant_value()?)));
        let given = constants.chain(self.lowered.inputs().iter().zip(inputs));
        let mut values: HashMap<&str, Tensor> = given.map(|(name, value)| (name.as_str(), value.clone())).collect();
        let recipes = document.recipes().expect(VERIFIED);
        for recipe in &recipes {
            values
                .insert(&recipe.target, evaluate::im2col(recipe, &values[recipe.source.as_str()], ty(&recipe.target)));
        }
        let uses =
            steps.iter().enumerate().flat_map(|(at, step)| step.operands().into_iter().map(move |name| (name, at)));
        let last_uses: HashMap<_, _> = uses.chain(results.iter().map(|name| (name.as_str(), usize::MAX))).collect();

        for (at, step) in steps.iter().enumerate() {
            match step {
                Step::Upstream(it) if it.op == UpstreamOp::Evict => {}
                Step::Upstream(it) => {
                    let value = evaluate::evaluate(&it.op, &it.dst, shift, ty(&it.dst), &|name| &values[name]);
                    values.insert(&it.dst, value);
                }
                Step::Ours(command) => {
                    let types: Vec<_> = command.results().map(ty).collect();
                    let computed = reference::evaluate_all(command, &types, &|name| &values[name]);
                    values.extend(command.results().zip(computed));
                }
            }
            step.operands().into_iter().filter(|name| last_uses[name] == at).for_each(|name| _ = values.remove(name));
        }
        results.iter().map(|name| values[name.as_str()].reshaped(&ty(name).shape[..]).expect(VERIFIED)).collect()
    }

    /// Fails if the lowered program gives other results on these inputs.
    ///
    /// `results` are what it gave after any further passes. Only if those differ does it have to run by itself.
    pub fn check(&self, inputs: &[Tensor], results: &[Tensor]) -> Result<(), LayerMismatch> {
        let Source::Upstream(..) = self.source else { return Ok(()) };
        let (names, expected) = (self.lowered.results(), self.evaluate(inputs));
        compare_results(names, &expected, results)
            .or_else(|_| compare_results(names, &expected, &reference::run(&self.lowered, inputs)))
    }
}

impl Instruction {
    /// The value of a lone instruction, which must be one that verifies.
    pub fn evaluate(&self, result: &TensorType, operand: reference::Operands) -> Tensor {
        evaluate::evaluate(&self.op, &self.dst, DEFAULT_REQUANT_SHIFT, result, operand)
    }
}

impl Im2colRecipe {
    /// The patch matrix of an image, as the type that is `declared` for it.
    pub fn patches(&self, image: &Tensor, declared: &TensorType) -> Result<Tensor, String> {
        infer::patches(self, image.ty(), Some(declared)).map(|ty| evaluate::im2col(self, image, &ty))
    }
}
