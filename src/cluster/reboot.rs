//! What each scheduler supplies for a safe reboot, and a cluster's settings for it.

use std::time::Duration;

use async_trait::async_trait;

use super::{Commands, Context, Job, JobId, Node, Place, Problem};

/// `docs/configuration.md` explains each value.
#[derive(Clone, Debug)]
pub struct RebootSettings {
    pub account: Option<String>,
    pub submit_options: Vec<String>,
    pub dummy_script: Option<String>,
    pub power_cycle: Option<String>,
    pub return_within: Duration,
    pub burn_in: Option<String>,
}

impl Default for RebootSettings {
    fn default() -> Self {
        Self {
            account: None,
            submit_options: Vec::new(),
            dummy_script: None,
            power_cycle: None,
            return_within: Duration::from_mins(30),
            burn_in: None,
        }
    }
}

/// A fence keeps every job but the admin account's off one node, and outlasts a reboot.
pub struct Fence<'a> {
    pub node: &'a str,
    /// The scheduler may add a suffix.
    pub name: String,
    pub account: &'a str,
}

/// A job that the scheduler has set aside, because it could not start.
#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct Deferred {
    pub id: JobId,
    pub owner: String,
    /// The nodes that it asks for by name.
    pub wants: Vec<String>,
}

#[async_trait]
pub trait Rebooting: Sync {
    /// The scheduler's library and `common/reboot/reboot.sh`, plus three functions. `fences NAME` prints
    /// `name|nodes|accounts` for each fence of that name. `job_marks` prints a word for each job on this node.
    /// On the head, `head_marks NODE...` prints one for each job on the nodes, `NODE:answers` and `NODE:open`.
    fn library(&self) -> &'static str;
    /// The process name of its daemon on a node.
    fn daemon(&self) -> &'static str;

    /// Where the node is drained, resumed and fenced.
    fn fence_place(&self, _node: &str) -> Place {
        Place::Head
    }
    fn fence(&self, fence: &Fence<'_>) -> String;
    /// `name` is as `fences` printed it.
    fn lift(&self, name: &str) -> String;

    /// A warning for each way in which a user's job can get past one of these fences, however sound that is.
    async fn ways_past(&self, _: Context<'_>, _: &[Fence<'_>]) -> Result<Vec<String>, Problem> {
        Ok(Vec::new())
    }

    /// Refuses if restarting these nodes would harm others on the same hosts.
    async fn spare_other_nodes(&self, _: Context<'_>, _nodes: &[String]) -> Result<(), Problem> {
        Ok(())
    }

    /// The options for the account's job on this node. A scheduler that finds them by trial refuses if none will do.
    async fn submit_options(&self, cx: Context<'_>, _: &Node, _account: &str) -> Result<Vec<String>, Problem> {
        Ok(cx.settings.reboot.submit_options.clone())
    }
    /// The words of a command that fails if the account could not submit to `node`. It submits nothing.
    /// `None` if `submit_options` has tried that.
    fn submit_check(&self, node: &Node, options: &[String]) -> Option<Vec<String>>;
    /// The words of a command that submits `NAME.sh` there meanwhile, with `NAME.out` for its output,
    /// and prints the job's id first.
    fn submit(&self, node: &Node, fence: &Fence<'_>, name: &str, options: &[String]) -> Vec<String>;
    /// Where that output ends up.
    fn output_place(&self, node: &str) -> Place;
    /// Starts a job that waits, or else puts it first in line.
    fn start(&self, job: &Job, node: &str) -> String;

    /// Refuses where a queue's access list shuts the account out, if `submit_check` cannot tell.
    async fn check_access(&self, _: Context<'_>, _account: &str) -> Result<(), Problem> {
        Ok(())
    }

    /// Of a job that waits.
    async fn has_failed_to_start(&self, _: Context<'_>, _job: &Job) -> Result<bool, Problem> {
        Ok(false)
    }

    /// Puts the node back, if the scheduler took it out because a job failed to start.
    fn reopen(&self, _node: &Node) -> Option<Commands> {
        None
    }

    async fn deferred(&self, _: Context<'_>) -> Result<Vec<Deferred>, Problem> {
        Ok(Vec::new())
    }

    fn release(&self, _job: &JobId) -> Option<Commands> {
        None
    }
}
