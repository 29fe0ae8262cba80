//! `prost`, but a list of numbers that cannot be held is an error, where the process would abort.
//!
//! A message that may hold weights names this module as its `prost_path`.

pub use prost::{DecodeError, Message, alloc, bytes};

pub const OUT_OF_MEMORY: &str = "out of memory for the weights that it lists as numbers";

pub mod encoding {
    pub use prost::encoding::*;

    macro_rules! lists {
        ($($kind:ident: $number:ty, $wire_type:ident;)*) => {$(
            pub mod $kind {
                use crate::onnx::fallible::{DecodeError, bytes::Buf, reserve};
                pub use prost::encoding::$kind::*;
                use prost::encoding::{DecodeContext, WireType, merge_loop};

                pub fn merge_repeated<B: Buf>(
                    wire_type: WireType,
                    list: &mut Vec<$number>,
                    source: &mut B,
                    context: DecodeContext,
                ) -> Result<(), DecodeError> {
                    let append = |wire_type, list: &mut Vec<$number>, source: &mut B, context| {
                        let mut number = Default::default();
                        merge(wire_type, &mut number, source, context)?;
                        reserve(list).map(|()| list.push(number))
                    };
                    if wire_type != WireType::LengthDelimited {
                        return append(wire_type, list, source, context);
                    }
                    merge_loop(list, source, context, |list, source, it| append(WireType::$wire_type, list, source, it))
                }
            }
        )*};
    }

    lists! {
        float: f32, ThirtyTwoBit;
        double: f64, SixtyFourBit;
        int32: i32, Varint;
        int64: i64, Varint;
        uint64: u64, Varint;
    }
}

#[expect(deprecated, reason = "prost has no other way to make an error")]
fn reserve<T>(list: &mut Vec<T>) -> Result<(), DecodeError> {
    list.try_reserve(1).map_err(|_| DecodeError::new(OUT_OF_MEMORY))
}
