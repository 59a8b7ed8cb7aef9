//! A run as the API shows it.

use schemars::JsonSchema;
use serde::Serialize;
use sqlx::PgConnection;

use crate::{
    cluster::{Args, Certainty, Effect, IncidentId, Loss, Place, Problem, RunId, SiteScript, StepId, Time},
    engine::{self, Lapsed, Recommendation, Run, RunStatus, StepRecord, StepStatus, Watch, WayBack},
    fleet::Cluster,
    gate::{ChangeRecord, HostScript, Preview, State},
    incident::Incident,
};

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Run")]
pub struct RunView {
    id: RunId,
    runbook: String,
    params: Args,
    status: RunStatus,
    /// The step of another run that started this one.
    parent_step: Option<StepId>,
    assignee: Option<String>,
    /// Those that have begun.
    steps: Vec<Step>,
}

/// One that is `waiting` has either a `question` or a `change`.
#[derive(Serialize, JsonSchema)]
struct Step {
    /// Names this try of the step, and goes into paths.
    id: StepId,
    /// Its id in the runbook.
    step: String,
    title: String,
    status: StepStatus,
    certainty: Option<Certainty>,
    summary: String,
    /// What a reboot will send, or the answers to a question to many nodes unless they hold text from inside jobs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(default)]
    tables: Vec<super::look_up::Table>,
    question: Option<Question>,
    change: Option<Change>,
    /// Whether `back` leads from here to a question.
    can_go_back: bool,
}

#[derive(Serialize, JsonSchema)]
struct Question {
    choices: Vec<Choice>,
    /// What can be `selected`.
    rows: Vec<String>,
    /// Whether the answer records the cause.
    cause: bool,
    /// The nodes or jobs that it is about. An answer may name some of them.
    subjects: Vec<String>,
    /// Absent where no rule of the runbook holds, or the facts are known to be out of date.
    recommendation: Option<Recommendation>,
    /// When its facts were read. With it, `look-again` reads them again.
    read_at: Option<Time>,
    /// They are being read again. It can be answered meanwhile.
    reading: bool,
    /// A sweep has seen a node's or a job's state change since.
    outdated: bool,
    /// Why they could not be read again.
    problem: Option<Problem>,
    /// The sweep finds the trouble on none of its subjects any more.
    recovered: bool,
}

#[derive(Serialize, JsonSchema)]
struct Choice {
    id: String,
    label: String,
    /// Whether it needs a selection.
    rows: bool,
    /// Whether it confirms, in advance, every later step that loses no job, reboots included.
    advance: bool,
    /// The texts of the site's scripts that this covers too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(default)]
    scripts: Vec<String>,
    /// Whether it leaves the trouble as it is, and takes a date in `until`.
    until: bool,
}

#[derive(Serialize, JsonSchema)]
struct Change {
    title: String,
    effect: Effect,
    state: State,
    notice: Option<String>,
    /// A confirmation or an approval names it.
    plan_hash: String,
    confirmed_by: Option<String>,
    approved_by: Option<String>,
    waiver: Option<String>,
    /// The reason for planned work, which stands in for a cause.
    reason: Option<String>,
    targets: Vec<Target>,
    /// The site's own script, if that is what the commands run.
    script: Option<SiteScript>,
    /// That script's read-back. Without one, a person judges.
    check: Option<SiteScript>,
    diff: Option<String>,
    left_out: Vec<String>,
    /// The keys of the targets that a sweep has since found in no need of it. `notice` says why.
    needless: Vec<String>,
    /// With any, a confirmation needs a `waiver`.
    missing_evidence: Vec<MissingEvidence>,
    /// What is sent to each host. Several targets may share one command.
    hosts: Vec<HostScript>,
    /// With any, a confirmation needs a `takeover`.
    held_by: Vec<Holder>,
    /// Whether a confirmation needs a `cause`.
    lacks_cause: bool,
    /// Who has refused a destructive plan of this incident, and why.
    refusals: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct Holder {
    /// A node, a queue or slurm.conf.
    what: String,
    incident: IncidentId,
}

#[derive(Serialize, JsonSchema)]
struct Target {
    key: String,
    on: Place,
    /// Runs just before the command, which is skipped if it fails.
    guard: String,
    /// As it would be sent for this target alone.
    command: String,
    loss: Vec<Loss>,
    warnings: Vec<String>,
    /// Why else the node is out of service. With any, it stays out unless a confirmation has its key in `put_back`.
    other_reasons: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct MissingEvidence {
    label: String,
    about: String,
}

impl RunView {
    pub async fn of(
        db: &mut PgConnection,
        cluster: Option<&Cluster>,
        incident: &Incident,
        run: Run,
    ) -> sqlx::Result<Self> {
        let (mut steps, records, watch) = (Vec::new(), run.steps(db).await?, Watch::of(db, run.id).await?);
        for record in &records {
            let mut preview = None;
            if let Some(change) = ChangeRecord::of_step(db, record.id).await? {
                let step = &run.runbook().steps[record.position as usize];
                preview = Some(Preview::of(db, cluster, incident, step, change).await?);
            }
            let can_go_back = WayBack::find(db, &run, record).await?.is_some();
            let lapsed = preview.as_ref().and_then(|preview| watch.lapsed(&preview.change));
            let change = preview.map(|preview| change(preview, lapsed));
            steps.push(step(&run, record, question(&run, record, &records, &watch), change, can_go_back));
        }
        Ok(Self {
            id: run.id,
            runbook: run.runbook().id.clone(),
            params: run.params.0,
            status: run.status,
            parent_step: run.parent_step_id,
            assignee: run.assignee,
            steps,
        })
    }
}

fn question(run: &Run, record: &StepRecord, records: &[StepRecord], watch: &Watch) -> Option<Question> {
    let ask = run.current_step()?.ask.as_ref().filter(|_| record.status == StepStatus::Waiting)?;
    let question = engine::Question::shown(run, record, records, watch);
    let choices = question.choices(ask).into_iter().map(|own| Choice {
        id: own.id.clone(),
        label: own.label.clone(),
        rows: own.rows,
        advance: own.advance && own.only.is_empty(),
        scripts: run.book.hook_scripts().filter(|_| own.advance).map(|script| script.text.clone()).collect(),
        until: own.until,
    });
    Some(Question {
        choices: choices.collect(),
        rows: question.row_keys().cloned().collect(),
        cause: ask.cause,
        subjects: question.subjects,
        recommendation: question.recommendation,
        read_at: question.read_at,
        reading: run.is_due(record),
        outdated: watch.is_outdated() && question.read_at.is_some(),
        problem: question.problem,
        recovered: question.recovered,
    })
}

fn step(run: &Run, record: &StepRecord, question: Option<Question>, change: Option<Change>, can_go_back: bool) -> Step {
    let (step, outcome) = (&run.runbook().steps[record.position as usize], record.outcome());
    Step {
        id: record.id,
        step: step.id.clone(),
        title: step.title.clone(),
        status: record.status,
        certainty: record.result.is_some().then_some(outcome.certainty),
        summary: outcome.summary,
        tables: match step.probe.as_deref() {
            Some("node.fan_out" | "reboot.ready") => super::look_up::tables(outcome.blocks, crate::auth::Role::Viewer),
            _ => Vec::new(),
        },
        question,
        change,
        can_go_back,
    }
}

fn change(Preview { change, hosts, holders, lacks_cause, refusals, .. }: Preview, lapsed: Option<&Lapsed>) -> Change {
    let plan = change.plan.0;
    let targets = plan.targets.into_iter().map(|target| Target {
        key: target.key,
        command: target.commands.alone(),
        on: target.commands.place,
        guard: target.commands.guard,
        loss: target.loss,
        warnings: target.warnings,
        other_reasons: target.other_reasons,
    });
    let missing = change.unmet.0.into_iter().map(|need| MissingEvidence { label: need.label, about: need.item });
    Change {
        title: plan.title,
        effect: change.effect,
        state: change.state,
        notice: lapsed
            .map(Lapsed::sentences)
            .into_iter()
            .chain(change.notice)
            .reduce(|all, more| format!("{all} {more}")),
        needless: lapsed.map(Lapsed::keys).unwrap_or_default(),
        plan_hash: change.plan_hash,
        confirmed_by: change.confirmed_by,
        approved_by: change.approved_by,
        waiver: change.waiver_reason,
        reason: plan.reason,
        targets: targets.collect(),
        script: plan.script,
        check: plan.check,
        diff: plan.diff,
        left_out: plan.left_out,
        missing_evidence: missing.collect(),
        hosts,
        held_by: holders.into_iter().map(|holder| Holder { what: holder.node, incident: holder.incident_id }).collect(),
        lacks_cause,
        refusals,
    }
}
