//! The file format. Runs store these types as JSON, so a new field needs a default.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use super::{Param, params};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Runbook {
    pub format: u32,
    pub id: String,
    pub title: String,
    /// Names parted by commas. Absent if it suits every scheduler.
    #[serde(default)]
    pub scheduler: Option<String>,
    /// The kinds of incident on which it starts by itself.
    #[serde(default, rename = "for")]
    pub kinds: Vec<String>,
    /// Its place on a cluster's Tasks page.
    #[serde(default)]
    pub task: Option<u32>,
    #[serde(default)]
    pub guide: String,
    /// It serves other runbooks, so pages do not offer it.
    #[serde(default)]
    pub part: bool,
    #[serde(default, deserialize_with = "params::in_order")]
    pub params: Vec<Param>,
    pub steps: Vec<Step>,
}

impl Runbook {
    pub fn suits(&self, scheduler: &str) -> bool {
        self.scheduler.as_ref().is_none_or(|names| names.split(',').any(|name| name.trim() == scheduler))
    }

    /// The probe of a task that is nothing else. Such a task needs no incident.
    pub fn look_up(&self) -> Option<&str> {
        let [step] = &self.steps[..] else { return None };
        step.probe.as_deref().filter(|_| self.task.is_some() && step.with.is_empty())
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Step {
    pub id: String,
    pub title: String,
    pub guide: String,
    pub when: Option<String>,
    /// An expression for each argument. One that is left out comes from the parameter of that name.
    pub with: BTreeMap<String, String>,
    pub on_fail: OnFail,
    pub offer: Vec<String>,

    pub probe: Option<String>,
    pub ask: Option<Ask>,
    pub wait: Option<Wait>,
    pub act: Option<String>,
    pub undo: Option<String>,
    pub run: Option<String>,
    pub each: Option<String>,
    pub at_once: Option<String>,
    pub draft: Option<Draft>,
    /// A template for the new incident's title.
    pub follow_up: Option<String>,
    /// A template for a notice.
    pub notify: Option<String>,
    pub end: Option<Ending>,
}

#[derive(Clone, Copy)]
pub enum Action<'a> {
    Probe(&'a str),
    Ask(&'a Ask),
    Wait(&'a Wait),
    Act(&'a str),
    Undo(&'a str),
    Run(&'a str),
    Draft(&'a Draft),
    FollowUp(&'a str),
    Notify(&'a str),
    End(Ending),
}

impl Step {
    pub(super) fn actions(&self) -> impl Iterator<Item = Action<'_>> {
        let actions = [
            self.probe.as_deref().map(Action::Probe),
            self.ask.as_ref().map(Action::Ask),
            self.wait.as_ref().map(Action::Wait),
            self.act.as_deref().map(Action::Act),
            self.undo.as_deref().map(Action::Undo),
            self.run.as_deref().map(Action::Run),
            self.draft.as_ref().map(Action::Draft),
            self.follow_up.as_deref().map(Action::FollowUp),
            self.notify.as_deref().map(Action::Notify),
            self.end.map(Action::End),
        ];
        actions.into_iter().flatten()
    }

    pub fn action(&self) -> Action<'_> {
        self.actions().next().expect("a checked step has exactly one action")
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnFail {
    #[default]
    Pause,
    Continue,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ending {
    Succeeded,
    Failed,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Ask {
    pub choose: Vec<Choice>,
    /// An earlier step, from whose table the operator picks rows.
    pub select: Option<String>,
    /// Whether the marked rows start out selected.
    pub preselect: bool,
    /// The label of a text field.
    pub note: Option<String>,
    /// Whether the operator records the incident's cause here.
    pub cause: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Choice {
    pub id: String,
    pub label: String,
    #[serde(default)]
    pub when: Option<String>,
    /// It acts on the selected rows, so it needs at least one.
    #[serde(default)]
    pub rows: bool,
    /// It confirms the run's later steps in advance, as far as the gate allows.
    #[serde(default)]
    pub advance: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wait {
    pub probe: String,
    pub until: String,
    #[serde(with = "humantime_serde")]
    pub deadline: Duration,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Draft {
    /// An expression for the account names to write to. Without it, the mail is for the site's list.
    #[serde(default)]
    pub to: Option<String>,
    pub subject: String,
    pub body: String,
    /// Flags the incident for the next meeting.
    #[serde(default)]
    pub flag: bool,
}
