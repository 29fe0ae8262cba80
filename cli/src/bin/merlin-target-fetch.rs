//! The `merlin-target-fetch` command.

fn main() -> std::process::ExitCode {
    merlin::fetch_main()
}
