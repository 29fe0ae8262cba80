//! The plugin's side of the boundary: turns a [`Plugin`] into a C table.

use crate::plugin::LEVELS;
use crate::wire::{self, Packet};
use crate::{Context, Error, Host, Plugin, Result, abi, logging, lowering};
use serde::{Serialize, de::DeserializeOwned};
use std::any::Any;
use std::ffi::CString;
use std::panic::{AssertUnwindSafe, catch_unwind};
use tracing::Level;

/// Exports a [`Plugin`] from a `cdylib`, as the C function `merlin_plugin_query`. A library holds one plugin.
///
/// ```
/// # use merlin_plugin::{Artifact, Context, Description, Execution, Job, Plugin, Result, Run, abi};
/// # struct Abacus;
/// # impl Plugin for Abacus {
/// #     fn describe(_: &Context) -> Result<Description> { Ok(Description::default()) }
/// #     fn compile(_: &Context, _: Job) -> Result<Artifact> { Ok(Artifact::default()) }
/// #     fn run(_: &Context, _: Run) -> Result<Execution> { Ok(Execution::default()) }
/// # }
/// merlin_plugin::export!(Abacus);
///
/// assert!(!merlin_plugin_query(abi::MAJOR, abi::MINOR).is_null());
/// ```
#[macro_export]
macro_rules! export {
    ($plugin:ty) => {
        // The host looks the function up by name.
        #[allow(unsafe_code)]
        #[unsafe(no_mangle)]
        pub extern "C" fn merlin_plugin_query(major: u32, minor: u32) -> *const $crate::abi::Api {
            $crate::query::<$plugin>(major, minor)
        }
    };
}

/// The [`abi::Query`] of a plugin. It has one table, whose version is for the host to judge.
pub extern "C" fn query<P: Plugin>(_host_major: u32, _host_minor: u32) -> *const abi::Api {
    macro_rules! stage {
        ($body:expr) => {{
            unsafe extern "C" fn stage<P: Plugin>(call: *const abi::Call) -> *mut abi::Error {
                // SAFETY: the host passes a valid call that outlives the stage.
                unsafe { serve(call, $body) }
            }
            Some(stage::<P>)
        }};
    }
    let api: &'static abi::Api = &const {
        abi::Api {
            struct_size: size_of::<abi::Api>(),
            major: abi::MAJOR,
            minor: abi::MINOR,
            error_free: Some(error_free),
            describe: stage!(|context, ()| lowering::describe::<P>(context)),
            import: stage!(P::import),
            emit: stage!(P::emit),
            compile: stage!(P::compile),
            run: stage!(P::run),
            parse: stage!(P::parse),
            gate: stage!(P::gate),
            claim: stage!(P::claim),
            translate: stage!(P::translate),
            reference: stage!(P::reference),
            rewrite: stage!(lowering::rewrite::<P>),
        }
    };
    api
}

/// # Safety
/// `call` must obey the rules of [`abi`].
unsafe fn serve<Request: DeserializeOwned, Reply: Serialize>(
    call: *const abi::Call,
    stage: fn(&Context, Request) -> Result<Reply>,
) -> *mut abi::Error {
    // SAFETY: the caller's promise. An older host's call ends before the fields for loans.
    let lends = unsafe { (*call).struct_size } >= size_of::<abi::Call>();
    let answer = || -> Result<Packet> {
        // SAFETY: the caller's promise, and the host's loans are for the blobs of this request.
        let (host, target, request) = unsafe {
            let request = (*(*call).request).take(|blob| lends.then(|| ((*call).borrow)(call, blob)));
            (ForeignHost(&*(*call).host), (*call).target.get(), request)
        };
        let unreadable = |error| Error::defect(format!("cannot read the host's request: {error}"));
        let target = serde_json::from_slice(target).map_err(unreadable)?;
        let request = wire::decode(request).map_err(unreadable)?;
        let reply = logging::forward(&host, || stage(&Context { target: &target, host: &host }, request))?;
        wire::encode(&reply).map_err(Error::defect)
    };
    match catch_unwind(AssertUnwindSafe(answer)).unwrap_or_else(|payload| Err(panicked(&*payload))) {
        Ok(reply) => {
            let loans = || Vec::from_iter(reply.blobs.iter().cloned().map(abi::Loan::of));
            // SAFETY: the call is the host's own, and the message and the list of loans outlive the callback.
            abi::Message::lend(&reply, |message| unsafe {
                if lends {
                    ((*call).reply_lending)(call, message, loans().as_ptr())
                } else {
                    ((*call).reply)(call, message)
                }
            });
            std::ptr::null_mut()
        }
        Err(error) => {
            let message = CString::new(error.message.replace('\0', "\\0")).unwrap_or_default().into_raw();
            Box::into_raw(Box::new(abi::Error {
                struct_size: size_of::<abi::Error>(),
                code: error.kind as u32,
                message,
            }))
        }
    }
}

fn panicked(payload: &(dyn Any + Send)) -> Error {
    let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
    Error::defect(format!("it panicked: {}", text.unwrap_or("no message")))
}

unsafe extern "C" fn error_free(error: *mut abi::Error) {
    // SAFETY: the host returns each error once, and `serve` made both allocations.
    unsafe { drop(CString::from_raw(Box::from_raw(error).message.cast_mut())) }
}

/// The host's callbacks, which are valid while the borrow lasts.
struct ForeignHost<'a>(&'a abi::Host);

// SAFETY: the ABI lets a stage use the host from any thread.
unsafe impl Sync for ForeignHost<'_> {}

impl Host for ForeignHost<'_> {
    fn log(&self, level: Level, text: &str) {
        let code = LEVELS.iter().take_while(|&&known| known != level).count() as u32 + 1;
        // SAFETY: the host's function gets the host's context, and bytes that outlive the call.
        unsafe { (self.0.log)(self.0.context, code, abi::Bytes::of(text.as_bytes())) }
    }

    fn progress(&self, done: u64, total: u64, activity: &str) {
        // SAFETY: as in `log`.
        unsafe { (self.0.progress)(self.0.context, done, total, abi::Bytes::of(activity.as_bytes())) }
    }

    fn cancelled(&self) -> bool {
        // SAFETY: as in `log`.
        unsafe { (self.0.cancelled)(self.0.context) }
    }

    fn console(&self, text: &[u8]) {
        // SAFETY: as in `log`.
        unsafe { (self.0.console)(self.0.context, abi::Bytes::of(text)) }
    }
}
