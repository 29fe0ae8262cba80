//! Gives each argument of a package's kernel a buffer, and each buffer its first values.

use super::abi::Call;
use crate::error::{Context, Result, ensure, failure};
use merlin_buffer::{Role, Tensor, TensorType};
use merlin_plugin::ForeignKernel;
use merlin_upstream::{Document, Program};

pub struct Binder<'a> {
    /// The user's program, whose names the package keeps.
    pub program: &'a Program,
    pub samples: &'a [Vec<Tensor>],
    pub emitted: &'a Document,
}

impl Binder<'_> {
    pub fn kernel(&self, source: String, entry: String, call: &Call) -> Result<ForeignKernel> {
        // A tensor that is passed twice is one buffer, so one product's result can be the next one's operand.
        let mut names: Vec<&String> = call.arguments.iter().collect();
        names.sort();
        names.dedup();
        let buffer = |name: &String| {
            let found = names.binary_search(&name).ok();
            found
                .with_context(|| format!("its kernel takes no buffer for the result {name:?}; it needs a `kernel_abi`"))
        };
        Ok(ForeignKernel {
            source,
            entry,
            results: self.program.lowered().results().iter().map(buffer).collect::<Result<_>>()?,
            arguments: call.arguments.iter().map(buffer).collect::<Result<_>>()?,
            types: names.iter().map(|name| self.type_of(name)).collect::<Result<_>>()?,
            values: names.iter().map(|name| self.values(name)).collect::<Result<_>>()?,
            padded: call.padded,
            warm_up: call.warm_up,
        })
    }

    /// The package may view a tensor under another shape, which then decides its padding.
    fn type_of(&self, name: &str) -> Result<TensorType> {
        let ours = self.program.type_of(name);
        let theirs = self.emitted.buffer.tensors.get(name).map(|tensor| &tensor.ty);
        if let Some((ours, theirs)) = ours.zip(theirs) {
            let is_view = ours.dtype == theirs.dtype && ours.elements() == theirs.elements();
            ensure!(is_view, "its command buffer has {name:?} as {theirs}, but the program has {ours}");
        }
        let ty = theirs.or(ours).with_context(|| format!("its command buffer does not declare {name:?}"))?;
        let is_sane = (1..=merlin_buffer::limits::ELEMENTS).contains(&ty.elements());
        ensure!(is_sane, "its command buffer has {name:?} as {ty}, which is empty or too large");
        Ok(ty.clone())
    }

    fn values(&self, name: &str) -> Result<Vec<Tensor>> {
        if let Some(values) = self.leaf(name) {
            return Ok(values);
        }
        let Some(recipe) = self.emitted.recipes().into_iter().flatten().find(|recipe| recipe.target == name) else {
            let role = self.emitted.buffer.tensors.get(name).and_then(|tensor| tensor.role);
            let is_read = role.is_some_and(|role| !matches!(role, Role::Output | Role::Intermediate));
            let is_written = self.emitted.steps.iter().any(|step| step.defines().contains(&name));
            ensure!(is_written || !is_read, "its kernel reads {name:?}, which the program does not have");
            return Ok(Vec::new());
        };
        tracing::warn!("the package leaves the im2col of {:?} to the harness, so the counts omit it", recipe.source);
        let images = self.leaf(&recipe.source).with_context(|| format!("its recipe for {name:?} reads no input"))?;
        let (ty, wrong) = (self.type_of(name)?, |cause| failure!("its recipe for {name:?} is wrong: {cause}"));
        images.iter().map(|image| recipe.patches(image, &ty).map_err(wrong)).collect()
    }

    /// An input or a constant of the program, for each sample.
    fn leaf(&self, name: &str) -> Option<Vec<Tensor>> {
        match self.program.lowered().inputs().iter().position(|input| input == name) {
            Some(position) => Some(self.samples.iter().map(|sample| sample[position].clone()).collect()),
            None => Some(vec![self.program.lowered().constant(name)?.clone(); self.samples.len()]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn the_patches_of_a_recipe_are_supplied() {
        let buffer = |tensors, params| {
            let text = json!({
                "abi_version": "0.1", "target": "t", "tensors": tensors, "params": params, "commands": [], "outputs": ["x"],
            });
            Document::from_json(&text.to_string()).unwrap()
        };
        let image = json!({"shape": [1, 1, 3, 1], "dtype": "i8", "role": "input", "data": [[[[1], [2], [3]]]]});
        let program = buffer(json!({"x": image}), json!({})).verify().unwrap();
        let recipes = json!({"im2col_recipes": [{"source": "x", "target": "patches", "kh": 1, "kw": 2, "ci": 1}]});
        let leaf = json!({"shape": [2, 2], "dtype": "i8", "role": "input"});
        let emitted = buffer(json!({"patches": leaf, "stranger": leaf}), recipes);
        let binder = Binder { program: &program, samples: &[program.lowered().default_inputs()], emitted: &emitted };
        assert_eq!(binder.values("patches").unwrap()[0].bytes()[..], [1, 2, 2, 3]);
        assert!(binder.values("stranger").unwrap_err().to_string().contains("the program does not have"));
    }
}
