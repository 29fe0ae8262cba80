//! Appends commands under fresh names, and gives the last of them the name of the result.

use crate::op::Window;
use crate::{Command, CommandBuffer, Declaration, Op, Params, Role, TensorType, Verified};
use std::collections::HashSet;

#[derive(Clone)]
pub(super) struct Value {
    pub name: String,
    pub ty: TensorType,
}

pub(super) struct Emitter<'a> {
    program: &'a Verified,
    buffer: CommandBuffer,
    /// Names that the program's commands will define.
    reserved: HashSet<&'a str>,
    /// The name that is being computed, its layer, and where its commands start.
    dst: &'a str,
    layer: &'a str,
    start: usize,
}

impl<'a> Emitter<'a> {
    pub fn new(program: &'a Verified) -> Self {
        let source = program.buffer();
        let mut buffer = CommandBuffer {
            target: source.target.clone(),
            tensors: source.tensors.clone(),
            commands: Vec::new(),
            outputs: Some(program.results().to_vec()),
            checks: Vec::new(),
            params: Params { requant_shift: None, im2col_recipes: Vec::new(), ..source.params.clone() },
            extra: source.extra.clone(),
        };
        // It lists the tensors of the program as upstream would compile it.
        buffer.extra.shift_remove("kernel_abi");
        let targets = source.params.im2col_recipes.iter().map(|recipe| recipe.target.as_str());
        let reserved = source.commands.iter().map(|command| command.dst.as_str()).chain(targets).collect();
        Self { program, buffer, reserved, dst: "", layer: "", start: 0 }
    }

    pub fn keep(&mut self, command: &Command) {
        self.buffer.commands.push(command.clone());
    }

    pub fn begin(&mut self, dst: &'a str, layer: Option<&'a str>) {
        (self.dst, self.layer, self.start) = (dst, layer.unwrap_or(dst), self.buffer.commands.len());
    }

    pub fn push(&mut self, op: Op, ty: TensorType) -> Value {
        let mut name = format!("{}.{}", self.dst, self.buffer.commands.len());
        while self.reserved.contains(name.as_str()) || self.buffer.tensors.contains_key(&name) {
            name.push('_');
        }
        self.buffer.tensors.insert(name.clone(), Declaration::new(ty.clone(), Role::Intermediate));
        self.buffer.commands.push(Command { layer: Some(self.layer.into()), ..Command::new(op, &name) });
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
        let ty = self.program.type_of(self.dst);
        let is_latest = self.buffer.commands[self.start..].last().is_some_and(|command| command.dst == value.name);
        if !is_latest || value.ty != *ty {
            self.push(Op::View { src: value.name.clone() }, ty.clone());
        }
        let last = self.buffer.commands.last_mut().expect("a command was just added");
        last.dst = self.dst.into();
        let (_, declaration) = self.buffer.tensors.pop().expect("its declaration came with it");
        self.buffer.tensors.entry(self.dst.into()).or_insert(declaration);
    }

    /// Drops the declarations of handles and accumulators, which would otherwise pass for inputs.
    pub fn into_buffer(mut self) -> CommandBuffer {
        let CommandBuffer { tensors, commands, .. } = &mut self.buffer;
        let inputs = self.program.inputs().iter();
        let defined: HashSet<_> = commands.iter().map(|command| &command.dst).chain(inputs).collect();
        tensors.retain(|name, tensor| defined.contains(name) || tensor.constant_value().is_some());
        self.buffer
    }
}

/// The NHWC shape that a window leaves.
pub(super) fn swept(image: &[usize], window: &Window) -> Vec<usize> {
    let [rows, columns] = window.positions([image[1], image[2]]).expect("the verifier places every window");
    vec![image[0], rows, columns, image[3]]
}
