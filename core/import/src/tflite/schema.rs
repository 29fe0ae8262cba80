//! The fields of a TFLite file that we read. Slots are those of `schema.fbs`, and `planus` checks every offset.

use crate::builder::{Result, check_shape};
use bytes::Bytes;
use merlin_buffer::{DType, TensorType};
use planus::errors::ErrorKind;
use planus::{SliceWithStartOffset, TableRead, Vector, VectorRead, table_reader};

const IDENTIFIER: &[u8] = b"TFL3";
/// The most tensors, operators or buffers of a file.
const MOST_TABLES: usize = 1 << 20;

/// The main subgraph.
pub struct Model<'f> {
    pub tensors: Vec<Tensor>,
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
    pub operators: Vec<Operator<'f>>,
}

pub struct Tensor {
    pub name: String,
    shape: Vec<i32>,
    /// The shape, with -1 for each open size. It may be empty.
    pub signature: Vec<i32>,
    type_code: i8,
    /// Empty unless it is a constant.
    pub data: Bytes,
    /// Empty unless it is quantised. With several, they run along `axis`.
    pub scales: Vec<f32>,
    pub zero_points: Vec<i64>,
    pub axis: i32,
    /// What about it we do not support.
    oddity: Option<&'static str>,
}

pub struct Operator<'f> {
    pub code: i32,
    /// The name of one that is not built in.
    pub custom: &'f str,
    pub inputs: Vec<Option<usize>>,
    pub outputs: Vec<usize>,
    pub options: Table<'f>,
}

/// One that is absent has every field's default.
#[derive(Clone, Copy, Default)]
pub struct Table<'f>(Option<table_reader::Table<'f>>);

/// A list of tables: what follows its length, and that length.
struct Tables<'f>(SliceWithStartOffset<'f>, usize);

impl<'f> TableRead<'f> for Table<'f> {
    fn from_buffer(buffer: SliceWithStartOffset<'f>, offset: usize) -> std::result::Result<Self, ErrorKind> {
        table_reader::Table::from_buffer(buffer, offset).map(|table| Self(Some(table)))
    }
}

impl<'f> TableRead<'f> for Tables<'f> {
    fn from_buffer(buffer: SliceWithStartOffset<'f>, offset: usize) -> std::result::Result<Self, ErrorKind> {
        let length = <Vector<u32> as TableRead>::from_buffer(buffer, offset)?.len();
        let distance = <u32 as TableRead>::from_buffer(buffer, offset)? as usize;
        Ok(Self(buffer.advance(offset + distance + size_of::<u32>())?, length))
    }
}

pub fn damaged(detail: impl std::fmt::Display) -> String {
    format!("this is not a TFLite model, or it is truncated ({detail}); convert or download it again")
}

impl<'f> Table<'f> {
    pub fn optional<T: TableRead<'f>>(self, slot: usize) -> Result<Option<T>> {
        self.0.map_or(Ok(None), |table| table.access(slot, "", "").map_err(|error| damaged(error.error_kind)))
    }

    pub fn get<T: TableRead<'f> + Default>(self, slot: usize) -> Result<T> {
        Ok(self.optional(slot)?.unwrap_or_default())
    }

    pub fn list<T: VectorRead<'f>>(self, slot: usize) -> Result<Vec<T>> {
        Ok(self.optional::<Vector<T>>(slot)?.into_iter().flatten().collect())
    }

    fn tables(self, slot: usize) -> Result<Vec<Self>> {
        let Some(Tables(first, length)) = self.optional(slot)? else { return Ok(Vec::new()) };
        if length > MOST_TABLES {
            return Err(format!("it lists {length} tensors, operators or buffers, and the limit is {MOST_TABLES}"));
        }
        (0..length).map(|at| Self::from_buffer(first, at * size_of::<u32>()).map_err(damaged)).collect()
    }
}

/// Tables may share their lists, so a small file could otherwise stand for a vast model.
struct Allowance(usize);

impl Allowance {
    fn spend<T>(&mut self, list: Vec<T>) -> Result<Vec<T>> {
        self.0 = self.0.checked_sub(list.len()).ok_or_else(|| damaged("its lists are longer than the file"))?;
        Ok(list)
    }
}

impl<'f> Model<'f> {
    pub fn read(file: &'f Bytes) -> Result<Self> {
        if file.get(4..8) != Some(IDENTIFIER) {
            return Err(damaged("it lacks the mark TFL3"));
        }
        let root =
            Table::from_buffer(SliceWithStartOffset { buffer: file, offset_from_start: 0 }, 0).map_err(damaged)?;
        let graph = *root.tables(2)?.first().ok_or_else(|| damaged("it has no subgraph"))?;
        let (codes, buffers, mut allowance) = (root.tables(1)?, root.tables(4)?, Allowance(file.len()));
        let tensors = graph.tables(0)?.into_iter().map(|it| Tensor::read(it, file, &buffers, &mut allowance));
        let tensors: Vec<_> = tensors.collect::<Result<_>>()?;

        let mut optional = |table: Table<'f>, slot| {
            let known = |index: i32| usize::try_from(index).ok().filter(|&index| index < tensors.len());
            let each = |index| {
                if index == -1 {
                    Ok(None)
                } else {
                    known(index).map(Some).ok_or_else(|| damaged(format!("it has no tensor {index}")))
                }
            };
            allowance.spend(table.list(slot)?)?.into_iter().map(each).collect::<Result<Vec<_>>>()
        };
        let needed = |list: Vec<Option<usize>>| {
            list.into_iter().collect::<Option<Vec<_>>>().ok_or_else(|| damaged("it has no tensor -1"))
        };
        let (inputs, outputs, mut operators) = (needed(optional(graph, 1)?)?, needed(optional(graph, 2)?)?, Vec::new());
        for table in graph.tables(3)? {
            let kind = codes.get(table.get::<u32>(0)? as usize).ok_or_else(|| damaged("an operator has no code"))?;
            // Codes past 127 are only in the later field.
            let (code, custom) = (kind.get::<i32>(3)?.max(kind.get::<i8>(0)?.into()), kind.get::<&[u8]>(1)?);
            let custom = str::from_utf8(&custom[..custom.len().min(64)]).unwrap_or("?");
            let (inputs, outputs) = (optional(table, 1)?, needed(optional(table, 2)?)?);
            operators.push(Operator { code, custom, inputs, outputs, options: table.get(4)? });
        }
        if outputs.is_empty() {
            Err(damaged("it has no outputs"))
        } else {
            Ok(Self { tensors, inputs, outputs, operators })
        }
    }
}

impl Tensor {
    fn read<'f>(table: Table<'f>, file: &Bytes, buffers: &[Table<'f>], allowance: &mut Allowance) -> Result<Self> {
        let (index, grid) = (table.get::<u32>(2)? as usize, table.get::<Table>(4)?);
        let buffer = buffers.get(index).copied().or((index == 0).then_some(Table(None)));
        let buffer = buffer.ok_or_else(|| damaged(format!("it has no buffer {index}")))?;
        // Large models have their weights after the flatbuffer.
        let data = match [buffer.get::<u64>(1)? as usize, buffer.get::<u64>(2)? as usize] {
            [0 | 1, _] => buffer.get(0)?,
            [start, size] => {
                file.get(start..start.saturating_add(size)).ok_or_else(|| damaged("weights lie past its end"))?
            }
        };
        let oddities = [
            (table.get(5)?, "it is state that lasts between calls; make it an input and an output"),
            (table.get::<Table>(6)?.0.is_some(), "it is sparse; convert the model without sparsity"),
            (table.get::<u32>(10)? != 0, "its values are in another file; save the model as one file"),
            (grid.get::<u8>(4)? != 0, "it is quantised in blocks or in a custom way; use a scale for each channel"),
        ];
        Ok(Self {
            name: String::from_utf8_lossy(&allowance.spend(table.get::<&[u8]>(3)?.to_vec())?).into(),
            shape: allowance.spend(table.list(0)?)?,
            signature: allowance.spend(table.list(7)?)?,
            type_code: table.get(1)?,
            data: file.slice_ref(data),
            scales: allowance.spend(grid.list(2)?)?,
            zero_points: allowance.spend(grid.list(3)?)?,
            axis: grid.get(6)?,
            oddity: oddities.into_iter().find_map(|(holds, oddity)| holds.then_some(oddity)),
        })
    }

    pub fn dtype(&self) -> Result<DType> {
        use DType::*;
        let known = [
            (0, F32),
            (1, F16),
            (2, I32),
            (3, U8),
            (4, I64),
            (6, I1),
            (7, I16),
            (9, I8),
            (10, F64),
            (15, U32),
            (16, U16),
            (18, Bf16),
        ];
        let dtype = known.into_iter().find_map(|(code, dtype)| (code == self.type_code).then_some(dtype));
        let unknown =
            || format!("its element type, number {}, is not supported; convert to int8 or float", self.type_code);
        self.oddity
            .map_or_else(|| dtype.ok_or_else(unknown), |oddity| Err(oddity.into()))
            .map_err(|cause| format!("tensor '{}': {cause}", self.name))
    }

    /// As it is stored, which for a computed tensor may be stale.
    pub fn ty(&self) -> Result<TensorType> {
        let shape: Option<Vec<_>> = self.shape.iter().map(|&extent| usize::try_from(extent).ok()).collect();
        let ty =
            TensorType::new(shape.ok_or_else(|| format!("tensor '{}' has a negative size", self.name))?, self.dtype()?);
        check_shape(&ty).map(|()| ty)
    }
}
