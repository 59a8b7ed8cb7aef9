//! How an operation is written: with types for what it takes and what it finds. One adapter each makes a
//! `TypedProbe` a `Probe` and a `TypedChange` a `Change`, which is all that the engine and the gate know.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};

use super::{
    Args, Block, Certainty, Change, Context, Diagnosis, Effect, Job, JobSeen, Outcome, Plan, Probe, Problem, ReadBack,
    Scheduler, Schemas, Settings, Time, arguments, hostlist, schema_of, words,
};

/// One cause on many nodes looks the same on each, and a storm must not become a storm of SSH.
const SAMPLE: usize = 20;

/// Only `read` asks the cluster. The other methods are pure functions of its facts.
#[async_trait]
pub trait TypedProbe: Sync {
    /// A struct of the types in `arguments`, without `flatten`. The gate puts a `Need`'s items in its first field.
    type Input: DeserializeOwned + JsonSchema + Send;
    /// The facts: values, without sentences or headings. They are stored, and neither runbooks nor the API see them.
    type Output: Serialize + DeserializeOwned + JsonSchema + Send;
    /// What later steps can use: a struct, or `()`. It can reach mail, so it holds nothing private.
    type Results: Serialize + JsonSchema;

    fn name(&self) -> &'static str;

    /// An error gives up as a whole. A part that cannot be read goes into `notes`.
    async fn read(&self, cx: Context<'_>, input: Self::Input, notes: &mut Notes) -> Result<Self::Output, Problem>;

    /// False if it looked for something, and that is not there. Any doubt in the notes overrules both.
    fn found(&self, _: &Self::Output) -> bool {
        true
    }

    fn results(&self, facts: &Self::Output, view: View<'_>) -> Self::Results;

    /// The adapter puts the notes' doubts before its blocks.
    fn render(&self, facts: &Self::Output, view: View<'_>) -> Shown;
}

/// What a probe notes about its reading, beside the facts.
#[derive(Debug, Default)]
pub struct Notes {
    doubts: Vec<Problem>,
    covers: Vec<String>,
    misses: Vec<(String, Problem)>,
    jobs: Vec<JobSeen>,
    visits: Vec<super::health::Visit>,
    unvisited: Vec<String>,
    is_partial: bool,
}

impl Notes {
    /// One unread part makes the whole uncertain; what was read is still shown.
    pub fn doubt(&mut self, problem: Problem) {
        self.doubts.push(problem);
    }

    /// A doubt that the facts tell themselves.
    pub fn partial(&mut self) {
        self.is_partial = true;
    }

    /// The answer about this subject (see `Need`) is whole.
    pub fn cover(&mut self, subject: String) {
        self.covers.push(subject);
    }

    /// This subject could not be read, which is a doubt too.
    pub fn miss(&mut self, subject: String, problem: Problem) {
        self.doubt(problem.clone());
        self.misses.push((subject, problem));
    }

    /// The incident keeps these jobs, and follows what becomes of them.
    pub fn saw(&mut self, jobs: &[Job]) {
        self.jobs.extend(jobs.iter().map(|job| JobSeen { job: job.clone(), verdict: None }));
    }

    pub fn judged(&mut self, job: &Job, verdict: super::JobVerdict) {
        self.jobs.push(JobSeen { job: job.clone(), verdict: Some(verdict) });
    }

    pub fn visited(&mut self, visit: super::health::Visit) {
        self.visits.push(visit);
    }

    /// The nodes to visit. What is found there is found, but finding nothing says nothing about the rest.
    pub fn sample<'a>(&mut self, nodes: &'a [String]) -> &'a [String] {
        let (visited, rest) = nodes.split_at(nodes.len().min(SAMPLE));
        self.unvisited = rest.to_vec();
        visited
    }

    /// An outcome that has all but its words and results.
    pub fn into_outcome(self, found: bool) -> Outcome {
        let Self { mut doubts, covers, misses, jobs, visits, unvisited, is_partial } = self;
        let certainty = match (is_partial, found) {
            (true, _) => Certainty::Unknown,
            (false, true) => Certainty::Found,
            (false, false) => Certainty::None,
        };
        let mut outcome = Outcome { certainty, covers, misses, jobs, visits, ..Outcome::default() };
        if !unvisited.is_empty() {
            let warning = format!("Read on {SAMPLE} nodes only. Not read: {}.", hostlist::fold(&unvisited));
            outcome.blocks.push(Block::Warning(warning));
            let what = format!("Only the first {SAMPLE} of {} nodes were looked at.", SAMPLE + unvisited.len());
            doubts
                .extend((!found).then(|| Problem::new(what, format!("Run this for the others, {SAMPLE} at a time."))));
        }
        doubts.into_iter().for_each(|problem| outcome.doubt(problem));
        outcome
    }
}

/// All that words may depend on, beside the facts.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub scheduler: &'a dyn Scheduler,
    pub settings: &'a Settings,
    /// The time of the reading.
    pub at: Time,
    /// Whether it has no doubts.
    pub whole: bool,
}

impl View<'_> {
    pub fn since(&self, time: Option<Time>) -> String {
        time.map_or("–".into(), |time| words::span(self.at - time))
    }

    /// Says what was found. `nothing` is said only if every part was read, and `unread` otherwise.
    pub fn summarise(&self, found: Option<String>, nothing: &str, unread: &str) -> Shown {
        Shown::new(found.unwrap_or_else(|| if self.whole { nothing } else { unread }.into()))
    }
}

impl<'a> Context<'a> {
    /// For a whole reading that was made just now.
    pub fn view(&self) -> View<'a> {
        View { scheduler: self.scheduler, settings: self.settings, at: chrono::Utc::now(), whole: true }
    }
}

/// Facts in words.
#[derive(Debug)]
pub struct Shown {
    pub summary: String,
    pub blocks: Vec<Block>,
    pub diagnosis: Option<Diagnosis>,
}

impl Shown {
    pub fn new(summary: impl Into<String>) -> Self {
        Self { summary: summary.into(), blocks: Vec::new(), diagnosis: None }
    }

    pub fn show(self, block: Block) -> Self {
        self.show_all([block])
    }

    pub fn show_all(mut self, blocks: impl IntoIterator<Item = Block>) -> Self {
        self.blocks.extend(blocks);
        self
    }

    pub fn diagnose(self, diagnosis: Option<Diagnosis>) -> Self {
        Self { diagnosis, ..self }
    }
}

#[async_trait]
impl<P: TypedProbe> Probe for P {
    fn name(&self) -> &'static str {
        TypedProbe::name(self)
    }

    fn params(&self) -> &'static [&'static str] {
        arguments::names::<P::Input>()
    }

    fn schemas(&self) -> Option<Schemas> {
        Some(Schemas { input: schema_of::<P::Input>(), results: schema_of::<P::Results>() })
    }

    async fn run(&self, cx: Context<'_>, args: &Args) -> Result<Outcome, Problem> {
        let (input, mut notes) = (args.parse()?, Notes::default());
        let facts = self.read(cx, input, &mut notes).await?;
        let mut outcome = notes.into_outcome(self.found(&facts));
        let view = View { whole: outcome.certainty != Certainty::Unknown, ..cx.view() };
        let Shown { summary, blocks, diagnosis } = self.render(&facts, view);
        outcome.blocks.extend(blocks);
        let stored = serde_json::to_value(&facts).map_err(|why| Problem::unreadable(TypedProbe::name(self), why))?;
        Ok(Outcome { summary, diagnosis, facts: Some(stored), ..outcome }.giving(self.results(&facts, view)))
    }
}

/// What later steps can use of any change. The gate knows it, and not the change itself.
#[derive(Serialize, JsonSchema)]
pub struct Sent {
    /// A command was sent. False if there was nothing to do.
    pub sent: bool,
}

/// As `Change`, which explains the methods.
#[async_trait]
pub trait TypedChange: Sync {
    /// A struct of the types in `arguments`, without `flatten`.
    type Input: DeserializeOwned + JsonSchema + Send;

    fn name(&self) -> &'static str;
    fn effect(&self) -> Effect;
    async fn plan(&self, cx: Context<'_>, input: Self::Input) -> Result<Plan, Problem>;
    async fn read_back(&self, cx: Context<'_>, input: Self::Input, plan: &Plan) -> Result<Vec<ReadBack>, Problem>;

    fn library(&self, scheduler: &dyn Scheduler) -> &'static str {
        scheduler.library()
    }

    fn must_hold(&self) -> bool {
        false
    }

    fn patience(&self, settings: &Settings) -> std::time::Duration {
        settings.read_back_timeout
    }

    fn wipes_its_record(&self) -> bool {
        false
    }

    fn may_be_confirmed_in_advance(&self) -> bool {
        false
    }
}

#[async_trait]
impl<C: TypedChange> Change for C {
    fn name(&self) -> &'static str {
        TypedChange::name(self)
    }

    fn params(&self) -> &'static [&'static str] {
        arguments::names::<C::Input>()
    }

    fn schemas(&self) -> Option<Schemas> {
        Some(Schemas { input: schema_of::<C::Input>(), results: schema_of::<Sent>() })
    }

    fn effect(&self) -> Effect {
        TypedChange::effect(self)
    }

    async fn plan(&self, cx: Context<'_>, args: &Args) -> Result<Plan, Problem> {
        let input = args.parse()?;
        TypedChange::plan(self, cx, input).await
    }

    async fn read_back(&self, cx: Context<'_>, args: &Args, plan: &Plan) -> Result<Vec<ReadBack>, Problem> {
        let input = args.parse()?;
        TypedChange::read_back(self, cx, input, plan).await
    }

    fn library(&self, scheduler: &dyn Scheduler) -> &'static str {
        TypedChange::library(self, scheduler)
    }

    fn must_hold(&self) -> bool {
        TypedChange::must_hold(self)
    }

    fn patience(&self, settings: &Settings) -> std::time::Duration {
        TypedChange::patience(self, settings)
    }

    fn wipes_its_record(&self) -> bool {
        TypedChange::wipes_its_record(self)
    }

    fn may_be_confirmed_in_advance(&self) -> bool {
        TypedChange::may_be_confirmed_in_advance(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finding_nothing_on_some_nodes_is_not_finding_nothing() {
        let certainty = |nodes: &str, found: bool| {
            let mut notes = Notes::default();
            notes.sample(&hostlist::expand(nodes).unwrap());
            notes.into_outcome(found).certainty
        };
        assert_eq!(certainty("n[1-20]", false), Certainty::None);
        assert_eq!(certainty("n[1-21]", false), Certainty::Unknown);
        assert_eq!(certainty("n[1-21]", true), Certainty::Found);
    }
}
