//! Reads and writes NumPy's `.npy` files.

use crate::error::{Context, Result, bail, ensure};
use bytes::Bytes;
use merlin_buffer::{DType, Scalar, Tensor, TensorType};
use merlin_import::file;
use npyz::{AutoSerialize, Endianness, NpyHeader, Order, TypeChar, WriteOptions, WriterBuilder};
use std::io;
use std::path::Path;

/// NumPy's own limit.
const HEADER_LIMIT: usize = 10_000;
/// A plain array's header has two.
const BRACKET_LIMIT: usize = 4;

/// Either byte order and Fortran order are fine.
pub fn read(path: &Path) -> Result<Tensor> {
    let contents = file::read_once(path, file::BINARY_LIMIT);
    contents.map_err(Into::into).and_then(|file| decode(file.into())).with_context(|| path.display().to_string())
}

/// Whether [`encode`] wrote this. Its shapes end in a comma and a space, which NumPy's never do.
pub fn has_our_header(file: &[u8]) -> bool {
    let header = file.strip_prefix(b"\x93NUMPY").and_then(|rest| rest.get(4..)?.split(|&byte| byte == b'\n').next());
    header.is_some_and(|header| header.trim_ascii_end().ends_with(b", ), }"))
}

/// The header's parser allocates whatever length it is told, and backtracks at each bracket.
fn check_header(file: &[u8]) -> Result<()> {
    let (length, rest) = match file.strip_prefix(b"\x93NUMPY") {
        Some([1, _, a, b, rest @ ..]) => (u16::from_le_bytes([*a, *b]) as usize, rest),
        Some([_, _, a, b, c, d, rest @ ..]) => (u32::from_le_bytes([*a, *b, *c, *d]) as usize, rest),
        _ => return Ok(()),
    };
    ensure!(length <= HEADER_LIMIT, "its header is over the limit of {HEADER_LIMIT} bytes; save it again");
    let brackets = rest.iter().take(length).filter(|byte| b"([{".contains(byte)).count();
    ensure!(brackets <= BRACKET_LIMIT, "its header describes nested data; save a plain array");
    Ok(())
}

pub(crate) fn decode(file: Bytes) -> Result<Tensor> {
    check_header(&file)?;
    let mut rest = &file[..];
    let header = NpyHeader::from_reader(&mut rest).context("not a .npy file as numpy.save writes it")?;
    let npyz::DType::Plain(element) = header.dtype() else { bail!("it holds records; save a plain array") };
    let dtype = match (element.type_char(), element.size_field()) {
        (TypeChar::Bool, 1) => DType::I1,
        (TypeChar::Int, 1) => DType::I8,
        (TypeChar::Int, 2) => DType::I16,
        (TypeChar::Int, 4) => DType::I32,
        (TypeChar::Int, 8) => DType::I64,
        (TypeChar::Uint, 1) => DType::U8,
        (TypeChar::Uint, 2) => DType::U16,
        (TypeChar::Uint, 4) => DType::U32,
        (TypeChar::Float, 2) => DType::F16,
        (TypeChar::Float, 4) => DType::F32,
        (TypeChar::Float, 8) => DType::F64,
        _ => bail!("no program takes values of NumPy's type {element}; convert them with astype"),
    };
    let size = header.shape().iter().try_fold(dtype.size() as u64, |size, &extent| size.checked_mul(extent.max(1)));
    ensure!(size.is_some(), "no file can hold the shape {:?}; save it again", header.shape());
    let ty = TensorType::new(header.shape().iter().map(|&extent| extent as usize).collect::<Vec<_>>(), dtype);
    let truncated = format!("{ty} needs {} bytes but the file holds {}; save it again", ty.bytes(), rest.len());
    let stored = Tensor::from_bytes(ty.clone(), file.slice_ref(rest)).context(truncated)?;
    let big_endian = element.endianness() == Endianness::Big;
    if !big_endian && header.order() == Order::C {
        return Ok(stored);
    }
    let strides = ty.strides();
    let mut bytes = Vec::with_capacity(ty.bytes());
    for index in 0..ty.elements() {
        let coordinates = strides.iter().zip(&ty.shape).map(|(stride, extent)| index / stride % extent);
        let at: usize = coordinates.zip(header.strides()).map(|(place, &stride)| place * stride as usize).sum();
        let value = &rest[at * dtype.size()..][..dtype.size()];
        if big_endian { bytes.extend(value.iter().rev()) } else { bytes.extend(value) }
    }
    Ok(Tensor::from_bytes(ty, bytes).expect("every element was copied"))
}

/// One file with the values of all `parts`, which must be of `ty`'s element type and fill its shape.
pub fn encode(ty: &TensorType, parts: &[&Tensor]) -> io::Result<Vec<u8>> {
    fn write<T: AutoSerialize>(ty: &TensorType, parts: &[&Tensor], convert: fn(Scalar) -> T) -> io::Result<Vec<u8>> {
        let shape: Vec<_> = ty.shape.iter().map(|&extent| extent as u64).collect();
        let mut file = Vec::new();
        let mut writer = WriteOptions::new().default_dtype().shape(&shape).writer(&mut file).begin_nd()?;
        writer.extend(parts.iter().flat_map(|part| part.values()).map(convert))?;
        writer.finish()?;
        Ok(file)
    }
    match ty.dtype {
        DType::I1 => write(ty, parts, |value| value.as_i64() != 0),
        DType::I8 => write(ty, parts, |value| value.as_i64() as i8),
        DType::I16 => write(ty, parts, |value| value.as_i64() as i16),
        DType::I32 => write(ty, parts, |value| value.as_i64() as i32),
        DType::I64 => write(ty, parts, Scalar::as_i64),
        DType::U16 => write(ty, parts, |value| value.as_i64() as u16),
        DType::U32 => write(ty, parts, |value| value.as_i64() as u32),
        DType::F16 => write(ty, parts, |value| half::f16::from_f64(value.as_f64())),
        DType::F64 => write(ty, parts, Scalar::as_f64),
        DType::U8 => write(ty, parts, |value| value.as_i64() as u8),
        // NumPy has no bfloat16 and no minifloats, and float32 holds them exactly.
        _ => write(ty, parts, |value| value.as_f64() as f32),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(descr: &str, fortran_order: &str, data: &[u8], expected: &str) {
        let header = format!("{{'descr': '{descr}', 'fortran_order': {fortran_order}, 'shape': (2, 3), }}\n");
        let file = [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes(), data].concat();
        let actual = decode(file.into()).map_or_else(|error| error.to_string(), |tensor| format!("{tensor:?}"));
        assert_eq!(actual, expected);
    }

    #[test]
    fn order_and_endianness_do_not_change_values() {
        let expected = "i16[2, 3]: 1 2 3 4 5 -2";
        check("<i2", "False", &[1, 0, 2, 0, 3, 0, 4, 0, 5, 0, 254, 255], expected);
        check(">i2", "False", &[0, 1, 0, 2, 0, 3, 0, 4, 0, 5, 255, 254], expected);
        check("<i2", "True", &[1, 0, 4, 0, 2, 0, 5, 0, 3, 0, 254, 255], expected);
        check(">i2", "True", &[0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 255, 254], expected);
    }

    #[test]
    fn bad_files_are_refused() {
        check("|i1", "False", &[0; 5], "i8[2, 3] needs 6 bytes but the file holds 5; save it again");
        check("<c8", "False", &[0; 48], "no program takes values of NumPy's type <c8; convert them with astype");
    }

    #[test]
    fn what_is_written_reads_back() {
        use DType::*;
        for dtype in [I1, I8, U8, I16, U16, I32, U32, I64, F16, F32, F64] {
            for shape in [&[][..], &[3], &[2, 3]] {
                let tensor = Tensor::from_fn(TensorType::new(shape, dtype), |index| Scalar::Int(index as i64 - 2));
                assert_eq!(decode(encode(tensor.ty(), &[&tensor]).unwrap().into()).unwrap(), tensor);
            }
        }
    }
}
