//! Tensors in memory, and how their elements become the numbers that are multiplied and added.

use super::halves;
use crate::isa::{Lanes, Lmul, Type, Vector, VectorCode};
use merlin_buffer::{DType, Scalar, Tensor, TensorType};
use merlin_codegen::LayerBuilder;
use merlin_codegen::ir::{Address, Builder, Index};

#[derive(Clone)]
pub(super) struct Source {
    pub address: Address,
    pub dtype: DType,
    pub zero_point: i32,
    /// The elements from one lane to the next.
    pub stride: usize,
    /// Whether f16 converts in one instruction.
    pub zvfh: bool,
}

impl Source {
    pub fn new(address: Address, dtype: DType) -> Self {
        Self { address, dtype, zero_point: 0, stride: 1, zvfh: false }
    }

    pub fn operand<'a>(layer: &mut LayerBuilder<'_, 'a>, name: &'a str) -> Self {
        Self::new(layer.operand(name), layer.program().type_of(name).dtype)
    }

    pub fn scratch(layer: &mut LayerBuilder, name: &'static str, count: usize, dtype: DType) -> Self {
        Self::new(layer.scratch(name, count * dtype.size()), dtype)
    }

    pub fn constant(
        layer: &mut LayerBuilder,
        name: &'static str,
        dtype: DType,
        count: usize,
        value: impl FnMut(usize) -> Scalar,
    ) -> Self {
        Self::new(layer.constant(name, Tensor::from_fn(TensorType::new([count], dtype), value).bytes().clone()), dtype)
    }

    /// The elements from this one on.
    pub fn from(&self, element: impl Into<Index>) -> Self {
        self.plus(element.into() * self.dtype.size())
    }

    pub fn plus(&self, bytes: impl Into<Index>) -> Self {
        Self { address: self.address.plus(bytes), ..*self }
    }

    /// The first elements less their zero point, as `ty`.
    pub fn read(&self, v: &mut Lanes, ty: Type) -> Vector {
        let stored = self.load(v, ty);
        self.converted(v, stored, ty.element)
    }

    /// As many elements as `ty` holds, as they are stored.
    pub fn load(&self, v: &mut Lanes, ty: Type) -> Vector {
        let is_half = self.dtype.is_float() && self.dtype.size() == 2;
        let (ty, address) = (ty.of(if is_half { DType::U16 } else { self.dtype }), self.address.clone());
        if self.stride == 1 {
            v.load(ty, address)
        } else {
            v.load_strided(ty, address, self.stride * self.dtype.size())
        }
    }

    pub fn converted(&self, v: &mut Lanes, stored: Vector, to: DType) -> Vector {
        let Some((low, high)) = self.dtype.range() else { return halves::widen(v, stored, self.dtype, self.zvfh) };
        // Even with no zero point, subtracting widens twice as fast as extending.
        if self.dtype.size() * 2 == to.size() && (low..=high).contains(&self.zero_point.into()) {
            let centred = v.widening_sub(stored, self.zero_point);
            return v.code.reinterpret(centred, to);
        }
        let wide = v.convert(stored, to);
        if self.zero_point == 0 { wide } else { v.sub(wide, self.zero_point) }
    }

    /// Converts `count` elements, and writes each of them `copies` times in a row.
    pub fn convert_into(&self, code: &mut Builder, to: &Self, count: Index, copies: usize, vlen: usize) {
        let ty = Type::new(to.dtype, if self.dtype == DType::F16 && !self.zvfh { Lmul::M4 } else { Lmul::M8 });
        code.strips(count, ty.lanes(vlen), |code, start, vl| {
            let values = self.from(&start).read(&mut code.lanes(&vl), ty);
            if copies == 1 {
                return code.lanes(vl).store(to.from(start).address, values);
            }
            code.repeat_rolled("copy", copies, |code, copy| {
                code.lanes(vl).store_strided(to.from(start * copies + copy).address, copies * to.dtype.size(), values);
            });
        });
    }
}
