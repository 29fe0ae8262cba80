//! `merlin target new` and `merlin target sdk`, for whoever writes a target.

use crate::scaffold::{self, Name};
use crate::table::printable;
use crate::usage::Usage;
use crate::{files, request};
use anyhow::{Result, ensure};
use merlin_registry::{Origin, PATH_VARIABLE};
use std::path::{self, PathBuf};
use std::process::ExitCode;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  merlin target new my-npu")]
pub struct New {
    /// The target's name, in lower case; its dialect has `_` for each `-`
    #[arg(value_parser = Name::parse)]
    name: Name,
    /// The folder in which to make NAME-mlir [default: the current one]
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Sdk {
    /// The folder of the home's Cargo workspace
    #[arg(default_value = ".")]
    dir: PathBuf,
}

pub fn new_target(arguments: &New) -> Result<ExitCode> {
    let name = arguments.name.as_str();
    let home = arguments.dir.clone().unwrap_or_default().join(format!("{name}-mlir"));
    let registry = request::registry()?;
    let mut bundled = registry.homes().iter().filter(|home| matches!(home.origin, Origin::Bundled(_)));
    ensure!(
        !bundled.any(|home| home.name() == name),
        Usage(format!("`{name}` is a target that is built in; choose another name, such as `my-{name}`"))
    );
    ensure!(
        std::env::join_paths([path::absolute(&home)?]).is_ok(),
        Usage(format!("{PATH_VARIABLE} could not list {}, whose whole path has a `:`; change --dir", home.display()))
    );
    scaffold::write(&arguments.name, &home)?;

    let shown = printable(&home.to_string_lossy());
    let argument = if shown.starts_with('-') { format!("./{shown}") } else { shown.clone() };
    files::print(format!(
        "wrote {shown}, a git repository with the target {name}. Next:

  cd {}
  export {PATH_VARIABLE}=\"$PWD\"
  merlin run test/matmul.mlir --target {name}
  make test

The first run builds the plugin. README.md says where to add an instruction of your own.
",
        shlex::try_quote(&argument)?
    ))?;
    Ok(ExitCode::SUCCESS)
}

pub fn supply_sdk(arguments: &Sdk) -> Result<ExitCode> {
    let contents = merlin_registry::supply_crates(&arguments.dir)?;
    contents.iter().filter_map(|(path, _)| path.parent()).try_for_each(files::create_folder)?;
    // `supply_crates` has refused a configuration that is the user's own.
    files::write_as(files::Naming::Named("toml"), &contents)?;
    contents.iter().try_for_each(|(path, _)| files::print(format!("wrote {}\n", path.display())))?;
    Ok(ExitCode::SUCCESS)
}
