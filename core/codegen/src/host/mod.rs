//! Plain scalar loops for every op, so that a target only has to claim what it accelerates.

mod contraction;
mod division;
mod dots;
mod elementary;
mod epilogue;
mod generic;
mod lanes;
mod quantise;
mod scalar;
mod update;
mod window;

pub use dots::by_dot_products;
pub use elementary::Tables;
pub use epilogue::{finish_sums, multipliers, rescaled};
pub(crate) use generic::{Product, overwritable, share_a_pass};
pub use lanes::merge_loops;
pub use quantise::{Quantisation, Reciprocal};
pub use scalar::{register_type, stored_type};

use crate::ir::{Address, Builder, Compute, Index};
use crate::{Contraction, LayerBuilder, LayerError};
use merlin_buffer::{DType, Op, TensorType};

/// Compiles the layer's command for the CPU: with its [feature](crate::CpuFeature) if it can, or else in scalars.
pub fn compile(layer: &mut LayerBuilder) -> Result<(), LayerError> {
    if let Some(claim) = layer.claim_of_cpu_feature() {
        claim.emit(layer);
        return Ok(());
    }
    let (program, command) = (layer.program(), layer.command);
    match (&command.op, Contraction::of(program, command)) {
        (_, Some(op)) => match Product::of(program, command, &|position| layer.may_skip(position)) {
            Some(product) => generic::compile_product(layer, &op, &product),
            None => contraction::compile(layer, &op),
        },
        (Op::Pool(op), _) => window::compile_pool(layer, op),
        (Op::Generic(op), _) => generic::compile(layer, op),
        (Op::View { src }, _) => {
            let (from, to) = (layer.operand(src), layer.result());
            copy(&mut layer.code, &from, &to, program.type_of(src).bytes());
        }
        (Op::Update(op), _) => update::compile(layer, op),
        (Op::Scaled(_), _) => return Err(layer.refusal("no unit took it; take `scaled` out of the plugin's `keeps`")),
        (Op::Scan(_), _) => unreachable!("the kernel's builder compiles a scan's step"),
        (Op::Contract(_) | Op::Convolve(_), None) => unreachable!("these are contractions"),
    }
    Ok(())
}

/// Copies between two buffers that are aligned to eight bytes.
pub(crate) fn copy(code: &mut Builder, from: &Address, to: &Address, bytes: usize) {
    for (dtype, start, end) in [(DType::I64, 0, bytes / 8), (DType::U8, bytes / 8 * 8, bytes)] {
        let offsets = |at: &lanes::Lanes| Vec::from_iter(at.iter().map(|at| (&at[0] + start) * dtype.size()));
        // A line at a time, so that neither side can evict the other's half way.
        lanes::nest(code, &[end - start], ((end - start) / 2).isqrt().clamp(1, 8), &|code, at| {
            let values = Vec::from_iter(offsets(at).iter().map(|at| code.define(dtype, Compute::Load(from.plus(at)))));
            offsets(at).iter().zip(values).for_each(|(at, value)| code.store(to.plus(at), value));
        });
    }
}

/// Copies between two addresses that are each a multiple of `bytes` past an aligned one.
pub(crate) fn copy_item(code: &mut Builder, from: &Address, to: &Address, bytes: usize) {
    if bytes.is_multiple_of(DType::I64.size()) {
        return copy(code, from, to, bytes);
    }
    let word = if bytes.is_multiple_of(DType::I32.size()) { DType::I32 } else { DType::U8 };
    code.repeat("word", bytes / word.size(), |code, at| {
        let value = code.define(word, Compute::Load(from.plus(&at * word.size())));
        code.store(to.plus(at * word.size()), value);
    });
}

/// A dense row-major tensor in memory.
#[derive(Clone)]
struct Dense {
    address: Address,
    shape: Vec<usize>,
    dtype: DType,
}

impl Dense {
    fn operand<'a>(layer: &mut LayerBuilder<'_, 'a>, name: &'a str) -> Self {
        let ty = layer.program().type_of(name);
        Self { address: layer.operand(name), shape: ty.shape.clone(), dtype: ty.dtype }
    }

    fn result(layer: &mut LayerBuilder) -> Self {
        let ty = layer.program().type_of(&layer.command.dst);
        Self { address: layer.result(), shape: ty.shape.clone(), dtype: ty.dtype }
    }

    fn sums(layer: &mut LayerBuilder, shape: [usize; 4], dtype: DType) -> Self {
        Self {
            address: layer.scratch("sums", shape.iter().product::<usize>() * dtype.size()),
            shape: shape.into(),
            dtype,
        }
    }

    fn ty(&self) -> TensorType {
        TensorType::new(self.shape.clone(), self.dtype)
    }

    fn flattened(self) -> Self {
        Self { shape: vec![self.shape.iter().product()], ..self }
    }

    fn viewed_as(self, shape: &[usize]) -> Self {
        Self { shape: shape.to_vec(), ..self }
    }

    fn element(&self, at: &[Index]) -> Address {
        let flat = at.iter().zip(&self.shape).fold(Index::from(0), |flat, (index, &extent)| flat * extent + index);
        self.address.plus(flat * self.dtype.size())
    }
}
