//! `merlin target fetch`, which is also `merlin-target-fetch`, and `merlin target trust`.

use crate::table::printable;
use crate::terminal::Terminal;
use crate::{files, request};
use anyhow::{Result, bail};
use merlin_plugin::Host;
use merlin_registry::{Fetched, Origin, PATH_VARIABLE, Package, Places, Registry, Site};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Fetch {
    /// The target's name
    target: String,
    /// The branch or tag to fetch [default: the repository's default branch]
    #[arg(long, value_name = "REF")]
    champion: Option<String>,
    /// The repository [default: $MERLIN_TARGET_REPO_<TARGET>, $MERLIN_TARGET_REPO_TEMPLATE, or ucb-bar's on GitHub]
    #[arg(long)]
    url: Option<String>,
    /// Where to put the home [default: out/build/generated/<TARGET>]
    #[arg(long, value_name = "DIR")]
    dest: Option<PathBuf>,
    /// How many commits to download; 0 is all of them
    #[arg(long, value_name = "N", default_value_t = 1)]
    depth: u16,
    /// Leave a clone that is already there as it is
    #[arg(long)]
    no_update: bool,
    /// Print the URL, without its credentials, and fetch nothing
    #[arg(long)]
    print_url: bool,
}

#[derive(clap::Args)]
pub struct Trust {
    /// A name from `merlin target list`
    name: String,
    /// Take the permission back
    #[arg(long)]
    revoke: bool,
}

pub fn fetch_target(arguments: &Fetch, terminal: &Terminal) -> Result<ExitCode> {
    let fetch = merlin_registry::Fetch {
        champion: arguments.champion.clone(),
        destination: arguments.dest.clone(),
        depth: arguments.depth,
        update: !arguments.no_update,
        ..merlin_registry::Fetch::new(&arguments.target, arguments.url.as_deref())?
    };
    if arguments.print_url {
        files::print(format!("{}\n", fetch.url))?;
        return Ok(ExitCode::SUCCESS);
    }
    let progress = |done, total, activity: &str| {
        crate::interrupt::checkpoint();
        terminal.progress(done, total, activity);
    };
    let fetched =
        fetch.run(&Places::from_environment(), merlin_driver::HOMES, &progress, &crate::interrupt::remove_if_stuck)?;
    terminal.clear();
    let name = printable(fetched.home.name());
    terminal.say(match &fetched.commit {
        Some(commit) if fetched.changed => format!("fetched {name} at {commit:.7} from {}", fetch.url),
        Some(commit) => format!("{name} is already at {commit:.7}"),
        None => format!("{name} is already here, and was not updated"),
    });
    let renamed =
        (fetched.home.name() != fetch.target).then(|| format!("its contract names it {name}, so use --target {name}"));
    let registry = request::registry().ok();
    let advice = registry.and_then(|registry| obstacle(&registry, fetched.home.name(), &fetched.folder));
    for note in [contents(&fetched), renamed, advice].into_iter().flatten() {
        terminal.say(format_args!("note: {}", printable(&note)));
    }
    files::print(format!("{}\n", fetched.folder.display()))?;
    Ok(ExitCode::SUCCESS)
}

/// What a clone with no contract has instead.
fn contents(Fetched { home, champions, .. }: &Fetched) -> Option<String> {
    let (name, top) = (home.name(), home.origin.folder().filter(|_| home.borrows_contract())?);
    Some(match Package::open(top) {
        Ok(package) => {
            format!("it has the package {} and no contract, so the bundled {name} contract serves", package.id())
        }
        Err(_) => {
            let choices = if champions.is_empty() {
                String::new()
            } else {
                format!("; --champion can be: {}", champions.join(", "))
            };
            format!("it has no package and no contract, so the bundled {name} backend and contract serve{choices}")
        }
    })
}

/// Why the next compile will not use the home in `folder`.
fn obstacle(registry: &Registry, name: &str, folder: &Path) -> Option<String> {
    match registry.resolve(name).ok().and_then(|home| home.origin.folder()) {
        Some(winner) if winner.canonicalize().is_ok_and(|winner| winner == folder) => None,
        Some(winner) => Some(format!("{} wins over it; put it first on {PATH_VARIABLE}", winner.display())),
        None => Some(format!("to use it, put it on {PATH_VARIABLE}")),
    }
}

pub fn trust_target(arguments: &Trust) -> Result<ExitCode> {
    let registry = request::registry()?;
    let home = registry.resolve(&arguments.name)?;
    let trust = merlin_registry::Trust::new(&Places::from_environment());
    let name = home.name();
    let outcome = match (&home.origin, arguments.revoke) {
        (Origin::Fetched(Site { top, .. }), false) => {
            trust.grant(top).map(|()| format!("the code in {} may now run", top.display()))?
        }
        (Origin::Fetched(Site { top, .. }), true) => {
            trust.revoke(top).map(|()| format!("the code in {} may no longer run", top.display()))?
        }
        (Origin::SearchPath(_), false) => format!("{name} is trusted already, since it is on {PATH_VARIABLE}"),
        (Origin::SearchPath(_), true) => bail!("{name} is trusted because it is on {PATH_VARIABLE}; take it off"),
        (Origin::Bundled(_), false) => format!("{name} is trusted already, since it is part of merlin"),
        (Origin::Bundled(_), true) => bail!("{name} is part of merlin, so it is always trusted"),
    };
    files::print(outcome + "\n")?;
    Ok(ExitCode::SUCCESS)
}
