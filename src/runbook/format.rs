//! The file format. Runs store these types as JSON, so a new field needs a default.

use std::{collections::BTreeMap, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Param, Script, params};

/// The keys of which a step has exactly one.
pub(super) const ACTIONS: [&str; 11] =
    ["probe", "ask", "wait", "act", "script", "undo", "run", "draft", "follow_up", "notify", "end"];

/// YAML reads a bare `7` or `true` as no text, but it is an expression all the same.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "only its schema is used")]
enum Expression {
    Text(String),
    Number(f64),
    Truth(bool),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Runbook {
    #[schemars(range(min = 1, max = 1))]
    pub format: u32,
    /// A site's file with the id of a built-in runbook replaces it.
    #[schemars(pattern(super::check::RUNBOOK_ID))]
    pub id: String,
    pub title: String,
    /// Names separated by commas. Absent if it suits every scheduler.
    #[serde(default)]
    pub scheduler: Option<String>,
    /// The kinds of incident on which it starts by itself.
    #[serde(default, rename = "for")]
    pub kinds: Vec<String>,
    /// A regular expression. With it, the runbook starts by itself only for nodes whose drain reason holds a match.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// What else starts it by itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<After>,
    /// What a failed, paused or abandoned run of its incident has left in the register counts as its own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub carries_on: bool,
    /// By parameter, the runbook that is replaced by the one which that parameter names.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub hooks: BTreeMap<String, String>,
    /// Its place on a cluster's Tasks page.
    #[serde(default)]
    pub task: Option<u32>,
    #[serde(default)]
    pub guide: String,
    /// It serves other runbooks, so pages do not offer it.
    #[serde(default)]
    pub part: bool,
    #[serde(default, deserialize_with = "params::in_order")]
    #[schemars(with = "BTreeMap<String, params::Written>", skip_serializing_if = "Vec::is_empty")]
    pub params: Vec<Param>,
    #[schemars(length(min = 1, max = super::check::MAX_STEPS))]
    pub steps: Vec<Step>,
    /// Where it came from, if it is the site's. The loader sets it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub site_file: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct After {
    /// Ids of runbooks. It is given the nodes of the abandoned run.
    pub abandoning: Vec<String>,
    /// Kinds of entry in the register. It is given the entry's node.
    pub undoing: Vec<Undone>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Undone {
    Drain,
    Fence,
}

impl Undone {
    pub(super) fn kind(self) -> &'static str {
        match self {
            Self::Drain => crate::register::DRAIN,
            Self::Fence => crate::register::FENCE,
        }
    }
}

impl Ask {
    /// If all that it asks is whether to confirm once or at each step, the former.
    pub fn consent(&self) -> Option<&Choice> {
        let [once, .., each] = &self.choose[..] else { return None };
        (once.advance
            && once.only.is_empty()
            && each.id == "each"
            && !self.cause
            && self.note.is_none()
            && self.select.is_none())
        .then_some(once)
    }
}

impl Runbook {
    pub fn suits(&self, scheduler: &str) -> bool {
        self.scheduler.as_ref().is_none_or(|names| names.split(',').any(|name| name.trim() == scheduler))
    }

    pub(super) fn reason_pattern(&self) -> Option<Result<regex::Regex, regex::Error>> {
        let build = |pattern| regex::RegexBuilder::new(pattern).case_insensitive(true).size_limit(1 << 20).build();
        self.reason.as_deref().map(build)
    }

    /// The probe of a task that is nothing else. Such a task needs no incident.
    pub fn look_up(&self) -> Option<&str> {
        let [step] = &self.steps[..] else { return None };
        step.probe.as_deref().filter(|_| self.task.is_some() && step.with.is_empty())
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
#[schemars(extend("required" = ["id"], "oneOf" = ACTIONS.map(|key| serde_json::json!({"required": [key]}))))]
pub struct Step {
    #[schemars(pattern(super::check::WORD))]
    pub id: String,
    pub title: String,
    pub guide: String,
    pub when: Option<String>,
    /// An expression for each argument. One that is left out comes from the parameter of that name.
    #[schemars(with = "BTreeMap<String, Expression>")]
    pub with: BTreeMap<String, String>,
    pub on_fail: OnFail,
    /// The earlier step at which “Try again” begins.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_from: Option<String>,
    /// It cannot be skipped.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub required: bool,
    pub offer: Vec<String>,

    pub probe: Option<String>,
    pub ask: Option<Ask>,
    pub wait: Option<Wait>,
    pub act: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub script: Option<Script>,
    pub undo: Option<String>,
    pub run: Option<String>,
    pub each: Option<String>,
    #[schemars(with = "Option<Expression>")]
    pub at_once: Option<String>,
    /// With `each` over nodes, makes it a rolling update: one node first, then the emptiest next, until this many have failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Expression>")]
    pub max_failures: Option<String>,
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
    Script(&'a Script),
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
            self.script.as_ref().map(Action::Script),
            self.undo.as_deref().map(Action::Undo),
            self.run.as_deref().map(Action::Run),
            self.draft.as_ref().map(Action::Draft),
            self.follow_up.as_deref().map(Action::FollowUp),
            self.notify.as_deref().map(Action::Notify),
            self.end.map(Action::End),
        ];
        actions.into_iter().flatten()
    }

    /// Whether a person must say if its change has worked.
    pub fn is_judged(&self, vouched: &crate::cluster::Vouched) -> bool {
        self.script.as_ref().is_some_and(|script| script.read_back(vouched).is_none())
    }

    pub fn action(&self) -> Action<'_> {
        self.actions().next().expect("a checked step has exactly one action")
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnFail {
    #[default]
    Pause,
    Continue,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Ending {
    Succeeded,
    Failed,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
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
    /// The first whose `when` holds is shown. Without one, no choice is preselected.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub recommend: Vec<Rule>,
}

impl Ask {
    /// Otherwise it only pauses, as for work by hand.
    pub fn decides(&self) -> bool {
        self.cause || self.select.is_some() || !self.choose.is_empty()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    #[serde(default)]
    pub when: Option<String>,
    /// The id of the choice to preselect. Leave it out where the facts support none.
    #[serde(default)]
    pub choice: Option<String>,
    /// A template that says which facts it rests on.
    pub grounds: String,
    /// Prefills the category of the cause.
    #[serde(default)]
    pub category: Option<crate::incident::Category>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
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
    /// With `advance`, only the steps that make these changes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub only: Vec<String>,
    /// It leaves the trouble as it is, so it asks until when.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub until: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Wait {
    pub probe: String,
    pub until: String,
    /// Ends the wait as a failure at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fail_if: Option<String>,
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub deadline: Duration,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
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
