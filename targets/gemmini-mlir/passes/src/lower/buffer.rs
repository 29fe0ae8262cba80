//! A memref as the accelerator meets it: an address, sizes and strides.

use crate::build::{arithmetic, constant};
use merlin_mlir::{MemRef, Rewriter, Scalar, Type, Value};

#[derive(Clone)]
pub struct Buffer {
    pub value: Value,
    pub layout: MemRef,
    pub element_bytes: usize,
}

impl Buffer {
    pub fn of(rewriter: &Rewriter, mut value: Value) -> Result<Self, String> {
        // A cast may have forgotten sizes and strides.
        while let Some(cast) = rewriter.definition(&value).filter(|op| op.name == "memref.cast") {
            let unknowns = |ty: &Type| ty.memref().map(|_| ty.to_string().matches('?').count());
            match (unknowns(&cast.operand_types[0]), unknowns(&value.ty)) {
                (Some(before), Some(after)) if before <= after => value = cast.operand(0),
                _ => break,
            }
        }
        let layout = value.ty.memref().ok_or_else(|| {
            format!("needs strided memrefs in the default memory space, not {}; copy it into one", value.ty)
        })?;
        let Some(Scalar::Integer { bits: bits @ (8 | 32), .. }) = layout.element.scalar() else {
            return Err(format!(
                "has {} elements, but this Gemmini holds i8 and sums in i32; quantise the data, or keep it on the CPU",
                layout.element
            ));
        };
        Ok(Self { value, layout, element_bytes: bits as usize / 8 })
    }

    /// The address of the first element, as an i64.
    pub fn address(&self, rewriter: &mut Rewriter) -> Value {
        let Self { value, layout, element_bytes } = self;
        let aligned = format!("memref.extract_aligned_pointer_as_index {value} : {} -> index", value.ty);
        let mut address = rewriter.define(index(), aligned);
        if layout.offset != Some(0) {
            let (offset, size) = (&self.metadata(rewriter)[1], constant(rewriter, *element_bytes, "index"));
            let bytes = arithmetic(rewriter, "muli", offset, &size);
            address = arithmetic(rewriter, "addi", &address, &bytes);
        }
        to_i64(rewriter, &address)
    }

    /// An extent, as an i64.
    pub fn extent(&self, rewriter: &mut Rewriter, axis: usize) -> Value {
        let extent = &self.metadata(rewriter)[2 + axis];
        to_i64(rewriter, extent)
    }

    /// The strides, as indices.
    pub fn strides(&self, rewriter: &mut Rewriter) -> Vec<Value> {
        self.metadata(rewriter).split_off(2 + self.layout.shape.len())
    }

    /// The base, the offset, the sizes and then the strides.
    fn metadata(&self, rewriter: &mut Rewriter) -> Vec<Value> {
        let base = MemRef::dense(&[], self.layout.element.clone()).to_type();
        let types = [base].into_iter().chain(vec![index(); 1 + 2 * self.layout.shape.len()]);
        rewriter.op("memref.extract_strided_metadata").operands([&self.value]).values(types)
    }
}

fn to_i64(rewriter: &mut Rewriter, index: &Value) -> Value {
    rewriter.op("arith.index_cast").operands([index]).value(Type::named("i64"))
}

fn index() -> Type {
    Type::named("index")
}
