//! Numbers and data that are known at compile time.

use bytes::Bytes;
use merlin_buffer::Scalar;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// A number in the code. Two are equal if their bits are, so zero has a sign and a NaN equals itself.
#[derive(Clone, Copy, Debug)]
pub struct Literal(pub Scalar);

impl Literal {
    fn bits(self) -> (bool, u64) {
        match self.0 {
            Scalar::Int(value) => (false, value as u64),
            Scalar::Float(value) => (true, value.to_bits()),
        }
    }
}

impl PartialEq for Literal {
    fn eq(&self, other: &Self) -> bool {
        self.bits() == other.bits()
    }
}

impl Eq for Literal {}

impl Hash for Literal {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.bits().hash(state);
    }
}

/// A kernel's read-only data.
#[derive(Clone)]
pub struct Constant {
    size: usize,
    make: Arc<dyn Fn() -> Bytes + Send + Sync>,
}

impl Constant {
    /// `size` bytes that are made only as they are written out. Packed so, a model's weights are never held twice.
    pub fn deferred(size: usize, make: impl Fn() -> Vec<u8> + Send + Sync + 'static) -> Self {
        Self { size, make: Arc::new(move || make().into()) }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn bytes(&self) -> Bytes {
        let bytes = (self.make)();
        assert_eq!(bytes.len(), self.size, "a deferred constant has the size that it promised");
        bytes
    }
}

impl<T: Into<Bytes>> From<T> for Constant {
    fn from(bytes: T) -> Self {
        let bytes: Bytes = bytes.into();
        Self { size: bytes.len(), make: Arc::new(move || bytes.clone()) }
    }
}

impl fmt::Debug for Constant {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Constant({} bytes)", self.size)
    }
}
