//! Tests that use `merlin` as its users do. They share one binary to save link time.

mod budgets;
mod c_plugin;
mod champions;
mod claims;
mod compile;
mod contracts;
mod corpus;
mod docs;
mod errors;
mod fetch;
mod firmware;
mod gate;
mod git_server;
mod hazards;
mod homes;
mod inexact;
mod other_gemminis;
mod other_simulators;
mod publish;
mod quantize;
mod reports;
mod resolve;
mod run;
mod seeing;
mod source_homes;
mod support;
