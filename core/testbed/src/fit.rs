//! Whether an executable suits the hardware that is about to run it.

use merlin_codegen::{Difference, Record};
use merlin_plugin::{Error, Result};
use std::collections::BTreeSet;

/// Refuses an ELF that was compiled for other hardware, and returns a warning for each harmless difference.
/// An ELF with no record passes.
pub fn check_hardware(hardware: &Record, elf: &[u8]) -> Result<Vec<String>> {
    let section = String::from_utf8_lossy(merlin_sim::section(elf, Record::SECTION).unwrap_or_default());
    let (ours, mut warnings) = (&hardware.machine, Vec::new());
    for recorded in section.split('\0').filter(|it| !it.is_empty()).collect::<BTreeSet<_>>() {
        let machine = recorded.split(' ').next().unwrap_or_default();
        if machine != ours {
            let machine = machine.escape_debug();
            return Err(Error::refused(format!(
                "it was compiled for {machine}, not for {ours}; give its own --target"
            )));
        }
        let differences = hardware.differences(recorded);
        let list = |value: fn(&Difference) -> &str| {
            let words: Vec<_> =
                differences.iter().map(|it| format!("{}={}", it.name, value(it).escape_debug())).collect();
            words.join(", ")
        };
        let (theirs, found) = (list(|it| &it.compiled_for), list(|it| &it.found));
        let account = format!("compiled for {ours} with {theirs}, but this run has {found}");
        if differences.iter().any(|difference| difference.is_fatal) {
            let cure = "run it with the «set» options that compiled it, or compile it again with these";
            return Err(Error::refused(format!("it was {account}; {cure}")));
        }
        if !differences.is_empty() {
            warnings.push(format!("the program was {account}, which it does not use"));
        }
    }
    Ok(warnings)
}
