//! Turns messages into JSON and blobs, so that tensors and files never pass through text.

use bytes::Bytes;
use merlin_buffer::{CommandBuffer, Tensor, TensorType, Verified};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use std::cell::RefCell;

/// An [`crate::abi::Message`] that owns its bytes.
pub(crate) struct Packet {
    pub json: Vec<u8>,
    pub blobs: Vec<Bytes>,
}

// Serde passes no state to fields, so the blobs of the message in hand wait here.
scoped_tls_hkt::scoped_thread_local!(static BLOBS: RefCell<Vec<Bytes>>);

pub(crate) fn encode(message: &impl Serialize) -> serde_json::Result<Packet> {
    let blobs = RefCell::default();
    let json = BLOBS.set(&blobs, || serde_json::to_vec(message))?;
    Ok(Packet { json, blobs: blobs.into_inner() })
}

pub(crate) fn decode<T: DeserializeOwned>(packet: Packet) -> serde_json::Result<T> {
    BLOBS.set(&packet.blobs.into(), || serde_json::from_slice(&packet.json))
}

/// For `#[serde(with = "attached")]` on a field whose bytes travel as blobs.
pub(crate) mod attached {
    use super::{Attached, BLOBS};
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

    const OUTSIDE: &str = "a message with tensors or files has no JSON form outside a call";

    pub fn serialize<S: Serializer>(value: &impl Attached, serializer: S) -> Result<S::Ok, S::Error> {
        if !BLOBS.is_set() {
            return Err(ser::Error::custom(OUTSIDE));
        }
        BLOBS.with(|blobs| value.detach(&mut blobs.borrow_mut())).serialize(serializer)
    }

    pub fn deserialize<'de, T: Attached, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
        if !BLOBS.is_set() {
            return Err(de::Error::custom(OUTSIDE));
        }
        let stub = T::Stub::deserialize(deserializer)?;
        BLOBS.with(|blobs| T::attach(stub, &blobs.borrow())).map_err(de::Error::custom)
    }
}

pub(crate) trait Attached: Sized {
    /// What stands for the value in JSON.
    type Stub: Serialize + DeserializeOwned;

    fn detach(&self, blobs: &mut Vec<Bytes>) -> Self::Stub;

    fn attach(stub: Self::Stub, blobs: &[Bytes]) -> Result<Self, String>;
}

impl Attached for Bytes {
    type Stub = usize;

    fn detach(&self, blobs: &mut Vec<Bytes>) -> usize {
        blobs.push(self.clone());
        blobs.len() - 1
    }

    fn attach(index: usize, blobs: &[Bytes]) -> Result<Self, String> {
        blobs.get(index).cloned().ok_or_else(|| format!("there is no blob {index}"))
    }
}

impl<T: Attached> Attached for Vec<T> {
    type Stub = Vec<T::Stub>;

    fn detach(&self, blobs: &mut Vec<Bytes>) -> Self::Stub {
        self.iter().map(|item| item.detach(blobs)).collect()
    }

    fn attach(stubs: Self::Stub, blobs: &[Bytes]) -> Result<Self, String> {
        stubs.into_iter().map(|stub| T::attach(stub, blobs)).collect()
    }
}

impl<T: Attached> Attached for Option<T> {
    type Stub = Option<T::Stub>;

    fn detach(&self, blobs: &mut Vec<Bytes>) -> Self::Stub {
        self.as_ref().map(|item| item.detach(blobs))
    }

    fn attach(stub: Self::Stub, blobs: &[Bytes]) -> Result<Self, String> {
        stub.map(|stub| T::attach(stub, blobs)).transpose()
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct TensorStub {
    #[serde(flatten)]
    ty: TensorType,
    blob: usize,
}

impl Attached for Tensor {
    type Stub = TensorStub;

    fn detach(&self, blobs: &mut Vec<Bytes>) -> TensorStub {
        TensorStub { ty: self.ty().clone(), blob: self.bytes().detach(blobs) }
    }

    fn attach(TensorStub { ty, blob }: TensorStub, blobs: &[Bytes]) -> Result<Self, String> {
        let tensor = Tensor::from_bytes(ty.clone(), Bytes::attach(blob, blobs)?);
        tensor.ok_or_else(|| format!("blob {blob} is not the size of {ty}"))
    }
}

/// A command buffer that has not been read yet.
#[derive(Clone, Debug)]
pub struct ProgramText {
    /// The buffer.
    pub json: String,
    /// What its `data_payload` keys are indices into.
    pub payloads: Vec<Bytes>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ProgramStub {
    buffer: Box<RawValue>,
    #[serde(default)]
    blobs: Vec<usize>,
}

impl Attached for ProgramText {
    type Stub = ProgramStub;

    fn detach(&self, blobs: &mut Vec<Bytes>) -> ProgramStub {
        let buffer = RawValue::from_string(self.json.clone()).expect("a buffer prints as JSON");
        ProgramStub { buffer, blobs: self.payloads.detach(blobs) }
    }

    fn attach(stub: ProgramStub, blobs: &[Bytes]) -> Result<Self, String> {
        Ok(Self { json: stub.buffer.get().into(), payloads: Vec::attach(stub.blobs, blobs)? })
    }
}

impl Attached for CommandBuffer {
    type Stub = ProgramStub;

    fn detach(&self, blobs: &mut Vec<Bytes>) -> ProgramStub {
        let (json, payloads) = self.to_json_detached();
        ProgramText { json, payloads }.detach(blobs)
    }

    fn attach(stub: ProgramStub, blobs: &[Bytes]) -> Result<Self, String> {
        let ProgramText { json, payloads } = ProgramText::attach(stub, blobs)?;
        Self::from_json_detached(&json, payloads).map_err(|error| error.to_string())
    }
}

/// A program is verified again on arrival, since the other side may not be ours.
impl Attached for Verified {
    type Stub = ProgramStub;

    fn detach(&self, blobs: &mut Vec<Bytes>) -> ProgramStub {
        self.buffer().detach(blobs)
    }

    fn attach(stub: ProgramStub, blobs: &[Bytes]) -> Result<Self, String> {
        CommandBuffer::attach(stub, blobs)?.verify().map_err(|error| error.to_string())
    }
}
