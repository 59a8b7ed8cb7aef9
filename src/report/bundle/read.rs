//! Reads a bundle from anyone, in one pass. Nothing is unpacked to disk.

use std::{
    collections::{BTreeMap, HashSet},
    io::{self, Read},
};

use anyhow::{Context, bail, ensure};
use flate2::read::MultiGzDecoder;
use sha2::{Digest, Sha256};

use super::{FORMAT, MANIFEST, MAX_ENTRIES, MAX_MANIFEST, MAX_RAW};
use crate::{
    cluster::words,
    incident::chain::{Chain, Digests, PARTS},
};

const DAMAGED: &str = "the archive is damaged, cut short, or not a .tar.gz";
/// With the manifest and the two folders.
const MAX_FILES: usize = MAX_ENTRIES * PARTS.len() + 3;
const MAX_PADDING: u64 = 1 << 20;

pub fn read(source: impl Read) -> anyhow::Result<(Chain, Digests)> {
    let (folder, text, mut files) = scan(source)?;
    #[derive(serde::Deserialize)]
    struct Version {
        format: u32,
    }
    let Version { format } = serde_json::from_slice(&text).map_err(unreadable)?;
    ensure!(format == FORMAT, "the bundle has format {format}, and this release reads format {FORMAT}");
    // Not as a `Manifest`, whose unchecked part could take any amount of memory.
    let chain: Chain = serde_json::from_slice(&text).map_err(unreadable)?;
    ensure!(!folder.starts_with('/') && !folder.contains(".."), "the archive would unpack outside its folder");
    let mut digests = Digests::new();
    for (id, part) in chain.entries.iter().flat_map(|entry| PARTS.map(|part| (entry.id, part))) {
        digests.extend(files.remove(&format!("{folder}raw/{id}.{part}")).map(|sum| ((id, part), sum)));
    }
    // The files of a removed entry are left over too, and then the chain has more to say.
    if let (Some(path), Ok(())) = (files.keys().next(), chain.check(&digests)) {
        bail!("the archive holds {path:?}, which belongs to no entry");
    }
    Ok((chain, digests))
}

fn unreadable(error: serde_json::Error) -> anyhow::Error {
    anyhow::anyhow!("{MANIFEST} cannot be read: {}", words::shorten(&error.to_string(), 300))
}

fn damaged(error: io::Error) -> anyhow::Error {
    anyhow::anyhow!("{DAMAGED} ({})", words::shorten(&error.to_string(), 80))
}

/// The manifest's folder, its text, and the SHA-256 of every other file.
fn scan(source: impl Read) -> anyhow::Result<(String, Vec<u8>, BTreeMap<String, String>)> {
    let mut archive = tar::Archive::new(MultiGzDecoder::new(source));
    let (mut manifest, mut files, mut seen, mut raw) = (None, BTreeMap::new(), HashSet::new(), 0_u64);
    // Raw, because the crate would read an extended header of any size into memory.
    for file in archive.entries().map_err(damaged)?.raw(true) {
        let mut file = file.map_err(damaged)?;
        let path = words::text(&file.path_bytes()).trim_start_matches("./").to_owned();
        ensure!(seen.insert(path.clone()), "the archive holds {path:?} twice");
        ensure!(seen.len() <= MAX_FILES, "the archive is too large: it has over {MAX_FILES} files");
        let kind = file.header().entry_type();
        if kind.is_dir() && file.size() == 0 {
            continue;
        }
        ensure!(kind.is_file(), "the archive holds {path:?}, which is not a plain file");
        if let Some(folder) = path.strip_suffix(MANIFEST).filter(|_| manifest.is_none()) {
            ensure!(file.size() <= MAX_MANIFEST, "the archive is too large: its manifest is over 128 MiB");
            let mut text = Vec::new();
            file.read_to_end(&mut text).map_err(damaged)?;
            manifest = Some((folder.to_owned(), text));
        } else {
            raw = raw.saturating_add(file.size());
            ensure!(raw <= MAX_RAW, "the archive is too large: it unpacks to over 1 GiB");
            files.insert(path, digest(file).map_err(damaged)?);
        }
    }
    // Reading to the end also makes gzip compare its checksum.
    let mut rest = Vec::new();
    archive.into_inner().take(MAX_PADDING).read_to_end(&mut rest).map_err(damaged)?;
    ensure!(
        (rest.len() as u64) < MAX_PADDING && rest.iter().all(|byte| *byte == 0),
        "the archive goes on after its end"
    );
    let (folder, text) = manifest.with_context(|| format!("the archive has no {MANIFEST}, so it is not a bundle"))?;
    Ok((folder, text, files))
}

fn digest(mut file: impl Read) -> io::Result<String> {
    let (mut hasher, mut buffer) = (Sha256::new(), [0; 1 << 15]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hex::encode(hasher.finalize())),
            length => hasher.update(&buffer[..length]),
        }
    }
}
