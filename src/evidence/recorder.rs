use std::{
    collections::{BTreeSet, HashSet},
    sync::Mutex,
};

use async_trait::async_trait;
use sqlx::PgPool;

use crate::{
    auth::SERVICE,
    cluster::{
        Answer, Context, EntryId, Host, IncidentId, Mishap, Place, Problem, Read, Reader, Reply, Time, health::Past,
        hostlist, words,
    },
    fleet::Cluster,
    health,
    incident::timeline::{Bytes, Kind, NewEntry},
    inventory,
};

/// The reader that operations are given. It holds every answer until its owner commits them.
pub struct Recorder<'a> {
    pool: &'a PgPool,
    cluster: &'a Cluster,
    incident: Option<IncidentId>,
    entries: Mutex<Vec<NewEntry>>,
    interruption: Mutex<Option<sqlx::Error>>,
    batches: Mutex<Batches>,
    not_contacted: Mutex<Vec<String>>,
}

#[derive(Default)]
struct Batches {
    /// The probe's latest word, if no batch has carried it yet.
    progress: Option<(usize, usize)>,
    answers: Vec<crate::cluster::Block>,
    /// The id and time of each entry that has left in one.
    taken: Vec<(EntryId, Time)>,
}

impl<'a> Recorder<'a> {
    /// Without an incident, a large answer is held only if it failed.
    pub fn new(pool: &'a PgPool, cluster: &'a Cluster, incident: Option<IncidentId>) -> Self {
        Self {
            pool,
            cluster,
            incident,
            entries: Mutex::default(),
            interruption: Mutex::default(),
            batches: Mutex::default(),
            not_contacted: Mutex::default(),
        }
    }

    pub fn context(&self) -> Context<'_> {
        Context {
            reader: self,
            scheduler: self.cluster.scheduler,
            settings: &self.cluster.settings,
            head: self.cluster.head.as_str(),
            incident: self.incident,
        }
    }

    /// The entries so far, and how many nodes were asked of how many. `None` unless the probe has
    /// told of new progress: other probes' entries stay until they are stored with the result.
    pub fn take_batch(&self) -> Option<(Vec<NewEntry>, crate::cluster::Outcome)> {
        let mut batches = self.batches.lock().expect("no holder panics");
        let (done, total) = batches.progress.take()?;
        let entries = std::mem::take(&mut *self.entries.lock().expect("no holder panics"));
        batches.taken.extend(entries.iter().filter_map(|entry| entry.reserved));
        Some((
            entries,
            crate::cluster::Outcome {
                blocks: batches.answers.clone(),
                ..crate::cluster::Outcome::under_way(done, total)
            },
        ))
    }

    pub(super) fn cluster(&self) -> &str {
        &self.cluster.name
    }

    pub(super) fn taken(&self) -> Vec<(EntryId, Time)> {
        self.batches.lock().expect("no holder panics").taken.clone()
    }

    /// Set if a node was left alone because the SSH account is an ordinary one.
    pub(super) fn want_of_root(&self) -> Option<Problem> {
        let nodes = self.not_contacted.lock().expect("no holder panics");
        let names = words::shorten(&hostlist::fold(BTreeSet::from_iter(nodes.iter())), 200);
        (!nodes.is_empty()).then(|| Problem::needs_root(format!("This needs root, so nothing was read on {names}.")))
    }

    /// Fails if the database was away for any read: the operation then saw a failure that says
    /// nothing about the cluster, and its result must be dropped.
    pub fn finish(self) -> sqlx::Result<Vec<NewEntry>> {
        match self.interruption.into_inner().expect("no holder panics") {
            Some(error) => Err(error),
            None => Ok(self.entries.into_inner().expect("no holder panics")),
        }
    }

    fn unless_interrupted<T>(&self, result: sqlx::Result<T>) -> Option<T> {
        result.map_err(|error| *self.interruption.lock().expect("no holder panics") = Some(error)).ok()
    }

    /// Takes an entry's id and time, and finds the host. Doing this first means that nothing is
    /// sent while the database does not answer, nor to a host that the scheduler has not named.
    pub async fn reserve(&self, place: &Place) -> sqlx::Result<((EntryId, Time), Option<Host>)> {
        let node = match place {
            Place::Head => None,
            Place::Node(name) => Some(name),
        };
        let row = sqlx::query!(
            r#"SELECT nextval('entries_id_seq') AS "id!: EntryId", now() AS "at!",
                    (SELECT coalesce(node->>'host', name) FROM nodes WHERE cluster = $1 AND name = $2) AS host"#,
            &self.cluster.name,
            node,
        )
        .fetch_one(self.pool)
        .await?;
        let host = match node {
            Some(name) if name != self.cluster.head.as_str() => row.host.and_then(|host| host.parse().ok()),
            _ => Some(self.cluster.head.clone()),
        };
        Ok(((row.id, row.at), host))
    }
}

#[async_trait]
impl Reader for Recorder<'_> {
    async fn read(&self, read: Read) -> Answer {
        let name = self.cluster.name_of(&read.place);
        let Some((reserved, host)) = self.unless_interrupted(self.reserve(&read.place).await) else {
            let reply = Reply::failed(Mishap::DatabaseAway, "");
            return Answer { evidence: EntryId(0), host: name, command: read.command, reply };
        };
        let script = read.script();
        let reply = match host {
            Some(host) if read.shares_shell => {
                self.cluster.ssh.read_in_kept_shell(&host, &script, read.max_bytes).await
            }
            Some(host) => self.cluster.ssh.read(&host, &script, read.max_bytes).await,
            None => Reply::failed(Mishap::UnknownHost, ""),
        };
        if reply.trouble == Some(Mishap::NeedsRoot) {
            self.not_contacted.lock().expect("no holder panics").push(name.clone());
        }
        if self.incident.is_some()
            || reply.exit_status != Some(0)
            || reply.trouble.is_some()
            || reply.stdout.len() < 1 << 20
        {
            let entry = NewEntry { reserved: Some(reserved), ..entry_for(&name, &read.command, script, reply.clone()) };
            self.entries.lock().expect("no holder panics").push(entry);
        }
        Answer { evidence: reserved.0, host: name, command: read.command, reply }
    }

    async fn pasts(&self, nodes: &[String]) -> Vec<Past> {
        let pasts = async { health::pasts(&mut *self.pool.acquire().await?, &self.cluster.name, nodes).await };
        self.unless_interrupted(pasts.await).unwrap_or_else(|| vec![Past::default(); nodes.len()])
    }

    async fn seem_dead(&self, nodes: &[String]) -> HashSet<String> {
        let states = async { inventory::states_of(&mut *self.pool.acquire().await?, &self.cluster.name, nodes).await };
        let states = self.unless_interrupted(states.await).unwrap_or_default();
        states.into_iter().filter(|(_, state)| state.seems_dead()).map(|(node, _)| node).collect()
    }

    async fn peers(&self, node: &str) -> Vec<String> {
        let peers = async { health::peers(&mut *self.pool.acquire().await?, &self.cluster.name, node).await };
        self.unless_interrupted(peers.await).unwrap_or_default()
    }

    async fn failures(&self, nodes: &[String]) -> crate::cluster::failures::Beside {
        let beside =
            async { crate::outcomes::beside(&mut *self.pool.acquire().await?, &self.cluster.name, nodes).await };
        self.unless_interrupted(beside.await).unwrap_or_default()
    }

    async fn incidents(&self, nodes: &[String], (from, to): (Time, Time)) -> Vec<(IncidentId, String)> {
        let query = sqlx::query!(
            "SELECT id, title FROM incidents WHERE cluster = $1 AND nodes && $2 AND EXISTS (
                 SELECT FROM episodes WHERE incident_id = incidents.id AND subject = ANY($2)
                   AND began_at <= $4 AND coalesce(ended_at, resolved_at, 'infinity') >= $3)
             ORDER BY id DESC LIMIT 10",
            &self.cluster.name,
            nodes,
            from,
            to,
        );
        self.unless_interrupted(query.map(|row| (row.id, row.title)).fetch_all(self.pool).await).unwrap_or_default()
    }

    fn so_far(&self, done: usize, total: usize, mut answers: Vec<crate::cluster::Block>) {
        // A purge would not reach them in a step that is abandoned.
        answers.retain(|block| !matches!(block, crate::cluster::Block::Table(table) if table.private));
        self.batches.lock().expect("no holder panics").answers = answers;
        self.progress(done, total);
    }

    fn progress(&self, done: usize, total: usize) {
        self.batches.lock().expect("no holder panics").progress = Some((done, total));
    }
}

pub fn entry_for(host: &str, command: &str, script: String, reply: Reply) -> NewEntry {
    NewEntry {
        host: Some(host.into()),
        // The whole of a long command is in its script.
        command: Some(if command.len() > 2000 { words::shorten(command, 2000) } else { command.into() }),
        exit_status: reply.exit_status,
        trouble: reply.trouble.map(|trouble| trouble.to_string()),
        bytes: Some(Bytes { stdout: reply.stdout, stderr: reply.stderr, script: script.into_bytes() }),
        ..NewEntry::new(SERVICE, Kind::Evidence, "")
    }
}
