//! Appends commands under fresh names, and gives the last of them the name of the result.

pub(super) use merlin_buffer::formula::Value;
use merlin_buffer::op::Window;
use merlin_buffer::{Command, CommandBuffer, Composite, Declaration, Op, Role, TensorType};
use std::collections::{HashMap, HashSet};

pub(super) struct Emitter<'a> {
    /// Of the document's own names, which no fresh name may take.
    types: &'a HashMap<String, TensorType>,
    buffer: CommandBuffer,
    /// The name that is being computed, its layer and opcode, and where its commands start.
    dst: &'a str,
    layer: &'a str,
    operator: &'a str,
    start: usize,
}

impl<'a> Emitter<'a> {
    pub fn new(mut buffer: CommandBuffer, types: &'a HashMap<String, TensorType>) -> Self {
        // It lists the tensors of the program as upstream would compile it.
        buffer.extra.shift_remove("kernel_abi");
        Self { types, buffer, dst: "", layer: "", operator: "", start: 0 }
    }

    pub fn keep(&mut self, command: &Command) {
        self.buffer.commands.push(command.clone());
    }

    pub fn begin(&mut self, dst: &'a str, layer: &'a str, operator: &'a str) {
        (self.dst, self.layer, self.operator, self.start) = (dst, layer, operator, self.buffer.commands.len());
    }

    pub fn push(&mut self, op: Op, ty: TensorType) -> Value {
        let mut name = format!("{}.{}", self.dst, self.buffer.commands.len());
        while self.types.contains_key(&name) || self.buffer.tensors.contains_key(&name) {
            name.push('_');
        }
        self.buffer.tensors.insert(name.clone(), Declaration::new(ty.clone(), Role::Intermediate));
        let (layer, operator) = (Some(self.layer.into()), Some(self.operator.into()));
        self.buffer.commands.push(Command { layer, operator, ..Command::new(op, &name) });
        Value { name, ty }
    }

    pub fn view(&mut self, value: &Value, shape: &[usize]) -> Value {
        if value.ty.shape == shape {
            return value.clone();
        }
        self.push(Op::View { src: value.name.clone() }, TensorType::new(shape, value.ty.dtype))
    }

    pub fn matrix(&mut self, value: &Value) -> Value {
        self.view(value, &<[usize; 2]>::from(value.ty.as_matrix()))
    }

    /// Makes `dst` hold the value.
    pub fn finish(&mut self, value: &Value) {
        let ty = &self.types[self.dst];
        let is_latest = self.buffer.commands[self.start..].last().is_some_and(|command| command.dst == value.name);
        if !is_latest || value.ty != *ty {
            self.push(Op::View { src: value.name.clone() }, ty.clone());
        }
        let last = self.buffer.commands.last_mut().expect("a command was just added");
        last.dst = self.dst.into();
        let (_, declaration) = self.buffer.tensors.pop().expect("its declaration came with it");
        self.buffer.tensors.entry(self.dst.into()).or_insert(declaration);
    }

    /// Says that the commands of this instruction compute a known function of its operands.
    pub fn name(&mut self, name: &str, operands: &[Value], attributes: serde_json::Value) {
        let (operands, results) = (operands.iter().map(|it| it.name.clone()).collect(), vec![self.dst.into()]);
        let attributes = attributes.as_object().cloned().unwrap_or_default();
        self.buffer.composites.push(Composite { name: name.into(), operands, results, attributes });
    }

    /// Drops the declarations of the handles and accumulators among `written`, which would otherwise pass for inputs.
    pub fn into_buffer(mut self, written: &HashSet<&str>) -> CommandBuffer {
        let CommandBuffer { tensors, commands, .. } = &mut self.buffer;
        let defined: HashSet<_> = commands.iter().flat_map(Command::results).collect();
        tensors.retain(|name, _| defined.contains(name.as_str()) || !written.contains(name.as_str()));
        self.buffer
    }
}

/// The NHWC shape that a window leaves.
pub(super) fn swept(image: &[usize], window: &Window) -> Vec<usize> {
    let [rows, columns] = window.positions([image[1], image[2]]).expect("the verifier places every window");
    vec![image[0], rows, columns, image[3]]
}
