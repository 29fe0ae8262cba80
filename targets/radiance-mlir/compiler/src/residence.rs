//! Which tensors never leave shared memory, and what is left of it for each layer.
//!
//! From the bottom up it holds a layer's tiles, the resident tensors, a little room for the array, and the stacks.

use crate::array;
use merlin_buffer::{ByTensor, Command, Op, TensorId, Verified};
use merlin_codegen::LayerBuilder;
use merlin_codegen::arena::{ALIGNMENT, Arena, Lifetime};
use merlin_codegen::ir::{Address, Base};
use merlin_radiance_hardware::{BANK_BYTES, SHARED_BYTES};

/// Tiles always have so much.
const LEAST_WORKSPACE: usize = BANK_BYTES;
/// The stacks may take so much, and leave the last bank to the array's room too.
pub const MOST_STACK_BYTES: usize = SHARED_BYTES / 2 - array::ROOM;

pub struct Residence<'a> {
    program: &'a Verified,
    /// What each tensor is a view of, or else itself.
    roots: ByTensor<TensorId>,
    offsets: ByTensor<Option<usize>>,
    /// By the tensor that a command writes.
    workspaces: ByTensor<usize>,
    pub array_room: usize,
}

impl<'a> Residence<'a> {
    pub fn plan(program: &'a Verified, stack_bytes: usize) -> Self {
        let (mut roots, mut last_uses) = (program.by_tensor(|id| id), program.by_tensor(|_| Some(0)));
        for (step, command) in program.commands().iter().enumerate() {
            if let Op::View { src } = &command.op {
                roots[program.id(&command.dst)] = roots[program.id(src)];
            }
            command.op.operands().into_iter().for_each(|name| last_uses[roots[program.id(name)]] = Some(step));
        }
        program.results().iter().for_each(|name| last_uses[roots[program.id(name)]] = None);

        let (top, mut arena) = (SHARED_BYTES - stack_bytes - array::ROOM, Arena::default());
        let (mut offsets, mut workspaces) = (program.by_tensor(|_| None), program.by_tensor(|_| 0));
        for (step, command) in program.commands().iter().enumerate() {
            let (id, ty) = (program.id(&command.dst), program.type_of(&command.dst));
            let may_stay = match command.op {
                Op::View { .. } => false,
                Op::Scaled(_) => array::can_store_in_place(ty),
                _ => true,
            };
            if let Some(last) = last_uses[id].filter(|_| may_stay) {
                let bytes = ty.bytes().next_multiple_of(ALIGNMENT);
                let depth =
                    arena.place_within(Lifetime { bytes, first: step, last: last.max(step) }, top - LEAST_WORKSPACE);
                offsets[id] = depth.map(|depth| top - depth - bytes);
            }
            workspaces[id] = top - arena.end_during(step);
        }
        Self { program, roots, offsets, workspaces, array_room: top }
    }

    /// The bytes from address 0 that a command may use.
    pub fn workspace(&self, command: &Command) -> usize {
        self.workspaces[self.program.id(&command.dst)]
    }

    pub fn operand(&self, layer: &mut LayerBuilder<'_, 'a>, name: &'a str) -> Address {
        self.resident(name).unwrap_or_else(|| layer.operand(name))
    }

    pub fn result(&self, layer: &mut LayerBuilder) -> Address {
        self.resident(&layer.command.dst).unwrap_or_else(|| layer.result())
    }

    fn resident(&self, name: &str) -> Option<Address> {
        self.offsets[self.roots[self.program.id(name)]].map(shared)
    }
}

pub fn shared(offset: usize) -> Address {
    Address::of(Base::Shared).plus(offset)
}
