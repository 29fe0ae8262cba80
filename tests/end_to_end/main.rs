//! Tests that use `merlin` as its users do. They share one binary to save link time.

mod compile;
mod corpus;
mod docs;
mod errors;
mod homes;
mod run;
mod support;
