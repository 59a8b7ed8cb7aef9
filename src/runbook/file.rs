//! From a site's folder to runbooks that are well-formed, within limits that keep any file cheap to refuse.

use std::{
    collections::BTreeMap,
    fmt,
    path::{Path, PathBuf},
};

use schemars::JsonSchema;
use serde::{Serialize, de::IgnoredAny};
use serde_saphyr::{MessageFormatter, Options, Spanned, UserMessageFormatter, budget::BudgetBreach};

use super::{Runbook, check::Fault, expression};
use crate::{cluster::words, config};

const MAX_BYTES: u64 = 256 << 10;
const MAX_FILES: usize = 200;
const MAX_FOLDER_DEPTH: usize = 3;
const MAX_NESTING: usize = 16;
const MAX_VALUES: usize = 20_000;

/// A file's text, or why it cannot be had.
pub struct Source {
    pub name: String,
    pub text: Result<String, String>,
}

/// A file of the site's that is not in use.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct LeftOut {
    pub file: String,
    pub line: u64,
    pub message: String,
    /// The runbook's id, if the file could be read that far.
    pub id: Option<String>,
    /// A built-in runbook with that id stays in use.
    pub built_in_stays: bool,
}

impl LeftOut {
    pub(super) fn new(file: &str, line: u64, message: &str, id: Option<&str>) -> Self {
        let message = format!("{}.", words::shorten(message, 600).trim_end_matches('.')).replace("?.", "?");
        Self { file: file.into(), line, message, id: id.map(|id| words::shorten(id, 60)), built_in_stays: false }
    }

    pub fn consequence(&self) -> String {
        match &self.id {
            Some(id) if self.built_in_stays => format!("The file is left out, and the built-in `{id}` stays in use."),
            Some(_) => "The file is left out.".into(),
            None => "The file is left out. If it replaces a built-in runbook, the built-in one stays in use.".into(),
        }
    }
}

impl fmt::Display for LeftOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}", self.file, self.line, self.message)
    }
}

/// A mistake in a file that is in use all the same: the step that has it may never be reached.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Warning {
    pub file: String,
    pub line: u64,
    pub message: String,
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}", self.file, self.line, self.message)
    }
}

impl Source {
    pub fn file(path: &Path) -> Self {
        let text = match std::fs::metadata(path) {
            // Reading a pipe would never end.
            Ok(found) if !found.is_file() => Err("this is not a regular file".into()),
            _ => config::read_text(path, MAX_BYTES).map_err(|why| format!("{why:#}")),
        };
        Self { name: path.display().to_string(), text }
    }

    /// In the order of their names. Hidden files, such as an editor's, are passed over.
    pub fn folder(folder: &Path) -> Vec<Self> {
        let (mut sources, mut pending) = (Vec::new(), vec![(folder.to_owned(), 0)]);
        let unread = |path: &Path, why: String| Self { name: path.display().to_string(), text: Err(why) };
        while let Some((path, depth)) = pending.pop() {
            let is_yaml =
                path.extension().is_some_and(|end| ["yaml", "yml"].iter().any(|own| end.eq_ignore_ascii_case(own)));
            let is_folder = depth == 0 || path.is_dir();
            if sources.len() >= MAX_FILES && (is_folder || is_yaml) {
                sources
                    .push(unread(&path, format!("only {MAX_FILES} files are read; this and those after it are not")));
                break;
            } else if is_folder && depth > MAX_FOLDER_DEPTH {
                sources.push(unread(&path, format!("folders are read {MAX_FOLDER_DEPTH} deep only")));
            } else if is_folder {
                match visible_in(&path) {
                    Ok(paths) => pending.extend(paths.into_iter().rev().map(|path| (path, depth + 1))),
                    Err(why) => sources.push(unread(&path, format!("cannot read this folder: {why}"))),
                }
            } else if is_yaml {
                sources.push(Self::file(&path));
            }
        }
        sources
    }
}

fn visible_in(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut paths = std::fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    paths.retain(|path| !path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")));
    paths.sort();
    Ok(paths)
}

pub(super) struct File {
    pub name: String,
    pub runbook: Runbook,
    text: String,
}

impl File {
    pub fn parse(Source { name, text }: Source) -> Result<Self, LeftOut> {
        let text = text.map_err(|why| LeftOut::new(&name, 1, &why, None))?;
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let mut runbook: Runbook = serde_saphyr::from_str_with_options(&text, limits()).map_err(|error| {
            #[derive(serde::Deserialize)]
            struct Named {
                id: String,
            }
            let id = serde_saphyr::from_str_with_options(&text, limits()).ok().map(|Named { id }| id);
            let line = error.location().map_or(1, |at| at.line().max(1));
            let pasted = text.lines().nth(line as usize - 1).is_some_and(|line| line.contains('\u{a0}'));
            let hint = if pasted { " This line has a no-break space; type it again." } else { "" };
            LeftOut::new(&name, line, &(explain(&error) + hint), id.as_deref())
        })?;
        runbook.scheduler = runbook.scheduler.map(|names| names.to_lowercase());
        runbook.steps.iter_mut().flat_map(|step| &mut step.script).for_each(super::Script::tidy);
        let file = Self { name, runbook, text };
        if file.runbook.site_file.is_some() {
            return Err(file.left_out(&Fault::at("site_file", "unknown field `site_file`")));
        }
        if expression::has_nul(&serde_json::json!(file.runbook)) {
            let line =
                file.text.lines().position(|line| ["\\0", "\\x00", "\\u0000"].iter().any(|nul| line.contains(nul)));
            let message = "a NUL character cannot be stored; remove it";
            return Err(LeftOut::new(&file.name, line.unwrap_or(0) as u64 + 1, message, Some(&file.runbook.id)));
        }
        Ok(file)
    }

    pub fn left_out(&self, fault: &Fault) -> LeftOut {
        LeftOut::new(
            &self.name,
            self.line_of(fault).unwrap_or(1),
            &fault.describe(&self.runbook),
            Some(&self.runbook.id),
        )
    }

    pub fn warning(&self, fault: &Fault) -> Warning {
        let LeftOut { file, line, message, .. } = self.left_out(fault);
        Warning { file, line, message }
    }

    fn line_of(&self, fault: &Fault) -> Option<u64> {
        type Keys = BTreeMap<String, Spanned<IgnoredAny>>;
        #[derive(serde::Deserialize)]
        struct Steps {
            steps: Vec<Spanned<Keys>>,
        }
        let (keys, near) = match fault.step {
            Some(position) => {
                let Steps { steps } = serde_saphyr::from_str_with_options(&self.text, limits()).ok()?;
                let step = steps.into_iter().nth(position)?;
                (step.value, step.referenced)
            }
            None => {
                let top: Spanned<Keys> = serde_saphyr::from_str_with_options(&self.text, limits()).ok()?;
                (top.value, top.referenced)
            }
        };
        Some(keys.get(fault.key).map_or(near, |value| value.referenced).line())
    }
}

fn limits() -> Options {
    serde_saphyr::options! {
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_depth: MAX_NESTING,
            flow_nesting_limit: MAX_NESTING,
            max_nodes: MAX_VALUES,
            max_total_scalar_bytes: 2 * MAX_BYTES as usize,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_VALUES },
    }
}

fn explain(error: &serde_saphyr::Error) -> String {
    let said = UserMessageFormatter.format_message(error.original_error());
    let breach = error.budget_breach();
    if matches!(breach, Some(BudgetBreach::Depth { .. })) || said.contains("recursion limit") {
        format!("this is nested more than {MAX_NESTING} deep; look for a stray bracket")
    } else if breach.is_some() || matches!(error.original_error(), serde_saphyr::Error::AliasReplayLimitExceeded { .. })
    {
        format!("with its aliases filled in, this is over {MAX_VALUES} values or 512 KiB; split it with `run`")
    } else {
        let said = said.replace(", `site_file`", "").replace("invalid u32", "expected a whole number, without quotes");
        config::with_hint(&said, "docs/runbooks.md")
    }
}
