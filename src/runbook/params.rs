//! A runbook's typed parameters. They generate its form, and check what was typed into it.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};
use sqlx::PgConnection;

use crate::{
    cluster::JobId,
    error::{Error, Result},
    fleet::Cluster,
    input, inventory,
};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Param {
    #[serde(default)]
    pub name: String,
    #[serde(rename = "type")]
    pub kind: ParamKind,
    #[serde(default)]
    pub label: Option<String>,
    #[serde(default)]
    pub optional: bool,
    #[serde(default)]
    pub choices: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ParamKind {
    Node,
    Nodes,
    Job,
    Jobs,
    Text,
    Number,
    Choice,
    /// Kept as seconds.
    Duration,
    Time,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(rename = "WrittenParam")]
pub enum Written {
    Kind(ParamKind),
    Details(Param),
}

/// A file has a map from name to type or details. A stored run has a list, as jsonb reorders keys.
pub fn in_order<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Param>, D::Error> {
    #[derive(Deserialize)]
    #[serde(
        untagged,
        expecting = "each parameter needs a type in lower case (node, nodes, job, jobs, text, number, choice, duration, time), or {type, label, optional, choices}"
    )]
    enum Params {
        Stored(Vec<Param>),
        Written(indexmap::IndexMap<String, Written>),
    }
    let named = |(name, written)| match written {
        Written::Kind(kind) => Param { name, kind, label: None, optional: false, choices: Vec::new() },
        Written::Details(param) => Param { name, ..param },
    };
    Ok(match Params::deserialize(input)? {
        Params::Stored(params) => params,
        Params::Written(params) => params.into_iter().map(named).collect(),
    })
}

impl Param {
    pub fn label(&self) -> String {
        let mut name = self.name.replace('_', " ");
        name.get_mut(..1).map(str::make_ascii_uppercase);
        self.label.clone().unwrap_or(name)
    }

    /// Whether `read` could have given this text. Nodes and jobs are checked where they are used.
    pub fn fits(&self, text: &str) -> bool {
        match self.kind {
            ParamKind::Number | ParamKind::Duration => text.parse::<u64>().is_ok(),
            ParamKind::Choice => self.choices.iter().any(|choice| choice == text),
            ParamKind::Time => text.parse::<crate::cluster::Time>().is_ok(),
            _ => true,
        }
    }

    pub async fn read(&self, db: &mut PgConnection, cluster: &Cluster, typed: &str) -> Result<Value> {
        let label = self.label().to_lowercase();
        let typed = typed.trim_start_matches('\u{feff}').trim();
        let list = match self.kind {
            _ if typed.is_empty() => Vec::new(),
            ParamKind::Node | ParamKind::Nodes => inventory::resolve(db, &cluster.name, typed).await?,
            ParamKind::Job | ParamKind::Jobs => job_ids(typed)?,
            ParamKind::Text => return Ok(json!(input::line(&label, typed)?)),
            ParamKind::Duration => return Ok(json!(input::duration(&label, typed)?.num_seconds())),
            ParamKind::Time => {
                return Ok(json!(input::time(&label, typed, cluster.settings.timezone, chrono::Utc::now())?));
            }
            ParamKind::Number => {
                let number =
                    typed.parse::<u32>().map_err(|_| Error::invalid(format!("The {label} must be a whole number.")));
                return Ok(json!(number?));
            }
            ParamKind::Choice => {
                let choice = self.choices.iter().find(|choice| choice.eq_ignore_ascii_case(typed));
                let wrong = || Error::invalid(format!("The {label} must be one of: {}.", self.choices.join(", ")));
                return Ok(json!(choice.ok_or_else(wrong)?));
            }
        };
        match (self.kind, &list[..]) {
            (_, []) if self.optional => Ok(Value::Null),
            (_, []) => Err(Error::invalid(format!("Fill in the {label}."))),
            (ParamKind::Node | ParamKind::Job, [one]) => Ok(json!(one)),
            (ParamKind::Node | ParamKind::Job, _) => Err(Error::invalid(format!("Name just one {label}."))),
            _ => Ok(json!(list)),
        }
    }
}

pub fn job_ids(typed: &str) -> Result<Vec<String>> {
    let ids = crate::cluster::array::job_ids(typed).map_err(|why| Error::invalid(format!("{why}.")))?;
    Ok(ids.iter().map(JobId::to_string).collect())
}

impl ParamKind {
    pub fn names_nodes(self) -> bool {
        matches!(self, Self::Node | Self::Nodes)
    }
}

impl super::Runbook {
    /// All that `params` give for its parameters of these kinds.
    pub fn values(&self, params: &crate::cluster::Args, kinds: [ParamKind; 2]) -> Vec<String> {
        let wanted = self.params.iter().filter(|param| kinds.contains(&param.kind));
        wanted.flat_map(|param| params.list(&param.name).unwrap_or_default()).collect()
    }
}
