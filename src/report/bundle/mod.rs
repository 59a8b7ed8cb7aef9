//! One incident as a .tar.gz: `incident-ID/manifest.json`, and `incident-ID/raw/ENTRY.PART` for bytes that are not empty.

mod read;

use std::{
    fs::File,
    io::{self, Seek},
};

use flate2::{Compression, write::GzEncoder};
pub use read::read;
use serde::Serialize;
use serde_json::json;
use sqlx::PgPool;
use tokio::sync::Semaphore;

use crate::{
    cluster::IncidentId,
    error::{Error, Result},
    incident::{
        Incident,
        chain::{Chain, PARTS, SNAPSHOT},
        timeline,
    },
};

const FORMAT: u32 = 1;
const MANIFEST: &str = "manifest.json";
/// The reader has the same limits, so it takes whatever is written.
const MAX_RAW: u64 = 1 << 30;
const MAX_MANIFEST: u64 = 128 << 20;
const MAX_ENTRIES: usize = 100_000;

/// Each bundle in the making takes a core and room in the temporary folder.
static TURNS: Semaphore = Semaphore::const_new(2);

#[derive(Serialize)]
struct Manifest {
    format: u32,
    /// For the reader's bearings. No hash covers it.
    unchecked: serde_json::Value,
    #[serde(flatten)]
    chain: Chain,
}

type Archive = tar::Builder<GzEncoder<File>>;

/// Returns a file without a name. Only one entry's bytes are in memory at a time.
pub async fn write(pool: &PgPool, id: IncidentId) -> Result<File> {
    let _turn = TURNS.acquire().await;
    let manifest = manifest(pool, id).await?;
    let text = serde_json::to_vec_pretty(&manifest).expect("its keys are strings");
    if text.len() as u64 > MAX_MANIFEST {
        return Err(too_large());
    }
    let file = tempfile::tempfile().map_err(no_room)?;
    let mut archive = tar::Builder::new(GzEncoder::new(file, Compression::fast()));
    let now = chrono::Utc::now().timestamp();
    archive = append(archive, vec![(format!("incident-{id}/{MANIFEST}"), text)], now).await?;
    for entry in manifest.chain.entries.iter().filter(|entry| entry.has_bytes()) {
        let Some(bytes) = timeline::bytes(&mut *pool.acquire().await?, entry.id).await? else { continue };
        let parts = PARTS.into_iter().zip([bytes.stdout, bytes.stderr, bytes.script]);
        let files = parts.map(|(part, bytes)| (format!("incident-{id}/raw/{}.{part}", entry.id), bytes));
        archive = append(archive, files.filter(|(_, bytes)| !bytes.is_empty()).collect(), entry.at.timestamp()).await?;
    }
    // Bytes that were purged meanwhile would look like tampering, or leak.
    let purges = sqlx::query_scalar!(
        r#"SELECT count(*) AS "count!" FROM entries WHERE incident_id = $1 AND kind = 'purge'"#,
        id.0
    );
    let purges: i64 = purges.fetch_one(pool).await?;
    if purges != manifest.chain.purges().count() as i64 {
        return Err(Error::conflict("Evidence was purged while the bundle was being made. Download it again."));
    }
    let mut file = archive.into_inner().and_then(GzEncoder::finish).map_err(no_room)?;
    file.rewind().map_err(no_room)?;
    Ok(file)
}

async fn manifest(pool: &PgPool, id: IncidentId) -> Result<Manifest> {
    let db = &mut *pool.begin_with(SNAPSHOT).await?;
    let incident = Incident::get(db, id).await?;
    let size = sqlx::query_scalar!(
        r#"SELECT coalesce(sum(length(stdout)::bigint + length(stderr) + length(script)), 0)::bigint AS "size!"
         FROM entry_bytes JOIN entries ON id = entry_id WHERE incident_id = $1"#,
        id.0,
    );
    let size: i64 = size.fetch_one(&mut *db).await?;
    if size as u64 > MAX_RAW || incident.chain_length as usize > MAX_ENTRIES {
        return Err(too_large());
    }
    let unchecked = json!({
        "title": incident.title,
        "cluster": incident.cluster,
        "scheduler": incident.scheduler,
        "nodes": incident.nodes,
        "jobs": incident.jobs,
        "status": incident.status(),
        "bundled_at": chrono::Utc::now(),
    });
    Ok(Manifest { format: FORMAT, unchecked, chain: Chain::of(db, &incident).await? })
}

async fn append(mut archive: Archive, files: Vec<(String, Vec<u8>)>, seconds: i64) -> Result<Archive> {
    let work = move || {
        for (path, bytes) in files {
            let mut header = tar::Header::new_ustar();
            header.set_size(bytes.len() as u64);
            header.set_mode(0o600);
            header.set_uid(0);
            header.set_gid(0);
            header.set_mtime(seconds.unsigned_abs());
            archive.append_data(&mut header, path, &bytes[..])?;
        }
        Ok(archive)
    };
    tokio::task::spawn_blocking(work).await.expect("packing does not panic").map_err(no_room)
}

fn too_large() -> Error {
    Error::conflict(
        "This incident is too large for a bundle, which holds 1 GiB of output, 100,000 entries and a manifest of \
         128 MiB. Download single entries instead.",
    )
}

fn no_room(error: io::Error) -> Error {
    Error::conflict(format!("The bundle could not be written to the service's temporary folder: {error}."))
}
