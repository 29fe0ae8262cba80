//! Tests that use `merlin` as its users do. They share one binary to save link time.

mod c_plugin;
mod champions;
mod claims;
mod compile;
mod contracts;
mod corpus;
mod docs;
mod errors;
mod gate;
mod fetch;
mod firmware;
mod git_server;
mod homes;
mod resolve;
mod publish;
mod quantize;
mod run;
mod seeing;
mod source_homes;
mod support;
