//! A protobuf message as its encoded fields. Those that are not changed are written back as they were, known or not.

use bytes::Bytes;
use prost::Message;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, encode_key, encode_varint, skip_field};

pub struct Fields(Vec<Field>);

struct Field {
    tag: u32,
    wire_type: WireType,
    /// Without the length, if it has one.
    contents: Bytes,
}

impl Fields {
    /// A message that has been decoded once already. One in several parts is their concatenation.
    pub fn of(parts: impl IntoIterator<Item = Bytes>) -> Self {
        Self(parts.into_iter().flat_map(|mut part| std::iter::from_fn(move || Field::read(&mut part))).collect())
    }

    /// The messages under a tag.
    pub fn get<M: Message + Default>(&self, tag: u32) -> impl Iterator<Item = M> {
        self.0.iter().filter(move |field| field.tag == tag).map(Field::decoded)
    }

    pub fn retain<M: Message + Default>(&mut self, tag: u32, keep: impl Fn(M) -> bool) {
        self.0.retain(|field| field.tag != tag || keep(field.decoded()));
    }

    /// Removes the messages under a tag, and returns their encodings.
    pub fn take(&mut self, tag: u32) -> Vec<Bytes> {
        self.0.extract_if(.., |field| field.tag == tag).map(|field| field.contents).collect()
    }

    pub fn append(&mut self, tag: u32, messages: impl IntoIterator<Item = Bytes>) {
        let field = |contents| Field { tag, wire_type: WireType::LengthDelimited, contents };
        self.0.extend(messages.into_iter().map(field));
    }

    /// Replaces the fields that `changes` sets.
    pub fn update(&mut self, changes: &impl Message) {
        let Self(changes) = Self::of([changes.encode_to_vec().into()]);
        self.0.retain(|field| changes.iter().all(|change| change.tag != field.tag));
        self.0.extend(changes);
    }

    pub fn encode(mut self) -> Bytes {
        self.0.sort_by_key(|field| field.tag);
        let mut message = Vec::new();
        for Field { tag, wire_type, contents } in self.0 {
            encode_key(tag, wire_type, &mut message);
            if wire_type == WireType::LengthDelimited {
                encode_varint(contents.len() as u64, &mut message);
            }
            message.extend_from_slice(&contents);
        }
        message.into()
    }
}

impl Field {
    fn read(message: &mut Bytes) -> Option<Self> {
        let (tag, wire_type) = decode_key(message).ok()?;
        let mut contents = message.clone();
        skip_field(wire_type, tag, message, DecodeContext::default()).ok()?;
        contents.truncate(contents.len() - message.len());
        if wire_type == WireType::LengthDelimited {
            decode_varint(&mut contents).ok()?;
        }
        Some(Self { tag, wire_type, contents })
    }

    fn decoded<M: Message + Default>(&self) -> M {
        M::decode(self.contents.clone()).unwrap_or_default()
    }
}
