//! The words that all other modules share. Nothing here opens a connection.

mod accounting;
pub mod arguments;
pub mod array;
pub mod byline;
#[cfg(test)]
pub mod damage;
mod dialect;
pub mod failures;
mod finding;
pub mod health;
mod host;
pub mod hostlist;
mod id;
mod job;
mod node;
mod operation;
mod outcome;
pub mod pasted;
mod plan;
pub mod policy;
mod process;
mod reading;
mod reboot;
mod reservation;
mod scheduler;
mod script;
mod settings;
pub mod shell;
mod tasks;
mod typed;
pub mod words;

pub use accounting::{Accounting, Attempts, Ending, History, JobAttempt, Log, NewlyEnded, Traces};
pub use dialect::{Dialect, IsPublic};
pub use finding::{Finding, Severity, Source, adjective, kind};
pub use host::Host;
pub use id::{
    AccountEventId, ChangeId, DeliveryId, DraftId, EntryId, EpisodeId, FollowUpId, IncidentId, NoticeId, ReadingId,
    RegisterId, RunId, StepId, TokenId,
};
pub use job::{
    Job, JobEnd, JobFiles, JobHold, JobId, JobRecord, JobSeen, JobState, JobTie, JobVerdict, Reach, UserPath,
};
pub use node::{Closure, Node, NodeState, Reason, is_same_boot};
pub use operation::{Args, Change, Context, Operation, Probe, Schemas, in_parallel, schema_of};
pub use outcome::{Block, Certainty, Diagnosis, Outcome, Problem, Row, Table};
pub use plan::{Author, Commands, DrainedBy, Effect, Loss, Need, Plan, ReadBack, Service, Setback, Target, Temporary};
pub use process::{Claim, Process, ProcessKey, Snapshot};
pub use reading::{Answer, Mishap, Place, Read, Reader, Reply};
pub use reboot::{Deferred, Fence, RebootSettings, Rebooting};
pub use reservation::Reservation;
pub use scheduler::{Background, JobAction, JobFilter, Scheduler, Survey};
pub use script::{SiteScript, Vouched};
pub use settings::{Checks, ConfDelivery, Settings};
pub use tasks::Tasks;
pub use typed::{Notes, Sent, Shown, TypedChange, TypedProbe, View};

pub type Time = chrono::DateTime<chrono::Utc>;
