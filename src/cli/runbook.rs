//! `nodetriage runbook`. It needs no database and asks no cluster.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anstream::println;
use anyhow::{Context, anyhow, ensure};

use super::Places;
use crate::{
    cluster::{Effect, Vouched},
    config::Runbooks,
    runbook::{Catalogue, Runbook, Source},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check runbook files, and print each script's hash and effect
    Check {
        /// A file or a folder [default: the folder in the configuration]
        path: Option<PathBuf>,
    },
    /// Print the JSON Schema of a runbook file, for editors
    Schema,
    /// What the service runs to try a file's expressions apart from itself
    #[command(hide = true)]
    Trial,
}

impl Command {
    pub(super) fn run(self, places: &Places) -> anyhow::Result<ExitCode> {
        match self {
            Self::Check { path } => return Self::check(path, places),
            Self::Schema => println!("{:#}", schemars::schema_for!(Runbook).as_value()),
            Self::Trial => crate::runbook::try_steps_from_stdin()?,
        }
        Ok(ExitCode::SUCCESS)
    }

    fn check(path: Option<PathBuf>, places: &Places) -> anyhow::Result<ExitCode> {
        let configured = places.config()?.site.runbooks;
        let path = path.or(configured.folder.clone());
        let path = path.context("name a file or a folder, or set `runbooks.folder` in the configuration")?;
        ensure!(path.exists(), "there is no file or folder {}", path.display());
        ensure!(!path.is_dir() || !Source::folder(&path).is_empty(), "{} holds no .yaml file", path.display());
        Ok(if check(&path, &configured, true)? { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

/// Prints a verdict on each file, and returns whether all are sound. Only if `strict` does a warning count.
pub(super) fn check(path: &Path, configured: &Runbooks, strict: bool) -> anyhow::Result<bool> {
    let is_file = path.exists() && !path.is_dir();
    let mut sources = if is_file { vec![Source::file(path)] } else { Source::folder(path) };
    let asked: Vec<_> = sources.iter().map(|source| source.name.clone()).collect();
    // A single file may run the site's other runbooks.
    let others = configured.folder.iter().filter(|_| is_file).flat_map(|folder| Source::folder(folder));
    sources.extend(others.filter(|other| Path::new(&other.name).canonicalize().ok() != path.canonicalize().ok()));
    let catalogue = Catalogue::from_sources(sources).map_err(|why| anyhow!(why))?;
    let sound: BTreeMap<_, _> =
        catalogue.books().filter_map(|(_, book)| Some((book.runbook().site_file.clone()?, book))).collect();
    let warnings = |name: &str| Vec::from_iter(catalogue.warnings().iter().filter(|warning| warning.file == name));
    for name in &asked {
        if let Some(book) = sound.get(name) {
            for warning in warnings(name) {
                println!("{}  {warning}", if strict { "FAIL" } else { "warn" });
            }
            match warnings(name).is_empty() {
                true => println!("ok    {name}: {}", book.runbook().id),
                false => println!("      The service uses the file all the same, and such a step can fail."),
            }
            print_scripts(book.runbook(), &configured.vouched);
        } else if let Some(why) = catalogue.left_out().iter().find(|why| why.file == *name) {
            println!("FAIL  {why}\n      {}", why.consequence());
        }
    }
    Ok(asked.iter().all(|name| sound.contains_key(name) && (!strict || warnings(name).is_empty())))
}

fn print_scripts(runbook: &Runbook, vouched: &Vouched) {
    for (step, script) in runbook.steps.iter().filter_map(|step| Some((&step.id, step.script.as_ref()?))) {
        let shown = vouched.script(&script.text);
        let why = if shown.effect == Effect::Destroy { "not approved" } else { "approved" };
        println!("      {}  {step}: {} ({why})", shown.sha256, shown.effect);
        match (&script.check, script.read_back(vouched)) {
            (_, Some(check)) => println!("      {}  {step}, check: read (approved)", check.sha256),
            (Some(text), None) => println!(
                "      {}  {step}, check: not run (not approved as read), so a person judges",
                vouched.script(text).sha256
            ),
            (None, None) => {}
        }
    }
}
