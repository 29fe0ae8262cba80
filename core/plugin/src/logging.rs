//! Carries a plugin's `tracing` events to the host, since a library has its own copy of `tracing`.

use crate::Host;
use std::fmt::{Debug, Write};
use tracing::field::Field;
use tracing::{Event, Metadata, Subscriber, span};

scoped_tls_hkt::scoped_thread_local!(static HOST: for<'a> &'a dyn Host);

/// Runs `stage` with this thread's events going to `host`.
pub(crate) fn forward<T>(host: &dyn Host, stage: impl FnOnce() -> T) -> T {
    HOST.set(host, || tracing::subscriber::with_default(Forwarder, stage))
}

struct Forwarder;

impl Subscriber for Forwarder {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.is_event() && HOST.is_set()
    }

    fn event(&self, event: &Event) {
        let mut text = format!("{}:", event.metadata().target());
        event.record(&mut |field: &Field, value: &dyn Debug| {
            _ = match field.name() {
                "message" => write!(text, " {value:?}"),
                name => write!(text, " {name}={value:?}"),
            };
        });
        if HOST.is_set() {
            HOST.with(|host| host.log(*event.metadata().level(), &text));
        }
    }

    // The ABI has no spans.
    fn new_span(&self, _: &span::Attributes) -> span::Id {
        span::Id::from_u64(1)
    }
    fn record(&self, _: &span::Id, _: &span::Record) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}
