//! Reads a dispatch as a function in plain linalg, and the places in memory of its arguments and results.

use crate::executable::{Executable, Statement};
use anyhow::{Context, Result, bail, ensure};
use std::collections::HashSet;

/// What our libraries ask of a buffer, in bytes.
pub const ALIGNMENT: usize = 64;
const MOST_BYTES: usize = 1 << 32;
const BOUND_TYPE: &str = " : !iree_tensor_ext.dispatch.tensor<";
const ELEMENT_BYTES: [(&str, usize); 8] =
    [("i8", 1), ("i16", 2), ("i32", 4), ("i64", 8), ("f16", 2), ("bf16", 2), ("f32", 4), ("f64", 8)];

#[derive(Default)]
pub struct Dispatch {
    pub linalg: String,
    /// The ops that compute the offsets of the bindings.
    pub offsets: String,
    pub bindings: Vec<Binding>,
    /// The function's arguments, and then its results.
    pub inputs: Vec<Window>,
    pub outputs: Vec<Window>,
}

/// A dense tensor in one of IREE's buffers.
pub struct Binding {
    name: String,
    ty: String,
    /// The op that binds it, up to its type, and the value that is its offset in bytes.
    pub op: String,
    pub offset: String,
    pub is_aligned: bool,
    pub shape: Vec<usize>,
    pub element_bytes: usize,
}

/// A part of a binding.
pub struct Window {
    pub binding: usize,
    pub offsets: Vec<usize>,
    pub sizes: Vec<usize>,
    pub strides: Vec<usize>,
}

impl Dispatch {
    pub fn new(executable: &Executable) -> Result<Self> {
        let (statements, mut dispatch) = (executable.statements(), Self::default());
        let (mut body, mut results, mut at_run_time) = (String::new(), Vec::new(), HashSet::new());
        for statement @ Statement { op, text, .. } in &statements {
            let varies = statement.uses(|value| at_run_time.contains(value));
            match op.as_str() {
                "return" | "func.return" => {}
                "hal.interface.binding.subspan" => dispatch.bindings.push(Binding::new(statement, &statements)?),
                _ if varies && !op.starts_with("arith.") && op != "util.assume.int" => {
                    bail!("its {op} takes a size or a value at run time; give the model fixed shapes")
                }
                _ if varies || op == "hal.interface.constant.load" => {
                    at_run_time.extend(statement.results.iter().map(String::as_str));
                    dispatch.offsets += &format!("{text}\n");
                }
                "iree_tensor_ext.dispatch.tensor.load" => body += &dispatch.load(statement)?,
                "iree_tensor_ext.dispatch.tensor.store" => {
                    dispatch.outputs.push(dispatch.window(statement, statement.between(", ", ",")?)?);
                    results.push((statement.between(".store ", ",")?, statement.between("] : ", " -> ")?));
                }
                _ if ["iree_", "hal.", "util."].iter().any(|dialect| op.starts_with(dialect)) => {
                    bail!("{op} is IREE's own op")
                }
                _ => {
                    if op == "arith.constant" && !text.contains(" dense") {
                        dispatch.offsets += &format!("{text}\n");
                    }
                    body += &format!("{text}\n");
                }
            }
        }
        ensure!(!results.is_empty(), "it stores nothing");
        let bindings = dispatch.inputs.iter().map(|input| &dispatch.bindings[input.binding]);
        let arguments = Vec::from_iter(bindings.map(|binding| format!("{}: {}", binding.name, binding.ty))).join(", ");
        let (values, types): (Vec<_>, Vec<_>) = results.into_iter().unzip();
        let ([maps, blobs], values, types) = (executable.surroundings(), values.join(", "), types.join(", "));
        dispatch.linalg =
            format!("{maps}func.func @main({arguments}) -> ({types}) {{\n{body}return {values} : {types}\n}}\n{blobs}");
        Ok(dispatch)
    }

    /// Makes the binding an argument, and returns the slice of it that is loaded.
    fn load(&mut self, statement: &Statement) -> Result<String> {
        let Window { binding, offsets, sizes, strides } = self.window(statement, statement.between(".load ", ",")?)?;
        ensure!(self.outputs.iter().all(|it| it.binding != binding), "it loads what it has stored");
        let Binding { name, ty, shape, .. } = &self.bindings[binding];
        if self.inputs.iter().all(|it| it.binding != binding) {
            self.inputs.push(Window::whole(binding, shape));
        }
        let (result, loaded) = (statement.between("", " = ")?, statement.between(" -> ", "\n")?);
        Ok(format!("{result} = tensor.extract_slice {name}{offsets:?} {sizes:?} {strides:?} : {ty} to {loaded}\n"))
    }

    fn window(&self, statement: &Statement, name: &str) -> Result<Window> {
        let binding =
            self.bindings.iter().position(|it| it.name == name).context("it uses a tensor that is not bound")?;
        let [offsets, sizes, strides] = ["offsets", "sizes", "strides"].map(|key| {
            let items = statement.between(&format!("{key} = ["), "]")?.split_terminator(',');
            items.map(|item| item.trim().parse().context("a slice is not fixed")).collect::<Result<Vec<usize>>>()
        });
        let (window, shape) =
            (Window { binding, offsets: offsets?, sizes: sizes?, strides: strides? }, &self.bindings[binding].shape);
        let is_inside = |axis: usize| {
            let reach = window.sizes.get(axis)?.checked_sub(1)?.checked_mul(*window.strides.get(axis)?)?;
            Some(reach.checked_add(*window.offsets.get(axis)?)? < shape[axis])
        };
        let fits = window.sizes.len() == shape.len() && (0..shape.len()).all(|axis| is_inside(axis) == Some(true));
        ensure!(fits, "a slice is empty, or leaves its tensor");
        Ok(window)
    }

    /// Whether our code can use the binding's own memory for a window. It takes dense, aligned buffers, and no result
    /// may overlap another buffer.
    pub fn is_direct(&self, window: &Window) -> bool {
        let binding = &self.bindings[window.binding];
        let users = self.inputs.iter().chain(&self.outputs).filter(|it| it.binding == window.binding);
        let is_input = self.inputs.iter().any(|input| std::ptr::eq(input, window));
        binding.is_aligned && window.sizes == binding.shape && (is_input || users.count() == 1)
    }
}

impl Window {
    fn whole(binding: usize, shape: &[usize]) -> Self {
        Self { binding, offsets: vec![0; shape.len()], sizes: shape.into(), strides: vec![1; shape.len()] }
    }
}

impl Binding {
    fn new(statement: &Statement, all: &[Statement]) -> Result<Self> {
        let bound = statement.between(BOUND_TYPE, "\n")?;
        ensure!(!bound.contains('?'), "it has sizes that are known only at run time; give the model fixed shapes");
        ensure!(!bound.contains(','), "its tensors have an encoding; drop IREE's data tiling");
        let inner = bound.split_once(":tensor<").and_then(|(_, rest)| rest.strip_suffix(">>"));
        let inner = inner.with_context(|| format!("it binds {bound}"))?;
        let (extents, element) = inner.rsplit_once('x').unwrap_or(("", inner));
        let known = ELEMENT_BYTES.into_iter().find(|(name, _)| *name == element);
        let (_, element_bytes) = known.with_context(|| format!("IREE stores {element} in its own way"))?;
        let shape: Vec<usize> = extents.split_terminator('x').map(str::parse).collect::<Result<_, _>>()?;
        let bytes = shape.iter().try_fold(element_bytes, |bytes, &extent| bytes.checked_mul(extent));
        ensure!(bytes.is_some_and(|bytes| bytes <= MOST_BYTES), "it binds a tensor of more than 4 GiB");
        let offset = statement.between(" offset(", ")")?;
        let is_base_aligned = statement.between(" alignment(", ")").is_ok_and(is_multiple);
        let definition = all.iter().find(|it| it.results.iter().any(|result| offset.split('#').next() == Some(result)));
        Ok(Self {
            name: statement.between("", " = ")?.trim().into(),
            ty: format!("tensor<{inner}>"),
            op: statement.between(" = ", BOUND_TYPE)?.into(),
            offset: offset.into(),
            is_aligned: is_base_aligned && definition.is_some_and(gives_aligned_offsets),
            shape,
            element_bytes,
        })
    }
}

/// An offset is a constant, or else IREE states a range and a divisor for each call, as in `<umax = 640, udiv = 64>`.
fn gives_aligned_offsets(definition: &Statement) -> bool {
    let holds = |facts: &str| {
        let mut facts = facts.split('>').next().unwrap_or_default().split(", ");
        facts.any(|fact| fact == "umax = 0" || fact.strip_prefix("udiv = ").is_some_and(is_multiple))
    };
    match definition.op.as_str() {
        "arith.constant" => definition.between(".constant ", " :").is_ok_and(is_multiple),
        "util.assume.int" => definition.text.split('<').skip(1).all(holds),
        _ => false,
    }
}

fn is_multiple(bytes: &str) -> bool {
    bytes.parse().is_ok_and(|bytes: usize| bytes.is_multiple_of(ALIGNMENT))
}
