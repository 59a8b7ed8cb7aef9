//! A step that runs the site's own script. The file gives the text; only the configuration says what it may do.

mod change;
mod read;

pub use change::ChangingScript;
pub use read::ReadingScript;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    ParamKind, Runbook, Step,
    expression::{self, Scope},
};
use crate::cluster::{
    Args, Effect, Place, Problem, SiteScript, Vouched,
    arguments::{Jobs, Nodes},
};

/// Not in the catalogue, so no `act` or `probe` can name it.
const OPERATION: &str = "site.script";
pub(super) const MAX_BYTES: usize = 32 << 10;
/// What the step is about. The script gets them without asking.
pub(super) const SUBJECTS: [&str; 4] = ["node", "nodes", "job", "jobs"];

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Script {
    /// On the head once, or on each of the step's nodes.
    #[serde(rename = "where")]
    pub hosts: Hosts,
    /// Parameters, or names in `with`. The script finds `folder` in `$NT_FOLDER`.
    #[serde(default)]
    pub takes: Vec<String>,
    /// For `sh`, or for `bash` if its first line says so.
    pub text: String,
    /// The read-back: a second script, which exits 0 once the change shows. It must be approved as `read`.
    #[serde(default)]
    pub check: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Hosts {
    Head,
    Nodes,
}

/// One host's turn at a script.
struct Call {
    place: Place,
    host: String,
    /// The nodes that it concerns.
    nodes: Vec<String>,
    values: Vec<String>,
}

impl Script {
    pub fn effect(&self, vouched: &Vouched) -> Effect {
        vouched.script(&self.text).effect
    }

    /// A check runs again and again without a confirmation, so one that may change things is not run at all.
    pub fn read_back(&self, vouched: &Vouched) -> Option<SiteScript> {
        self.check.as_ref().map(|text| vouched.script(text)).filter(|check| check.effect == Effect::Read)
    }

    /// However the file's last lines were saved, the hash is the same.
    pub(super) fn tidy(&mut self) {
        for text in [&mut self.text].into_iter().chain(&mut self.check) {
            *text = format!("{}\n", text.trim_end_matches('\n'));
        }
    }

    /// Nodes and jobs that `with` does not name are the run's, whatever its parameters are called.
    pub fn arguments(&self, book: &Runbook, step: &Step, params: &Args, scope: &Scope) -> Result<Args, Problem> {
        let mut args = expression::arguments(step, self.takes.iter().map(String::as_str), scope)?;
        for name in &self.takes {
            let (param, text) = (book.params.iter().find(|param| param.name == *name), as_text(name, &args.0[name])?);
            // `rm -r "$NT_FOLDER"/*` must not meet an empty folder name.
            if text.trim().is_empty() && !param.is_some_and(|param| param.optional) {
                return Err(not_given(&format!("no {name}")));
            }
            // A `run` step can hand its child any value, and no form has checked that.
            if param.is_some_and(|param| !text.is_empty() && !param.fits(&text)) {
                return Err(not_given(&format!("a {name} that is not of the parameter's type")));
            }
        }
        for (name, kinds) in
            [("nodes", [ParamKind::Node, ParamKind::Nodes]), ("jobs", [ParamKind::Job, ParamKind::Jobs])]
        {
            args = match step.with.get(name) {
                Some(written) => {
                    let given = Args::default().with(name, expression::value(written, scope)?);
                    args.with(name, given.list(name)?)
                }
                None => args.with(name, book.values(params, kinds)),
            };
            // Many tools take an empty list for all.
            if args.list(name).is_err()
                && book.params.iter().any(|param| kinds.contains(&param.kind) && !param.optional)
            {
                return Err(not_given(&format!("no {name}")));
            }
        }
        Ok(args)
    }

    fn calls(&self, head: &str, args: &Args) -> Result<Vec<Call>, Problem> {
        let nodes = if self.hosts == Hosts::Nodes || args.list("nodes").is_ok() {
            args.get::<Nodes>("nodes")?.0
        } else {
            Vec::new()
        };
        let mut values = Vec::new();
        for name in &self.takes {
            let value = as_text(name, args.0.get(name).unwrap_or(&Value::Null))?;
            values.push(format!("NT_{}={value}", name.to_uppercase()));
        }
        if args.list("jobs").is_ok() {
            values.push(format!("NT_JOBS={}", as_text("jobs", &serde_json::json!(args.get::<Jobs>("jobs")?.0))?));
        }
        let with = |subject: String| [subject].into_iter().chain(values.clone()).collect();
        Ok(match self.hosts {
            Hosts::Head => {
                let values = with(format!("NT_NODES={}", as_text("nodes", &serde_json::json!(nodes))?));
                vec![Call { place: Place::Head, host: head.into(), nodes, values }]
            }
            Hosts::Nodes => Vec::from_iter(nodes.into_iter().map(|node| Call {
                place: Place::Node(node.clone()),
                values: with(format!("NT_NODE={node}")),
                nodes: vec![node.clone()],
                host: node,
            })),
        })
    }
}

fn not_given(what: &str) -> Problem {
    Problem::new(
        format!("The script was given {what}, so it was not run."),
        "Abandon the run, and start it again with a value.",
    )
}

fn as_text(name: &str, value: &Value) -> Result<String, Problem> {
    let unfit = |why| Problem::new(format!("The script's {name} {why}."), "Correct the step's `with` in the runbook.");
    let text = match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
        Value::Array(items) => items.iter().map(|item| as_text(name, item)).collect::<Result<Vec<_>, _>>()?.join(" "),
        Value::Object(_) => return Err(unfit("is not a text, a number or a list")),
    };
    if text.len() > MAX_BYTES { Err(unfit("is over 32 KiB")) } else { Ok(text) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn arguments(step: &str, params: Value) -> Result<(Script, Args), Problem> {
        let text = format!(
            "{{format: 1, id: a, title: A, params: {{host: node, path: text, extra: {{type: text, optional: true}}}}, steps: [{step}]}}"
        );
        let book: Runbook = serde_saphyr::from_str(&text).unwrap();
        let (step, scope) = (&book.steps[0], Scope::from_iter([("params".into(), params.clone())]));
        let script = step.script.clone().unwrap();
        script.arguments(&book, step, &serde_json::from_value(params).unwrap(), &scope).map(|args| (script, args))
    }

    #[test]
    fn a_real_shell_gets_a_value_as_data() {
        let path = "a'; echo injected; $(echo injected) `echo injected` \"\n*";
        let step = r#"{script: {where: nodes, takes: [path, extra], text: 'printf "%s|" "$NT_NODE" "$NT_PATH" "$NT_EXTRA"; command -v sh >/dev/null'}}"#;
        let (script, args) = arguments(step, json!({"host": "n1", "path": path})).unwrap();
        let (shown, calls) = (Vouched::default().script(&script.text), script.calls("head", &args).unwrap());
        let whole = format!("{}\n{}", shown.definition(), shown.command(&calls[0].values));
        let output = std::process::Command::new("sh").args(["-c", &whole]).output().unwrap();
        assert!(output.status.success());
        assert_eq!(String::from_utf8(output.stdout).unwrap(), format!("n1|{path}||"));
    }

    #[test]
    fn an_empty_value_or_selection_stops_the_step() {
        let takes = "{script: {where: head, takes: [path], text: x}}";
        assert!(arguments(takes, json!({"path": " "})).unwrap_err().what.contains("no path"));
        let selects = "{script: {where: nodes, text: x}, with: {nodes: '[]'}}";
        assert!(arguments(selects, json!({"host": "n1"})).unwrap_err().what.contains("no nodes"));
    }

    #[test]
    fn a_script_gets_no_value_that_its_form_would_refuse() {
        let book = "{format: 1, id: own, title: T, params: {nodes: nodes, days: number},
                     steps: [{id: s, script: {where: head, takes: [days], text: x}}]}";
        let book: Runbook = serde_saphyr::from_str(book).unwrap();
        let (step, script) = (&book.steps[0], book.steps[0].script.as_ref().unwrap());
        let is_run = |nodes: &[&str], days: &str| {
            let params = Args::default().with("nodes", nodes).with("days", days);
            let scope = Scope::from_iter([("params".into(), serde_json::json!(params))]);
            script.arguments(&book, step, &params, &scope).is_ok()
        };
        assert_eq!([is_run(&["n1"], "7"), is_run(&[], "7"), is_run(&["n1"], "a[$(id)]")], [true, false, false]);
    }
}
