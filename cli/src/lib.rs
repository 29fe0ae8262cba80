//! The command line: arguments, files and display. The work itself is `merlin_driver`'s.

mod arguments;
mod commands;
mod destination;
mod files;
mod flags;
mod interrupt;
mod report;
mod request;
mod scaffold;
mod table;
mod terminal;
mod usage;

use arguments::{Arguments, Command, TargetCommand};
use clap::error::{ContextKind, ContextValue};
use clap::{CommandFactory, Parser};
use merlin_driver::ErrorKind;
use std::process::ExitCode;
use std::sync::Arc;
use terminal::Terminal;

/// Exits with 0 on success, 1 for a mismatch, a refusal or a bad file, and 2 for bad usage.
pub fn main() -> ExitCode {
    execute(parse())
}

/// `merlin target fetch` as a program of its own.
pub fn fetch_main() -> ExitCode {
    /// Clones or updates a target's home, and prints its folder.
    #[derive(Parser)]
    #[command(name = "merlin-target-fetch", version)]
    #[command(after_help = "Example:\n  merlin-target-fetch my-npu --url ../my-npu-mlir")]
    struct Alone {
        #[command(flatten)]
        fetch: commands::Fetch,
    }
    execute(Arguments { command: Command::Target(TargetCommand::Fetch(parse::<Alone>().fetch)), verbose: 0 })
}

/// `merlin target publish` as a program of its own.
pub fn publish_main() -> ExitCode {
    /// Ranks a target's packages and publishes its champion. Writes nothing without --execute.
    #[derive(Parser)]
    #[command(name = "merlin-target-publish", version)]
    struct Alone {
        #[command(flatten)]
        publish: commands::Publish,
    }
    execute(Arguments { command: Command::Target(TargetCommand::Publish(parse::<Alone>().publish)), verbose: 0 })
}

/// `gemmini-opt`, which writes files and meets signals as the other commands do.
pub fn gemmini_opt_main() -> ExitCode {
    let _watch = interrupt::Watch::start();
    let write: merlin_gemmini_opt::WriteFiles = |read, outputs| {
        read.iter().for_each(|file| files::note_read(file));
        let naming = |is_buffer| files::Naming::Named(if is_buffer { "json" } else { "mlir" });
        let outputs = outputs.iter().map(|(path, text)| files::Output {
            path,
            contents: text.as_bytes(),
            naming: naming(text.starts_with('{')),
        });
        files::write_all(&Vec::from_iter(outputs))
    };
    merlin_gemmini_opt::main(write, interrupt::has_come)
}

/// Clap quotes a misplaced argument, which may be a URL with a password in it.
fn parse<T: Parser>() -> T {
    T::try_parse().unwrap_or_else(|mut error| {
        for kind in [ContextKind::InvalidArg, ContextKind::InvalidValue, ContextKind::InvalidSubcommand] {
            if let Some(ContextValue::String(text)) = error.get(kind)
                && text.contains("://")
            {
                error.insert(kind, ContextValue::String(merlin_registry::Url::new(text).to_string()));
            }
        }
        error.exit()
    })
}

fn execute(arguments: Arguments) -> ExitCode {
    let _watch = interrupt::Watch::start();
    let terminal = Arc::new(Terminal::new(arguments.verbose));
    let outcome = match &arguments.command {
        Command::Compile(compile) => commands::compile(compile, &terminal),
        Command::Contract(command) => commands::contract(command, &terminal),
        Command::Target(TargetCommand::Evidence(evidence)) => commands::evidence(evidence),
        Command::Run(run) => commands::run(run, &terminal),
        Command::Quantize(quantize) => commands::quantize(quantize, &terminal),
        Command::Gate(gate) => commands::gate(gate, &terminal),
        Command::Doctor { json } => commands::doctor(*json),
        Command::Completions { shell, program } => commands::completions(&Arguments::command(), *shell, program),
        Command::Man { dir } => commands::man(Arguments::command(), dir),
        Command::Iree(command) => commands::iree(command, &terminal),
        Command::Lit(lit) => commands::lit(lit),
        Command::Target(TargetCommand::New(new)) => commands::new_target(new),
        Command::Target(TargetCommand::Sdk(sdk)) => commands::supply_sdk(sdk),
        Command::Target(TargetCommand::Test(test)) => commands::test(test, &terminal),
        Command::Target(TargetCommand::Build(build)) => commands::build_target(build, &*terminal),
        Command::Target(TargetCommand::List { json }) => commands::list_targets(*json),
        Command::Target(TargetCommand::Show(show)) => commands::show_target(show),
        Command::Target(TargetCommand::Fetch(fetch)) => commands::fetch_target(fetch, &terminal),
        Command::Target(TargetCommand::Publish(publish)) => commands::publish(publish, &terminal),
        Command::Target(TargetCommand::Trust(trust)) => commands::trust_target(trust),
    };
    terminal.clear();
    outcome.unwrap_or_else(|error| {
        let kind = usage::kind_of(&error);
        // Whoever closed the pipe has read enough, and wants no complaint.
        if kind != ErrorKind::ConsoleClosed {
            terminal.say(format_args!("error: {error:#}"));
        }
        ExitCode::from(if kind == ErrorKind::Usage { 2 } else { 1 })
    })
}
