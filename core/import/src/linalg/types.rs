//! MLIR's types as ours. A signless integer is the signed type of its width.

use crate::builder::Result;
use merlin_buffer::{DType, TensorType};
use merlin_mlir::Type;

/// The type of a scalar, or of the elements of a tensor or memref.
pub fn dtype(ty: &Type) -> Result<DType> {
    let name = match ty {
        Type::Shaped { element, .. } => return dtype(element),
        Type::Named(name) => name.as_str(),
        Type::Function { .. } => "of a function",
    };
    Ok(match name {
        "i1" => DType::I1,
        "i8" | "si8" => DType::I8,
        "i16" | "si16" => DType::I16,
        "i32" | "si32" => DType::I32,
        "i64" | "si64" | "index" => DType::I64,
        "ui8" => DType::U8,
        "ui16" => DType::U16,
        "ui32" => DType::U32,
        "f8E4M3FN" => DType::F8E4M3,
        "f8E5M2" => DType::F8E5M2,
        "f6E3M2FN" => DType::F6E3M2,
        "f6E2M3FN" => DType::F6E2M3,
        "f4E2M1FN" => DType::F4E2M1,
        "f16" => DType::F16,
        "bf16" => DType::Bf16,
        "f32" => DType::F32,
        "f64" => DType::F64,
        _ => {
            return Err(format!(
                "the type {name} is not supported; use ranked tensors or memrefs of i1, i8, i16, i32, i64, \
                 f4E2M1FN, f6E2M3FN, f6E3M2FN, f8E4M3FN, f8E5M2, f16, bf16, f32 or f64"
            ));
        }
    })
}

/// `None` is a dynamic size. A scalar has no axes.
pub fn extents(ty: &Type) -> &[Option<usize>] {
    match ty {
        Type::Shaped { shape, .. } => shape,
        _ => &[],
    }
}

pub fn is_memref(ty: &Type) -> bool {
    matches!(ty, Type::Shaped { kind, .. } if kind == "memref")
}

/// The type with its dynamic sizes taken, in order, from `dynamic`.
pub fn fixed(ty: &Type, dynamic: impl IntoIterator<Item = usize>) -> Result<TensorType> {
    let mut dynamic = dynamic.into_iter();
    let shape: Option<Vec<usize>> = extents(ty).iter().map(|extent| extent.or_else(|| dynamic.next())).collect();
    let unknown = || format!("{ty} has dynamic sizes; fix them by giving an input file with «input»");
    Ok(TensorType::new(shape.ok_or_else(unknown)?, dtype(ty)?))
}

pub fn check_shape(ty: &Type, shape: &[usize]) -> Result<()> {
    let declared = extents(ty);
    if declared.len() == shape.len() && declared.iter().zip(shape).all(|(one, other)| one.is_none_or(|n| n == *other)) {
        return Ok(());
    }
    Err(format!("the shape {shape:?} does not fit {ty}; check the shapes of the inputs"))
}
