//! `merlin completions` and `merlin man`: the command line's own description, for shells and for `man`.

use crate::files;
use anyhow::Result;
use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

const SOURCE: &str = concat!("Merlin ", env!("CARGO_PKG_VERSION"));

/// `merlin-target-fetch` has the flags of `merlin target fetch`, and so on.
pub fn completions(merlin: &Command, shell: Shell, program: &str) -> Result<ExitCode> {
    let command = program.split('-').skip(1).try_fold(merlin, |command, word| command.find_subcommand(word));
    let mut command = command.expect("clap offers only our programs").clone().version(env!("CARGO_PKG_VERSION"));
    // The generator would panic at a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, program, &mut script);
    files::print(script)?;
    Ok(ExitCode::SUCCESS)
}

/// The pages of `merlin target fetch` and `publish` have the names of the programs that do the same.
pub fn man(merlin: Command, folder: &Path) -> Result<ExitCode> {
    let mut merlin = merlin.disable_help_subcommand(true);
    merlin.build();
    let mut pages = vec![(folder.join("gemmini-opt.1"), gemmini_opt_page()?)];
    add_pages(&merlin, folder, &mut pages)?;
    files::create_folder(folder)?;
    files::write_as(files::Naming::Derived, &pages)?;
    files::print(format!("wrote {} pages to {}\n", pages.len(), folder.display()))?;
    Ok(ExitCode::SUCCESS)
}

fn add_pages(command: &Command, folder: &Path, pages: &mut Vec<(PathBuf, Vec<u8>)>) -> Result<()> {
    let (man, mut page) = (Man::new(command.clone()).source(SOURCE), Vec::new());
    man.render(&mut page)?;
    pages.push((folder.join(man.get_filename()), page));
    command.get_subcommands().try_for_each(|command| add_pages(command, folder, pages))
}

/// It reads its flags in LLVM's manner, without clap, so its page is its help.
fn gemmini_opt_page() -> Result<Vec<u8>> {
    let mut page = Roff::new();
    page.control("TH", ["gemmini-opt", "1", " ", SOURCE]);
    page.control("SH", ["NAME"]).text([roman("gemmini-opt - Run Gemmini's passes among MLIR's own")]);
    page.control("SH", ["DESCRIPTION"]).control("nf", []).text([roman(merlin_gemmini_opt::help()?)]);
    Ok(page.render().into())
}
