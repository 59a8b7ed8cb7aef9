use std::{fs::File, path::PathBuf, process::ExitCode};

use anstream::println;
use anyhow::{Context, ensure};
use sqlx::PgPool;

use super::Places;
use crate::{
    cluster::{IncidentId, words},
    error::Error,
    incident::chain::{Chain, Digests},
    report::bundle,
};

#[derive(clap::Args)]
pub struct Verify {
    /// An evidence bundle (.tar.gz). Without one, the database is checked
    bundle: Option<PathBuf>,
    /// Check only this incident of the database
    #[arg(long, value_name = "ID", conflicts_with = "bundle")]
    incident: Option<IncidentId>,
    /// A hash that the chain must contain, as quoted in a report
    #[arg(long, value_name = "HASH", value_parser = hash)]
    head: Option<String>,
}

#[derive(Default)]
struct Tally {
    checked: usize,
    failed: usize,
    met_head: bool,
}

impl Verify {
    pub(super) async fn run(self, places: &Places) -> anyhow::Result<ExitCode> {
        let mut tally = Tally::default();
        if let Some(path) = &self.bundle {
            let file = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
            let (chain, digests) = bundle::read(file).with_context(|| format!("{} is refused", path.display()))?;
            self.judge(&chain, &digests, &mut tally);
        } else {
            let database = places.database().await?;
            let walked = self.walk(&database.pool, &mut tally).await;
            database.close().await;
            walked?;
        }
        println!("{} checked, {} failed.", words::count(tally.checked, "incident"), tally.failed);
        let lacks_head = self.head.is_some() && !tally.met_head;
        if lacks_head {
            println!(
                "FAILED: no intact chain contains the given head. The record was rewritten or cut off, \
                 or the hash is from another incident or a later report."
            );
        }
        Ok(if tally.failed > 0 || lacks_head { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }

    async fn walk(&self, pool: &PgPool, tally: &mut Tally) -> anyhow::Result<()> {
        let ids = match self.incident {
            Some(id) => vec![id],
            None => sqlx::query_scalar!("SELECT id FROM incidents ORDER BY id").fetch_all(pool).await?,
        };
        ensure!(!ids.is_empty(), "this database has no incidents; check DATABASE_URL or --data-dir");
        for id in ids {
            match Chain::stored(pool, id).await {
                Ok((chain, digests)) => self.judge(&chain, &digests, tally),
                Err(Error::Database(error @ sqlx::Error::ColumnDecode { .. })) => {
                    tally.fail(id, &format!("it holds a value that this release does not write: {error}"));
                }
                Err(error) => return Err(error).with_context(|| format!("cannot read incident {id}")),
            }
        }
        Ok(())
    }

    fn judge(&self, chain: &Chain, digests: &Digests, tally: &mut Tally) {
        let (id, length) = (chain.incident, chain.chain_length);
        if let Err(flaw) = chain.check(digests) {
            return tally.fail(id, &flaw);
        }
        tally.checked += 1;
        if self.bundle.is_some() || self.incident.is_some() {
            println!("Incident {id}: intact up to entry {length}, the last. Its head is {}", chain.chain_head);
        }
        for purge in chain.purges() {
            let (by, what) = (words::shorten(&purge.actor, 64), words::shorten(&purge.summary, 200));
            println!("Incident {id}: entry {} records a purge by {by}. {what}", purge.position);
        }
        if let Some(entry) = chain.entries.iter().find(|entry| Some(&entry.hash) == self.head.as_ref()) {
            tally.met_head = true;
            println!("Incident {id}: the given head proves entries 1 to {} of {length}.", entry.position);
        }
    }
}

impl Tally {
    fn fail(&mut self, incident: IncidentId, flaw: &str) {
        self.checked += 1;
        self.failed += 1;
        println!("Incident {incident}: FAILED: {}.", words::shorten(flaw, 400));
    }
}

/// Mail programs wrap and quote what is copied from them.
fn hash(typed: &str) -> Result<String, &'static str> {
    let hash = typed.replace(|c: char| c.is_whitespace() || c == '>', "").to_lowercase();
    let whole = hash.len() == 64 && hash.chars().all(|c| c.is_ascii_hexdigit());
    whole.then_some(hash).ok_or("a head has 64 characters, 0 to 9 and a to f")
}
