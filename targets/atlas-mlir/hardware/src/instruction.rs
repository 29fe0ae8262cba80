//! An instruction, as a word and as text.

use crate::Op;
use crate::encoding::{Bits, ENCODINGS, Encoding, Field, Kind, Operand};
use std::fmt::{self, Display};
use std::str::FromStr;

/// The fields that its operation does not use are zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub op: Op,
    pub d: u8,
    pub a: u8,
    pub b: u8,
    /// For a branch or a jump, the distance in instructions. For the DMA, the channel.
    pub immediate: i32,
}

impl Instruction {
    pub const fn new(op: Op) -> Self {
        Self { op, d: 0, a: 0, b: 0, immediate: 0 }
    }

    /// `None` for an unknown word, and for a pair that starts at an odd register.
    pub fn decode(word: u32) -> Option<Self> {
        let encoding = ENCODINGS.iter().find(|it| word & it.format.mask == it.bits)?;
        let mut instruction = Self::new(encoding.op);
        for &Operand { kind, field, .. } in encoding.operands {
            let (pieces, is_signed) = place(encoding, field);
            let gather =
                |(value, width), &(low, more): &Bits| (value | (word >> low & ones(more)) << width, width + more);
            let (value, width) = pieces.iter().fold((0, 0), gather);
            let value = if is_signed { (value as i32) << (32 - width) >> (32 - width) } else { value as i32 };
            match kind {
                Kind::Pair if value % 2 == 1 => return None,
                Kind::Weights | Kind::Accumulator => instruction.set(field, value & 1),
                _ => instruction.set(field, value),
            }
        }
        Some(instruction)
    }

    /// Fails if no word means exactly this.
    pub fn encode(self) -> Result<u32, String> {
        let encoding = self.encoding().ok_or_else(|| format!("Atlas has no {:?}", self.op))?;
        let mut word = encoding.bits;
        for operand in encoding.operands {
            let mut value = self.get(operand.field) as u32;
            for &(low, width) in place(encoding, operand.field).0 {
                word |= (value & ones(width)) << low;
                value >>= width;
            }
        }
        let unfit = || format!("an operand of `{self}` is out of range, or is a pair that starts at an odd register");
        Some(word).filter(|&word| Self::decode(word) == Some(self)).ok_or_else(unfit)
    }

    pub fn operands(self) -> impl Iterator<Item = (Operand, i32)> {
        self.encoding().into_iter().flat_map(|it| it.operands).map(move |&operand| (operand, self.get(operand.field)))
    }

    fn encoding(self) -> Option<&'static Encoding> {
        ENCODINGS.iter().find(|it| it.op == self.op)
    }

    fn get(self, field: Field) -> i32 {
        match field {
            Field::D => self.d.into(),
            Field::A => self.a.into(),
            Field::B => self.b.into(),
            Field::Immediate => self.immediate,
        }
    }

    /// A register that is out of range stays so.
    fn set(&mut self, field: Field, value: i32) {
        let register = u8::try_from(value).unwrap_or(u8::MAX);
        match field {
            Field::D => self.d = register,
            Field::A => self.a = register,
            Field::B => self.b = register,
            Field::Immediate => self.immediate = value,
        }
    }
}

/// A field's pieces, and whether it is signed.
fn place(encoding: &'static Encoding, field: Field) -> (&'static [Bits], bool) {
    match field {
        Field::Immediate => (encoding.format.immediate, encoding.format.is_signed),
        register => (std::slice::from_ref(&encoding.format.registers[register as usize]), false),
    }
}

fn ones(width: u32) -> u32 {
    (1 << width) - 1
}

impl Kind {
    /// What stands before an operand's number.
    pub fn prefix(self) -> &'static str {
        match self {
            Self::Scalar => "x",
            Self::Scale => "e",
            Self::Tile | Self::Pair => "m",
            Self::Weights => "w",
            Self::Accumulator => "acc",
            Self::Number => "",
        }
    }
}

impl Display for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Some(encoding) = self.encoding() else { return write!(f, "{:?}", self.op) };
        f.write_str(encoding.name)?;
        self.operands().enumerate().try_for_each(|(at, (operand, value))| {
            write!(f, "{} {}{value}", if at == 0 { "" } else { "," }, operand.kind.prefix())
        })
    }
}

/// Reads what [`Display`] writes. Numbers may also be hexadecimal.
impl FromStr for Instruction {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut words = text.split([' ', '\t', ',']).filter(|word| !word.is_empty());
        let name = words.next().unwrap_or_default();
        let encoding =
            ENCODINGS.iter().find(|it| it.name == name).ok_or_else(|| format!("`{name}` is no instruction"))?;
        let misspelt = || {
            let operands: Vec<_> = encoding.operands.iter().map(|it| format!("{}N", it.kind.prefix())).collect();
            format!("expected `{name} {}`, found `{text}`", operands.join(", "))
        };
        let mut instruction = Self::new(encoding.op);
        for operand in encoding.operands {
            let digits = words.next().and_then(|word| word.strip_prefix(operand.kind.prefix())).ok_or_else(misspelt)?;
            let value = digits.strip_prefix("0x").map_or_else(|| digits.parse(), |hex| i32::from_str_radix(hex, 16));
            instruction.set(operand.field, value.map_err(|_| misspelt())?);
        }
        words.next().map_or(Ok(()), |_| Err(misspelt()))?;
        instruction.encode().map(|_| instruction)
    }
}
