//! Puts a site's files beside the built-in runbooks, and decides which file is to blame for a fault.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Catalogue, Runbook,
    check::{self, Fault},
    file::{File, LeftOut, Source},
    results,
};
use crate::{cluster::Scheduler, scheduler};

#[derive(rust_embed::Embed)]
#[folder = "runbooks"]
struct BuiltIn;

/// Parameters that earlier releases did not have. A site's replacement for the runbook works without them.
const MAY_BE_LACKING: [(&str, &str); 1] = [("memory-override", "short_of")];
/// For each file. Finding the line of one means parsing the file again.
const MAX_WARNINGS: usize = 10;

/// One scheduler's runbooks, by id.
pub(super) type Shelf = BTreeMap<String, Runbook>;
pub(super) type Shelves = BTreeMap<&'static str, Shelf>;

pub(super) type Screen = fn(&Runbook) -> Result<(), Fault>;

/// Files are left out in this order, and the rest is checked again: a caller may be sound once its callee is gone.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Blame {
    ItsOwn,
    BreaksBuiltIn,
    ItsCall,
}

/// `screen` sees each of the site's files first. Fails only if a built-in runbook is wrong by itself.
pub(super) fn shelve(sources: Vec<Source>, screen: Screen) -> Result<Catalogue, String> {
    let text = |name: &str| BuiltIn::get(name).map(|file| String::from_utf8_lossy(&file.data).into_owned());
    let built_in = BuiltIn::iter().filter_map(|name| Some(Source { text: Ok(text(&name)?), name: name.into() }));
    let built_in: Vec<_> = built_in.map(File::parse).collect::<Result<_, _>>().map_err(|why| why.to_string())?;
    let (mut site, mut left_out) = (Vec::<File>::new(), Vec::new());
    for source in sources {
        match File::parse(source).and_then(|file| admit(file, &site, screen)) {
            Ok(file) => site.push(file),
            Err(why) => left_out.push(why),
        }
    }
    let shelves = loop {
        let shelves: Shelves =
            scheduler::ALL.iter().map(|own| (own.name(), shelf(own.name(), &built_in, &site))).collect();
        let mut faults = Vec::new();
        for &scheduler in scheduler::ALL {
            faults.extend(faults_on(scheduler, &shelves[scheduler.name()], &site)?);
        }
        let Some(first) = faults.iter().map(|(blame, _)| *blame).min() else { break shelves };
        for (_, why) in faults.into_iter().filter(|(blame, _)| *blame == first) {
            if let Some(position) = site.iter().position(|file| file.name == why.file) {
                site.remove(position);
                left_out.push(why);
            }
        }
    };
    for why in &mut left_out {
        let stays =
            |shelf: &Shelf| why.id.as_ref().and_then(|id| shelf.get(id)).is_some_and(|own| own.site_file.is_none());
        why.built_in_stays = shelves.values().any(stays);
    }
    left_out.sort_by(|a, b| a.file.cmp(&b.file));
    let mut warnings = BTreeSet::new();
    for file in &site {
        let suited = scheduler::ALL.iter().filter(|own| file.runbook.suits(own.name()));
        let faults = suited.flat_map(|&own| results::misspelt(&file.runbook, own).into_iter().take(MAX_WARNINGS));
        warnings.extend(faults.map(|fault| file.warning(&fault)));
    }
    Ok(Catalogue { shelves, left_out, warnings: Vec::from_iter(warnings) })
}

fn admit(mut file: File, earlier: &[File], screen: Screen) -> Result<File, LeftOut> {
    screen(&file.runbook).and_then(|()| check::alone(&file.runbook)).map_err(|fault| file.left_out(&fault))?;
    let meets = |other: &&File| {
        other.runbook.id == file.runbook.id
            && scheduler::names().iter().any(|name| other.runbook.suits(name) && file.runbook.suits(name))
    };
    if let Some(other) = earlier.iter().find(meets) {
        return Err(file.left_out(&Fault::at("id", format!("{} has this id already; choose another", other.name))));
    }
    file.runbook.site_file = Some(file.name.clone());
    Ok(file)
}

fn shelf(scheduler: &str, built_in: &[File], site: &[File]) -> Shelf {
    let suited = built_in.iter().chain(site).map(|file| &file.runbook).filter(|runbook| runbook.suits(scheduler));
    let mut shelf: Shelf = suited.map(|runbook| (runbook.id.clone(), runbook.clone())).collect();
    for (callee, name) in MAY_BE_LACKING {
        if shelf.get(callee).is_some_and(|own| own.params.iter().all(|param| param.name != name)) {
            let steps = shelf.values_mut().filter(|caller| caller.site_file.is_none()).flat_map(|own| &mut own.steps);
            steps.filter(|step| step.run.as_deref() == Some(callee)).for_each(|step| drop(step.with.remove(name)));
        }
    }
    shelf
}

fn faults_on(scheduler: &dyn Scheduler, shelf: &Shelf, site: &[File]) -> Result<Vec<(Blame, LeftOut)>, String> {
    let file_of = |runbook: &Runbook| site.iter().find(|file| Some(&file.name) == runbook.site_file.as_ref());
    let mut faults = Vec::new();
    for runbook in shelf.values() {
        let Err(fault) = check::check(runbook, scheduler, shelf) else { continue };
        if let Some(file) = file_of(runbook) {
            faults.push((if fault.in_call { Blame::ItsCall } else { Blame::ItsOwn }, file.left_out(&fault)));
            continue;
        }
        let said = fault.describe(runbook);
        let callee = fault.step.and_then(|position| runbook.steps[position].run.as_deref());
        let culprit = first_of_site(callee, shelf).or_else(|| first_of_site(Some(&runbook.id), shelf));
        let culprit = culprit.and_then(file_of).ok_or(format!("{}: {said}", runbook.id))?;
        let message = format!(
            "it breaks the built-in `{}`, which runs it ({said}). Keep the built-in one's parameters",
            runbook.id
        );
        faults.push((Blame::BreaksBuiltIn, culprit.left_out(&Fault::at("params", message))));
    }
    Ok(faults)
}

/// The nearest runbook of the site's, at or below `id`.
fn first_of_site<'a>(id: Option<&'a str>, shelf: &'a Shelf) -> Option<&'a Runbook> {
    let (mut pending, mut seen) = (std::collections::VecDeque::from_iter(id), BTreeSet::new());
    while let Some(id) = pending.pop_front() {
        let Some(runbook) = shelf.get(id).filter(|_| seen.insert(id)) else { continue };
        if runbook.site_file.is_some() {
            return Some(runbook);
        }
        pending.extend(runbook.steps.iter().filter_map(|step| step.run.as_deref()));
    }
    None
}
