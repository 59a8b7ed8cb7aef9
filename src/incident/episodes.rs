//! Each stretch of each trouble of an incident's nodes and jobs.

use std::collections::HashMap;

use sqlx::PgConnection;

use crate::cluster::{EpisodeId, Finding, IncidentId, Source, Time};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Subject {
    Node(String),
    Job(String),
    /// The cluster, or a daemon on its head.
    Cluster(String),
}

impl Subject {
    pub fn of(finding: &Finding) -> Self {
        match (&finding.job, &finding.node) {
            (Some(job), _) => Self::Job(job.clone()),
            (None, Some(node)) => Self::Node(node.clone()),
            (None, None) => Self::Cluster(finding.signature.clone()),
        }
    }

    pub fn name(&self) -> &str {
        let (Self::Node(name) | Self::Job(name) | Self::Cluster(name)) = self;
        name
    }

    pub fn node(&self) -> Option<&str> {
        if let Self::Node(name) = self { Some(name) } else { None }
    }

    fn about(&self) -> &'static str {
        match self {
            Self::Node(_) => "node",
            Self::Job(_) => "job",
            Self::Cluster(_) => "cluster",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Episode {
    pub id: EpisodeId,
    pub incident_id: IncidentId,
    pub source: Source,
    pub kind: String,
    pub subject: Subject,
    /// `None` if an earlier release did not keep it.
    pub signature: Option<String>,
    pub symptom: String,
    pub began_at: Time,
    pub ended_at: Option<Time>,
    /// It ended because the node was taken out of the cluster.
    pub removed: bool,
    /// A notice about it is still due.
    pub untold: bool,
}

impl Episode {
    pub fn lasts(&self) -> bool {
        self.ended_at.is_none()
    }
}

/// A change of ours whose read-back showed these kinds of trouble gone.
pub struct Mend {
    pub subject: Subject,
    pub kinds: &'static [&'static str],
    pub at: Time,
}

/// Finds the mends of a subject quickly: one change can release thousands of jobs.
pub struct Mends<'a>(HashMap<&'a Subject, Vec<&'a Mend>>);

impl<'a> Mends<'a> {
    pub fn new(all: &'a [Mend]) -> Self {
        let mut by_subject = HashMap::<_, Vec<_>>::new();
        all.iter().for_each(|mend| by_subject.entry(&mend.subject).or_default().push(mend));
        Self(by_subject)
    }

    pub fn end_of(&self, episode: &Episode) -> Option<Time> {
        let ends_it = |mend: &&&Mend| mend.kinds.contains(&episode.kind.as_str()) && mend.at > episode.began_at;
        self.0.get(&episode.subject)?.iter().find(ends_it).map(|mend| mend.at)
    }
}

struct Row {
    id: EpisodeId,
    incident_id: IncidentId,
    source: Source,
    kind: String,
    about: String,
    subject: String,
    signature: Option<String>,
    symptom: String,
    began_at: Time,
    ended_at: Option<Time>,
    removed: bool,
    untold: bool,
}

impl From<Row> for Episode {
    fn from(row: Row) -> Self {
        let Row { id, incident_id, source, kind, about, subject, signature, symptom, began_at, ended_at, .. } = row;
        let subject = match about.as_str() {
            "node" => Subject::Node(subject),
            "job" => Subject::Job(subject),
            _ => Subject::Cluster(subject),
        };
        let (removed, untold) = (row.removed, row.untold);
        Self { id, incident_id, source, kind, subject, signature, symptom, began_at, ended_at, removed, untold }
    }
}

/// Selects episodes. Takes the rest of the statement, and its arguments.
macro_rules! rows {
    ($rest:literal $($args:tt)*) => {
        sqlx::query_as!(
            Row,
            "SELECT id, incident_id, source, kind, about, subject, signature, symptom, began_at, ended_at, removed,
                    untold
             FROM episodes " + $rest
            $($args)*
        )
    };
}

/// Oldest first.
pub async fn of(db: &mut PgConnection, incidents: &[IncidentId]) -> sqlx::Result<Vec<Episode>> {
    let query = rows!("WHERE incident_id = ANY($1) ORDER BY id", incidents as _);
    let rows: Vec<Row> = query.fetch_all(db).await?;
    Ok(rows.into_iter().map(Episode::from).collect())
}

pub async fn lasting(db: &mut PgConnection, incident: IncidentId) -> sqlx::Result<Vec<Episode>> {
    let query = rows!("WHERE incident_id = $1 AND ended_at IS NULL ORDER BY id", incident.0);
    let rows: Vec<Row> = query.fetch_all(db).await?;
    Ok(rows.into_iter().map(Episode::from).collect())
}

/// What any open incident of the cluster has against these nodes.
pub async fn lasting_on(db: &mut PgConnection, cluster: &str, nodes: &[String]) -> sqlx::Result<Vec<Episode>> {
    let query = rows!(
        "WHERE ended_at IS NULL AND about = 'node' AND subject IN (SELECT unnest($2::text[]))
           AND incident_id = ANY(ARRAY(SELECT id FROM incidents WHERE cluster = $1 AND resolved_at IS NULL)) ORDER BY id",
        cluster,
        nodes,
    );
    let rows: Vec<Row> = query.fetch_all(db).await?;
    Ok(rows.into_iter().map(Episode::from).collect())
}

pub struct Beginning<'a> {
    pub finding: &'a Finding,
    pub at: Time,
    pub untold: bool,
}

/// One that already lasts in this incident stays as it is.
pub async fn begin(
    db: &mut PgConnection,
    incident: IncidentId,
    source: Source,
    all: &[Beginning<'_>],
) -> sqlx::Result<()> {
    let texts = |part: fn(&Finding) -> &str| Vec::from_iter(all.iter().map(|new| part(new.finding)));
    sqlx::query!(
        "INSERT INTO episodes (incident_id, source, kind, about, subject, signature, symptom, began_at, untold)
         SELECT $1, $2, * FROM unnest($3::text[], $4::text[], $5::text[], $6::text[], $7::text[], $8::timestamptz[], $9::bool[])
         ON CONFLICT DO NOTHING",
        incident.0,
        source as _,
        texts(|finding| finding.kind) as _,
        texts(|finding| Subject::of(finding).about()) as _,
        texts(Finding::subject) as _,
        texts(|finding| &finding.signature) as _,
        texts(|finding| &finding.symptom) as _,
        Vec::from_iter(all.iter().map(|new| new.at)) as _,
        Vec::from_iter(all.iter().map(|new| new.untold)) as _,
    )
    .execute(db)
    .await
    .map(drop)
}

/// Stores all that can change about episodes that have begun.
pub async fn update(db: &mut PgConnection, all: &[&Episode]) -> sqlx::Result<()> {
    sqlx::query!(
        "UPDATE episodes SET (source, signature, symptom, ended_at, removed, untold)
             = (new.source, new.signature, new.symptom, new.ended_at, new.removed, new.untold)
         FROM unnest($1::bigint[], $2::text[], $3::text[], $4::text[], $5::timestamptz[], $6::bool[], $7::bool[])
             AS new (id, source, signature, symptom, ended_at, removed, untold)
         WHERE episodes.id = new.id",
        Vec::from_iter(all.iter().map(|one| one.id)) as _,
        Vec::from_iter(all.iter().map(|one| one.source)) as _,
        Vec::from_iter(all.iter().map(|one| one.signature.as_deref())) as _,
        Vec::from_iter(all.iter().map(|one| one.symptom.as_str())) as _,
        Vec::from_iter(all.iter().map(|one| one.ended_at)) as _,
        Vec::from_iter(all.iter().map(|one| one.removed)) as _,
        Vec::from_iter(all.iter().map(|one| one.untold)) as _,
    )
    .execute(db)
    .await
    .map(drop)
}

pub async fn mark_told(db: &mut PgConnection, incident: IncidentId) -> sqlx::Result<()> {
    let query = sqlx::query!("UPDATE episodes SET untold = false WHERE incident_id = $1 AND untold", incident.0);
    query.execute(db).await.map(drop)
}
