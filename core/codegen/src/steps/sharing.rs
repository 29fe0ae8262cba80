//! One function for regions that differ only in their data.

use crate::ir::Function;
use std::collections::HashMap;
use std::hash::BuildHasher;

/// A kernel's functions so far. A repeat is dropped as it comes, so a deep program holds each shape of code once.
pub(super) struct Functions {
    list: Vec<Function>,
    /// When sharing, the positions in `list` of the functions whose code has each hash.
    by_hash: Option<HashMap<u64, Vec<usize>>>,
}

impl Functions {
    pub fn new(target_ops: Vec<Function>) -> Self {
        Self { list: target_ops, by_hash: None }
    }

    pub fn share(&mut self) {
        self.by_hash.get_or_insert_default();
    }

    /// Returns the name to call: that of an earlier function with the same code, whose summary then names both.
    pub fn add(&mut self, function: Function) -> String {
        if let Some(by_hash) = &mut self.by_hash {
            let code = (&function.parameters, &function.body);
            let candidates = by_hash.entry(by_hash.hasher().hash_one(code)).or_default();
            if let Some(&first) =
                candidates.iter().find(|&&at| (&self.list[at].parameters, &self.list[at].body) == code)
            {
                self.list[first].summary += &format!(", {}", function.summary);
                return self.list[first].name.clone();
            }
            candidates.push(self.list.len());
        }
        let name = function.name.clone();
        self.list.push(function);
        name
    }

    pub fn add_apart(&mut self, functions: Vec<Function>) {
        self.list.extend(functions);
    }

    pub fn into_list(self) -> Vec<Function> {
        self.list
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::{Builder, FunctionKind};
    use merlin_buffer::{DType, Scalar};

    #[test]
    fn floats_are_the_same_if_their_bits_are() {
        let mut functions = Functions::new(Vec::new());
        functions.share();
        let names = [("a", 0.0), ("b", -0.0), ("c", f64::NAN), ("d", f64::NAN), ("e", 0.0)].map(|(name, value)| {
            let mut code = Builder::default();
            code.constant(DType::F64, Scalar::Float(value));
            functions.add(code.finish(name, FunctionKind::Layer, name))
        });
        assert_eq!(names, ["a", "b", "c", "c", "a"]);
    }
}
