//! The `merlin` command.

fn main() -> std::process::ExitCode {
    merlin::main()
}
