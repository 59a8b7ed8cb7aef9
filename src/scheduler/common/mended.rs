//! Whether an incident's nodes and jobs are well again.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::nodes::states;
use crate::cluster::{
    Context, Finding, Job, JobFilter, JobState, Node, Notes, Problem, Shown, TypedProbe, View, arguments::Texts, words,
};

pub struct Mended;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    nodes: Option<Texts>,
    /// With neither, it asks about the cluster as a whole.
    jobs: Option<Texts>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Facts {
    nodes: Vec<Node>,
    asked_about_jobs: bool,
    wrong: Vec<Wrong>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Wrong {
    Finding { node: Option<String>, job: Option<String>, symptom: String },
    Unlisted(String),
    OutOfService { node: String, flags: String },
    Stuck(Box<Job>),
}

#[derive(Serialize, JsonSchema)]
pub struct Results {
    /// A sweep would find nothing about them, the nodes are in service, and no job is held or stuck.
    ok: bool,
}

#[async_trait]
impl TypedProbe for Mended {
    type Input = Input;
    type Output = Facts;
    type Results = Results;

    fn name(&self) -> &'static str {
        "scheduler.mended"
    }

    async fn read(&self, cx: Context<'_>, input: Input, _: &mut Notes) -> Result<Facts, Problem> {
        let survey = cx.scheduler.survey(cx).await?;
        let [names, ids] = [input.nodes, input.jobs].map(|given| given.map(|texts| texts.0).unwrap_or_default());
        let whole_cluster = names.is_empty() && ids.is_empty();
        if survey.partial && names.iter().any(|name| name == cx.head) {
            return Err(Problem::new(
                "Part of the cluster could not be read.",
                "Repair that first; the overview names it.",
            ));
        }
        if survey.partial {
            // Each fails if the part that was not read is one that matters here.
            let typed = Vec::from_iter(ids.iter().filter_map(|id| id.parse().ok()));
            let filters = [(JobFilter::OnNodes(&names), names.len()), (JobFilter::Ids(&typed), typed.len())];
            for (filter, _) in filters.into_iter().filter(|(_, count)| *count > 0) {
                cx.scheduler.jobs(cx, filter).await?;
            }
        }
        let concerns = |finding: &Finding| match (&finding.job, &finding.node) {
            (Some(job), _) => ids.contains(job),
            (None, Some(node)) => names.contains(node),
            (None, None) => whole_cluster,
        };
        let findings = survey.findings.into_iter().filter(concerns);
        let mut wrong =
            Vec::from_iter(findings.map(|Finding { node, job, symptom, .. }| Wrong::Finding { node, job, symptom }));
        let nodes: Vec<_> = survey.nodes.into_iter().filter(|node| names.contains(&node.name)).collect();
        for name in names.iter().filter(|name| *name != cx.head) {
            match nodes.iter().find(|node| node.name == *name) {
                None => wrong.push(Wrong::Unlisted(name.clone())),
                Some(node) if !node.state.in_service() => {
                    wrong.push(Wrong::OutOfService { node: name.clone(), flags: node.flags.clone() })
                }
                Some(_) => {}
            }
        }
        let stuck = survey.jobs.into_iter().filter(|job| matches!(job.state, JobState::Held | JobState::Ending));
        wrong.extend(stuck.filter(|job| ids.contains(&job.id.to_string())).map(|job| Wrong::Stuck(job.into())));
        Ok(Facts { nodes, asked_about_jobs: !ids.is_empty(), wrong })
    }

    fn found(&self, facts: &Facts) -> bool {
        !facts.wrong.is_empty()
    }

    fn results(&self, facts: &Facts, _: View<'_>) -> Results {
        Results { ok: facts.wrong.is_empty() }
    }

    fn render(&self, facts: &Facts, view: View<'_>) -> Shown {
        if !facts.wrong.is_empty() {
            let wrong = Vec::from_iter(facts.wrong.iter().map(describe));
            return Shown::new(format!("{}.", words::shorten(&wrong.join("; "), 500)));
        }
        let mut seen = vec![format!("{} answers", view.scheduler.title())];
        seen.extend((!facts.nodes.is_empty()).then(|| states(&facts.nodes)));
        seen.extend(facts.asked_about_jobs.then(|| "no job is held or stuck".into()));
        Shown::new(format!("{}.", seen.join("; ")))
    }
}

fn describe(wrong: &Wrong) -> String {
    match wrong {
        Wrong::Finding { node, job, symptom } => {
            format!("{} {symptom}", Finding::subjects(node.as_slice(), job.as_slice())).trim().into()
        }
        Wrong::Unlisted(node) => format!("{node} is not listed"),
        Wrong::OutOfService { node, flags } => format!("{node} is {flags}"),
        Wrong::Stuck(job) => format!("job {} is {}", job.id, job.flags),
    }
}
