//! The `merlin-target-publish` command.

fn main() -> std::process::ExitCode {
    merlin::publish_main()
}
