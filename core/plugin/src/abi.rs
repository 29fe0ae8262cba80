//! The C interface between the host and a plugin. No Rust type, allocator or panic crosses it.
//!
//! `include/merlin_plugin.h` is the same interface for C, and a test holds the two together.
//! `docs/plugin-abi.md` has the rules on versions, ownership, threads and errors.

use std::ffi::{CStr, c_char, c_void};

/// Changes when older plugins stop working.
pub const MAJOR: u32 = 1;
/// Grows when a struct gains fields at its end, or a message gains keys.
pub const MINOR: u32 = 3;

/// The name of the one function that a plugin library exports, a [`Query`].
pub const QUERY_SYMBOL: &CStr = c"merlin_plugin_query";

/// Given the host's version, returns a table that lives as long as the library, or null to decline.
pub type Query = unsafe extern "C" fn(host_major: u32, host_minor: u32) -> *const Api;

/// Calls [`Call::reply`] once and returns null, or returns an error.
pub type Stage = unsafe extern "C" fn(call: *const Call) -> *mut Error;

/// A plugin's table. [`crate::message`] gives each stage's request and reply.
///
/// Any stage may be null. The host then uses its own `parse` and `gate`, and refuses the others.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Api {
    /// The bytes of this struct as the plugin knows it. Stages beyond them count as null.
    pub struct_size: usize,
    /// The [`MAJOR`] that the plugin was built for.
    pub major: u32,
    /// The [`MINOR`] that the plugin was built for.
    pub minor: u32,
    /// Receives each error once, after the host has copied it. May be null if every error is static.
    pub error_free: Option<unsafe extern "C" fn(error: *mut Error)>,
    /// See [`crate::Plugin::describe`].
    pub describe: Option<Stage>,
    /// See [`crate::Plugin::import`].
    pub import: Option<Stage>,
    /// See [`crate::Plugin::emit`].
    pub emit: Option<Stage>,
    /// See [`crate::Plugin::compile`].
    pub compile: Option<Stage>,
    /// See [`crate::Plugin::run`].
    pub run: Option<Stage>,
    /// See [`crate::Plugin::parse`].
    pub parse: Option<Stage>,
    /// See [`crate::Plugin::gate`].
    pub gate: Option<Stage>,
    /// See [`crate::Plugin::claim`].
    pub claim: Option<Stage>,
    /// See [`crate::Plugin::translate`].
    pub translate: Option<Stage>,
    /// See [`crate::Plugin::reference`].
    pub reference: Option<Stage>,
    /// See [`crate::Plugin::PASSES`].
    pub rewrite: Option<Stage>,
}

/// What every stage receives.
#[repr(C)]
pub struct Call {
    /// The bytes of this struct as the host knows it.
    pub struct_size: usize,
    /// Usable from any thread until the stage returns.
    pub host: *const Host,
    /// The JSON of a [`crate::Target`].
    pub target: Bytes,
    /// Borrowed until the stage returns.
    pub request: *const Message,
    /// Copies the reply, so the plugin may build it on the stack. Not for concurrent use.
    pub reply: unsafe extern "C" fn(call: *const Call, reply: *const Message),
    /// The host's own; plugins leave it alone.
    pub reply_context: *mut c_void,
    /// Since 1.3. Keeps a blob of the request beyond the stage.
    pub borrow: unsafe extern "C" fn(call: *const Call, blob: usize) -> Loan,
    /// Since 1.3. In place of `reply`. It copies no blob, and takes a loan for each.
    pub reply_lending: unsafe extern "C" fn(call: *const Call, reply: *const Message, loans: *const Loan),
}

/// Keeps a blob valid and unchanged until its borrower calls `release`, once, from any thread.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Loan {
    /// The lender's own.
    pub token: *mut c_void,
    /// Null if the bytes live as long as their library.
    pub release: Option<unsafe extern "C" fn(token: *mut c_void)>,
}

/// A JSON text, in which tensors and files are indices into `blobs`.
#[repr(C)]
pub struct Message {
    /// The bytes of this struct as its writer knows it.
    pub struct_size: usize,
    /// UTF-8.
    pub json: Bytes,
    /// May be null if there are none.
    pub blobs: *const Bytes,
    /// The length of `blobs`.
    pub blob_count: usize,
}

/// What the host does for a running stage. Each function takes `context` first; none is null.
#[repr(C)]
pub struct Host {
    /// The bytes of this struct as the host knows it.
    pub struct_size: usize,
    /// The host's own; plugins only pass it back.
    pub context: *const c_void,
    /// `level` runs from 1 (error) through warning, information and debugging to 5 (trace).
    pub log: unsafe extern "C" fn(context: *const c_void, level: u32, text: Bytes),
    /// `total` is 0 when it is unknown.
    pub progress: unsafe extern "C" fn(context: *const c_void, done: u64, total: u64, activity: Bytes),
    /// Long stages poll this, and return an error soon after it turns true.
    pub cancelled: unsafe extern "C" fn(context: *const c_void) -> bool,
    /// Takes what the running program prints, as it prints it.
    pub console: unsafe extern "C" fn(context: *const c_void, text: Bytes),
}

/// Why a stage failed.
#[repr(C)]
pub struct Error {
    /// The bytes of this struct as the plugin knows it.
    pub struct_size: usize,
    /// An [`crate::ErrorKind`]; the host takes an unknown code for `Failed`.
    pub code: u32,
    /// UTF-8, ending in a NUL.
    pub message: *const c_char,
}

/// Borrowed bytes, with no alignment and no final NUL. `data` may be null if `size` is 0.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Bytes {
    /// The first byte.
    pub data: *const u8,
    /// How many there are.
    pub size: usize,
}

impl Bytes {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        Self { data: bytes.as_ptr(), size: bytes.len() }
    }

    /// # Safety
    /// The bytes must stay valid and unchanged for `'a`.
    pub(crate) unsafe fn get<'a>(self) -> &'a [u8] {
        // SAFETY: the caller's promise.
        unsafe { slice(self.data, self.size) }
    }
}

impl Message {
    /// Lends a packet to `receiver` in its C form.
    pub(crate) fn lend<T>(packet: &crate::wire::Packet, receiver: impl FnOnce(&Self) -> T) -> T {
        let blobs: Vec<_> = packet.blobs.iter().map(|blob| Bytes::of(blob)).collect();
        let json = Bytes::of(&packet.json);
        receiver(&Self { struct_size: size_of::<Self>(), json, blobs: blobs.as_ptr(), blob_count: blobs.len() })
    }

    /// Each blob is borrowed under the loan that `loan` gives for its index, or else copied.
    ///
    /// # Safety
    /// Every pointer in the message must be valid for its stated size, and each loan must be for its blob.
    pub(crate) unsafe fn take(&self, loan: impl Fn(usize) -> Option<Loan>) -> crate::wire::Packet {
        // SAFETY: the caller's promise; nothing is kept without a loan.
        unsafe {
            let blobs =
                slice(self.blobs, self.blob_count).iter().enumerate().map(|(index, &bytes)| match loan(index) {
                    Some(loan) => bytes::Bytes::from_owner(Borrowed { bytes, loan }),
                    None => bytes.get().to_vec().into(),
                });
            crate::wire::Packet { json: self.json.get().to_vec(), blobs: blobs.collect() }
        }
    }
}

impl Loan {
    pub(crate) fn of(blob: bytes::Bytes) -> Self {
        unsafe extern "C" fn release(token: *mut c_void) {
            // SAFETY: `of` made the token, and a borrower releases it once.
            drop(unsafe { Box::from_raw(token.cast::<bytes::Bytes>()) });
        }
        Self { token: Box::into_raw(Box::new(blob)).cast(), release: Some(release) }
    }
}

/// A blob of the other side's, which gets it back when this is dropped.
struct Borrowed {
    bytes: Bytes,
    loan: Loan,
}

// SAFETY: a loan's bytes do not change, and any thread may release it.
unsafe impl Send for Borrowed {}

impl AsRef<[u8]> for Borrowed {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the loan lasts as long as `self`.
        unsafe { self.bytes.get() }
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        if let Some(release) = self.loan.release {
            // SAFETY: this is the loan's one release, and a library is never unloaded.
            unsafe { release(self.loan.token) }
        }
    }
}

/// As [`std::slice::from_raw_parts`], but C's null is an empty slice.
unsafe fn slice<'a, T>(data: *const T, length: usize) -> &'a [T] {
    // SAFETY: the callers promise that a pointer which is not null is valid for `length` items.
    if data.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(data, length) } }
}
