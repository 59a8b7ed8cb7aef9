//! A script that the configuration approves as `read`.

use async_trait::async_trait;

use super::{Call, OPERATION, Script};
use crate::{
    cluster::{
        Answer, Args, Block, Context, Effect, Notes, Outcome, Probe, Problem, Read, SiteScript, Vouched, hostlist,
        in_parallel,
    },
    runbook::results::Exited,
};

pub struct ReadingScript<'a> {
    script: &'a Script,
    shown: SiteScript,
}

impl<'a> ReadingScript<'a> {
    /// The only way to one, so that no other script runs outside the gate.
    pub fn if_vouched(script: &'a Script, vouched: &Vouched) -> Option<Self> {
        let shown = vouched.script(&script.text);
        (shown.effect == Effect::Read).then_some(Self { script, shown })
    }
}

pub(super) async fn run(cx: Context<'_>, script: &SiteScript, call: &Call) -> Answer {
    cx.read(Read::at(call.place.clone(), script.command(&call.values)).using(&script.definition())).await
}

/// Whether it exited 0. The shell's own statuses, for a missing command or a signal, are no verdict.
pub(super) fn passed(answer: &Answer) -> Result<bool, Problem> {
    answer.whole()?;
    match answer.reply.exit_status {
        Some(status @ 0..126) => Ok(status == 0),
        status => Err(Problem::new(
            format!(
                "The site's script broke off on {} with status {} ({}).",
                answer.host,
                status.unwrap_or_default(),
                answer.reply.last_words()
            ),
            "Look at the raw output. A command that it needs may be missing there.",
        )),
    }
}

#[async_trait]
impl Probe for ReadingScript<'_> {
    fn name(&self) -> &'static str {
        OPERATION
    }

    fn params(&self) -> &'static [&'static str] {
        &[]
    }

    async fn run(&self, cx: Context<'_>, args: &Args) -> Result<Outcome, Problem> {
        let (calls, mut notes) = (self.script.calls(cx.head, args)?, Notes::default());
        let hosts: Vec<_> = calls.iter().map(|call| call.host.clone()).collect();
        let visited = &calls[..notes.sample(&hosts).len()];
        let (mut good, mut failed, mut excerpts) = (Vec::new(), Vec::new(), Vec::new());
        for answer in in_parallel(visited.iter().map(|call| run(cx, &self.shown, call))).await {
            match passed(&answer) {
                Ok(true) => good.push(answer.host.clone()),
                Ok(false) => failed.push(answer.host.clone()),
                Err(problem) => notes.doubt(problem),
            }
            excerpts.push(Block::Excerpt { title: format!("On {}", answer.host), evidence: answer.evidence });
        }
        let told = [("exited 0", &good), ("reported a failure", &failed)].into_iter().filter(|(_, on)| !on.is_empty());
        let told: Vec<_> = told.map(|(what, on)| format!("{what} on {}", hostlist::fold(on))).collect();
        let told = if told.is_empty() { "gave no answer".into() } else { told.join(", and ") };
        let mut outcome = Outcome { summary: format!("The site's script {told}."), ..notes.into_outcome(true) };
        outcome.blocks.extend(excerpts);
        Ok(outcome.giving(Exited { passed: good.len() == calls.len(), failed }))
    }
}
