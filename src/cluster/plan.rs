//! A change as data. Plans are stored, so a new field needs a default.

use serde::{Deserialize, Serialize};

use super::{Args, Job, Place, Problem, SiteScript, Time, hostlist, is_same_boot};

/// Keeps a command line well under the kernel's limit for one argument.
const MAX_BATCH: usize = 200;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    strum::Display,
    strum::EnumString,
    Serialize,
    Deserialize,
    sqlx::Type,
    schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[sqlx(type_name = "text", rename_all = "lowercase")]
pub enum Effect {
    Read,
    Change,
    Destroy,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Plan {
    /// In the imperative, such as "Resume node02": it labels the button.
    pub title: String,
    pub targets: Vec<Target>,
    /// What was asked for but needs nothing or is gone, one sentence each.
    pub left_out: Vec<String>,
    /// Nothing is planned because what the step was for has come about, and `left_out` says how.
    pub is_needless: bool,
    /// The kind and subject of register entries that planning found to be no longer in force.
    pub undone: Vec<(String, String)>,
    /// The reason for planned work. It stands in for a cause.
    pub reason: Option<String>,
    /// The edit that it makes to a file.
    pub diff: Option<String>,
    /// Nothing is sent: the operator has the diff applied elsewhere, however long that takes.
    pub handed_over: bool,
    /// The head host and whether changes are sent, as configured. The gate fills it in.
    pub destination: (String, bool),
    /// The site's own script, if that is what the commands run.
    pub script: Option<SiteScript>,
    /// That script's read-back. Without one, a person judges.
    pub check: Option<SiteScript>,
    /// Why something that was asked for cannot be done now. The step fails once the rest is done.
    pub refusal: Option<Problem>,
    /// Nodes that need no command to be drained. The drain enters the register all the same.
    pub already_out: Vec<(String, Temporary)>,
    /// Whether it undoes entries of the register. The gate fills it in.
    pub is_undo: bool,
    /// Whether the run can go on although no node is ticked.
    pub may_stay_out: bool,
    /// Whether the new state must last for `steady_for`, although its operation does not always ask for that.
    pub must_hold: bool,
    /// The nodes that needed a tick of their own, and got none.
    pub unticked: Vec<String>,
    /// For the gate: what the scheduler says of each node that goes back, unless this incident took it out.
    #[serde(skip)]
    pub drained_by: std::collections::BTreeMap<String, DrainedBy>,
    /// The warnings that only repeat the incident's own trouble, which no person has caused.
    #[serde(skip)]
    pub routine: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DrainedBy {
    /// Says what the scheduler shows.
    pub sentence: String,
    pub author: Author,
    pub is_a_persons: bool,
    /// The kind and the signature of what a sweep makes of the node.
    pub trouble: Option<(&'static str, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Author {
    AnotherIncident,
    SomeoneElse,
    NotRecorded,
}

impl Plan {
    pub fn needs(&self) -> Vec<Need> {
        self.targets.iter().flat_map(|target| target.needs.iter().cloned()).collect()
    }

    pub fn losses(&self) -> Vec<&Loss> {
        self.targets.iter().flat_map(|target| &target.loss).collect()
    }

    pub fn kills_only_remains(&self) -> bool {
        self.losses().iter().all(|loss| loss.is_remains)
    }

    /// A parallel job may have left processes on several nodes.
    pub fn jobs_with_losses(&self) -> usize {
        std::collections::HashSet::<_>::from_iter(self.losses().iter().map(|loss| &loss.job)).len()
    }

    /// True if this plan does nothing that `confirmed` did not show.
    pub fn is_within(&self, confirmed: &Plan) -> bool {
        let shown: std::collections::HashMap<_, _> = confirmed.targets.iter().map(|t| (&t.key, t)).collect();
        // A warning about the whole plan rides on its first target, which may have vanished since.
        let warned: std::collections::HashSet<_> = confirmed.targets.iter().flat_map(|t| &t.warnings).collect();
        self.destination == confirmed.destination
            && self.targets.iter().flat_map(|target| &target.warnings).all(|warning| warned.contains(warning))
            && (&self.script, &self.check) == (&confirmed.script, &confirmed.check)
            && self.targets.iter().all(|target| shown.get(&target.key).is_some_and(|shown| target.is_within(shown)))
    }

    /// A loss that none of its target's needs is about.
    pub fn loss_without_evidence(&self) -> Option<&Loss> {
        self.targets
            .iter()
            .find_map(|target| target.loss.iter().find(|loss| !target.needs.iter().any(|need| need.is_about(loss))))
    }

    /// Drops the targets for which `why` gives a sentence.
    pub fn leave_out(&mut self, why: impl Fn(&Target) -> Option<String>) {
        let verb = self.title.strip_suffix(&format!(" {}", hostlist::fold(self.nodes()))).map(str::to_owned);
        self.targets.retain(|target| why(target).map(|sentence| self.left_out.push(sentence)).is_none());
        if let Some(verb) = verb.filter(|_| !self.targets.is_empty()) {
            self.title = format!("{verb} {}", hostlist::fold(self.nodes()));
        }
    }

    pub fn leave_unticked(&mut self, nodes: &[String]) {
        let is_meant = |target: &Target| nodes.contains(&target.key);
        self.unticked.extend(self.targets.iter().filter(|target| is_meant(target)).map(|target| target.key.clone()));
        self.leave_out(|target| {
            is_meant(target).then(|| format!("{} stays out of service. {}", target.key, target.other_reasons.join(" ")))
        });
    }

    pub fn needing_ticks(&self) -> Vec<&Target> {
        self.targets.iter().filter(|target| !target.other_reasons.is_empty()).collect()
    }

    pub fn places(&self) -> Vec<&Place> {
        std::collections::BTreeSet::from_iter(self.targets.iter().map(|target| &target.commands.place))
            .into_iter()
            .collect()
    }

    pub fn calls_at(&self, place: &Place) -> Vec<Call<'_>> {
        let here = self.targets.iter().filter(|target| target.commands.place == *place).collect::<Vec<_>>();
        let together = |a: &&Target, b: &&Target| a.commands.term.is_some() && a.commands.command == b.commands.command;
        let batches = here.chunk_by(together).flat_map(|batch| batch.chunks(MAX_BATCH)).map(|batch| {
            let commands = &batch[0].commands;
            Call {
                guard: &commands.guard,
                command: commands.with_terms(batch.iter().filter_map(|target| target.commands.term.as_deref())),
                keys: batch.iter().map(|target| target.key.as_str()).collect(),
            }
        });
        batches.collect()
    }

    pub fn commands_at(&self, place: &Place) -> String {
        self.calls_at(place).into_iter().map(|call| call.command).collect::<Vec<_>>().join("\n")
    }

    pub fn is_sent(&self) -> bool {
        self.destination.1
    }

    /// Its nodes, and whatever else the incident must hold.
    pub fn resources(&self) -> Vec<String> {
        let others =
            std::collections::BTreeSet::from_iter(self.targets.iter().flat_map(|target| target.locks.iter().cloned()));
        self.nodes().into_iter().chain(others).collect()
    }

    pub fn nodes(&self) -> Vec<String> {
        let nodes = self.targets.iter().flat_map(|target| target.nodes.iter().cloned());
        std::collections::BTreeSet::from_iter(nodes).into_iter().collect()
    }
}

/// One node, job or process. Every field must hold still while nothing that matters changes,
/// because a difference in any of them asks the operator again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    /// The node's name or the job's id.
    pub key: String,
    pub label: String,
    pub commands: Commands,
    /// The nodes that the incident must hold.
    #[serde(default)]
    pub nodes: Vec<String>,
    /// What else it must hold.
    #[serde(default)]
    pub locks: Vec<String>,
    #[serde(default)]
    pub loss: Vec<Loss>,
    #[serde(default)]
    pub needs: Vec<Need>,
    #[serde(default)]
    pub service: Service,
    /// Enters the register.
    #[serde(default)]
    pub temporary: Option<Temporary>,
    /// The kind of register entry that this closes for its key.
    #[serde(default)]
    pub lifts: Option<String>,
    #[serde(default)]
    pub warnings: Vec<String>,
    /// Why else the node is out of service. With any, it goes back only with a tick of its own.
    #[serde(default)]
    pub other_reasons: Vec<String>,
    /// What the read-back must remember from before the change.
    #[serde(default)]
    pub before: Option<String>,
}

impl Target {
    pub fn new(key: impl ToString, label: impl Into<String>, commands: Commands) -> Self {
        Self {
            key: key.to_string(),
            label: label.into(),
            commands,
            nodes: Vec::new(),
            locks: Vec::new(),
            loss: Vec::new(),
            needs: Vec::new(),
            service: Service::Unchanged,
            temporary: None,
            lifts: None,
            warnings: Vec::new(),
            other_reasons: Vec::new(),
            before: None,
        }
    }

    /// A warning or a reason that has gone away needs no new confirmation.
    fn is_within(&self, shown: &Self) -> bool {
        let bare = |target: &Self| Self { warnings: Vec::new(), other_reasons: Vec::new(), ..target.clone() };
        let own = Self { commands: self.commands.with_boot_time_of(&shown.commands), ..bare(self) };
        own == bare(shown) && self.other_reasons.iter().all(|reason| shown.other_reasons.contains(reason))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Commands {
    pub place: Place,
    /// Runs just before the command, and succeeds only if the target is still the one confirmed.
    pub guard: String,
    pub command: String,
    /// Makes `command` a batch: the terms of all targets with that command are joined by `||`
    /// into its last argument. Each term must check its target's identity itself.
    #[serde(default)]
    pub term: Option<String>,
    /// The node's boot time, if `guard` has it as a word, in seconds since 1970.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub booted: Option<Time>,
}

impl Commands {
    /// The command as it would be sent for this target alone.
    pub fn alone(&self) -> String {
        self.with_terms(self.term.as_deref())
    }

    /// For comparing the two. The guards still differ if the node has rebooted between them.
    fn with_boot_time_of(&self, other: &Self) -> Self {
        let word = |time: Time| format!(" {} ", time.timestamp());
        let guard = match self.booted.zip(other.booted) {
            Some((own, other)) if is_same_boot(own, other) => self.guard.replacen(&word(own), &word(other), 1),
            _ => self.guard.clone(),
        };
        Self { guard, booted: other.booted, ..self.clone() }
    }

    fn with_terms<'a>(&self, terms: impl IntoIterator<Item = &'a str>) -> String {
        match Vec::from_iter(terms).join(" || ") {
            none if none.is_empty() => self.command.clone(),
            terms => format!("{} {}", self.command, super::shell::quote(&terms)),
        }
    }

    pub fn on_head(guard: String, command: String) -> Self {
        Self { place: Place::Head, guard, command, term: None, booted: None }
    }

    pub fn on_node(node: &str, guard: String, command: String) -> Self {
        Self { place: Place::Node(node.into()), guard, command, term: None, booted: None }
    }
}

/// One command as it is sent, and the keys of the targets that it serves.
pub struct Call<'a> {
    pub guard: &'a str,
    pub command: String,
    pub keys: Vec<&'a str>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Service {
    #[default]
    Unchanged,
    TakesOut,
    PutsBack,
}

/// A job or a process whose work is thrown away.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Loss {
    pub job: String,
    pub name: String,
    pub owner: String,
    pub cores: u32,
    pub started: Option<Time>,
    /// `job` is then a pid.
    #[serde(default)]
    pub is_process: bool,
    /// Only processes that the job has left behind. The scheduler has already ended or requeued it.
    #[serde(default)]
    pub is_remains: bool,
}

impl Loss {
    pub fn of(job: &Job) -> Self {
        Self {
            job: job.id.to_string(),
            name: job.name.clone(),
            owner: job.owner.clone(),
            cores: job.cores,
            started: job.started,
            is_process: false,
            is_remains: false,
        }
    }

    pub fn noun(&self) -> &'static str {
        if self.is_process { "process" } else { "job" }
    }

    pub fn core_hours(&self, at: Time) -> f64 {
        let seconds = self.started.map_or(0, |started| (at - started).num_seconds().max(0));
        f64::from(self.cores) * seconds as f64 / 3600.0
    }
}

/// Evidence that must be stored first. The gate gets it by running `probe` with `item` in its
/// first parameter, and the probe must then list `subject` among those that it covers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Need {
    pub probe: String,
    pub item: String,
    pub subject: String,
    pub label: String,
}

impl Need {
    /// It is read for that very job, or its subject lists the job or the process among others.
    fn is_about(&self, loss: &Loss) -> bool {
        self.item == loss.job || self.subject.split([' ', '"', ':', '/']).any(|word| word == loss.job)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Temporary {
    pub kind: String,
    pub why: String,
    pub earlier: String,
    /// The change or the runbook that undoes it, planned afresh when the time comes.
    pub undo: String,
    pub undo_args: Args,
    /// It is not due for review before this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub planned_until: Option<Time>,
}

/// What a later read says about one target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReadBack {
    pub key: String,
    pub reached: bool,
    pub seen: String,
    /// The change took effect, and did not last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub setback: Option<Setback>,
    /// The target does not exist any more. If it has not reached its state, it never can.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub vanished: bool,
}

impl ReadBack {
    pub fn new(key: String, reached: bool, seen: String) -> Self {
        Self { key, reached, seen, setback: None, vanished: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Setback {
    #[strum(to_string = "Released, and held again for the same cause")]
    HeldForTheSameCause,
    #[strum(to_string = "Released, and held again for another cause")]
    HeldForAnotherCause,
    #[strum(to_string = "Resumed, and taken out of service again")]
    OutAgain,
    #[strum(to_string = "The prolog has failed again")]
    PrologFailedAgain,
    #[strum(to_string = "The test did not pass")]
    TestJobFailed,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_that_is_no_longer_vouched_for_is_not_within_the_confirmed_plan() {
        let script = |effect| Some(SiteScript { text: "true".into(), sha256: "b5be".into(), effect });
        let confirmed = Plan { script: script(Effect::Change), check: script(Effect::Read), ..Plan::default() };
        assert!(confirmed.is_within(&confirmed));
        assert!(!Plan { script: script(Effect::Destroy), ..confirmed.clone() }.is_within(&confirmed));
        assert!(!Plan { check: None, ..confirmed.clone() }.is_within(&confirmed));
    }
}
