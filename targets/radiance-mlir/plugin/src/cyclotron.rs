//! Runs an ELF on Cyclotron, the simulator that Radiance's designers use.

use merlin_plugin::external::{ELF, Simulator};
use merlin_plugin::{Artifact, Context, Error, Execution, Host, Oracle, Result};
use merlin_radiance_compiler::silenced;
use merlin_radiance_device::Image;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use toml::{Table, Value};

pub const NAME: &str = "cyclotron";
/// Names a checkout in which Cyclotron has been built. Its timing model reads files from there.
const VARIABLE: &str = "MERLIN_CYCLOTRON";
const ADVICE: &str =
    "clone hansungk/cyclotron, run `cargo build --release` there, and set MERLIN_CYCLOTRON to that folder";
/// Some correct programs never end under its timing.
const MOST_TIMED_CYCLES: i64 = 5_000_000;

/// Cyclotron counts a whole program's cycles, so they come from a second run, which prints nothing.
pub fn run(context: &Context, artifact: &Artifact, is_timed: bool) -> Result<Execution> {
    if Image::of_elf(&artifact.contents).map_err(Error::refused)?.drives_the_array() {
        return Err(Error::refused(
            "this program multiplies on the MX array, which Cyclotron does not have; use «sim builtin»",
        ));
    }
    let checkout = std::env::var_os(VARIABLE).filter(|folder| !folder.is_empty());
    let checkout = checkout.ok_or_else(|| Error::failed(format!("{VARIABLE} is not set; {ADVICE}")))?;
    let checkout = std::path::absolute(checkout).map_err(Error::failed)?;
    let mut execution = simulate(context, &checkout, artifact, None)?;
    if let Some(elf) = silenced(&artifact.contents).filter(|_| is_timed) {
        let (listener, artifact) = (
            Listener { host: context.host, heard: Mutex::default() },
            Artifact { contents: elf.into(), ..artifact.clone() },
        );
        let outcome = simulate(&Context { host: &listener, ..*context }, &checkout, &artifact, Some(MOST_TIMED_CYCLES));
        match listener.cycles() {
            Some(cycles) => _ = execution.metrics.insert("cycles".into(), cycles),
            None if context.host.cancelled() => return outcome,
            None => context.host.log(
                tracing::Level::WARN,
                &format!("under its timing, Cyclotron did not finish within {MOST_TIMED_CYCLES} cycles"),
            ),
        }
    }
    Ok(execution)
}

/// With a `limit` of cycles, the run is timed.
fn simulate(context: &Context, checkout: &Path, artifact: &Artifact, limit: Option<i64>) -> Result<Execution> {
    let folder = tempfile::tempdir().map_err(Error::failed)?;
    let settings = folder.path().join("config.toml");
    std::fs::write(&settings, configuration(checkout, limit.unwrap_or(i64::MAX))?).map_err(Error::failed)?;
    let settings = settings.to_string_lossy();
    let arguments = [&*settings, "--binary-path", ELF].into_iter().chain(limit.map(|_| "--timing"));
    let simulator = Simulator {
        oracle: Oracle { kind: NAME.into(), derived_from_rtl: false },
        program: checkout.join("target/release/cyclotron").into(),
        arguments: arguments.map(String::from).collect(),
        // Its timing model writes logs, by default where it runs.
        environment: vec![("CYCLOTRON_PERF_LOG_DIR", folder.path().into())],
        advice: ADVICE.into(),
    };
    simulator.run(context, artifact)
}

/// The checkout's own, with another limit of cycles, and paths that hold anywhere.
fn configuration(checkout: &Path, limit: i64) -> Result<String> {
    let path = checkout.join("config.toml");
    let unreadable = |cause: String| Error::failed(format!("{}: {}; {ADVICE}", path.display(), cause.trim()));
    let text = std::fs::read_to_string(&path).map_err(|error| unreadable(error.to_string()))?;
    let mut table: Table = text.parse().map_err(|error: toml::de::Error| unreadable(error.message().into()))?;
    let settings =
        table.get_mut("sim").and_then(Value::as_table_mut).ok_or_else(|| unreadable("it has no [sim]".into()))?;
    settings.insert("timeout".into(), limit.into());
    for file in
        table.get_mut("timing").and_then(|timing| timing.get_mut("include")?.as_array_mut()).into_iter().flatten()
    {
        let whole: PathBuf = checkout.join(file.as_str().unwrap_or_default());
        *file = whole.to_string_lossy().as_ref().into();
    }
    Ok(table.to_string())
}

/// Keeps what a run prints from the host.
struct Listener<'a> {
    host: &'a dyn Host,
    heard: Mutex<Vec<u8>>,
}

impl Listener<'_> {
    fn cycles(&self) -> Option<u64> {
        let heard = self.heard.lock().ok()?;
        String::from_utf8_lossy(&heard).split_once("simulation finished after ")?.1.split(' ').next()?.parse().ok()
    }
}

impl Host for Listener<'_> {
    fn console(&self, text: &[u8]) {
        self.heard.lock().into_iter().for_each(|mut heard| heard.extend(text));
    }

    fn cancelled(&self) -> bool {
        self.host.cancelled()
    }
}
