//! A site's own runbooks: `docs/site-runbooks.md`.

mod files;
mod scripts;

use std::fs;

use nix::sys::signal::Signal;
use sha2::{Digest, Sha256};

use crate::support::*;

const EXAMPLE: &str = include_str!("../../../examples/runbooks/full-scratch.yaml");
const MANUAL: &str = include_str!("../../../docs/site-runbooks.md");

fn from_manual(language: &str) -> &'static str {
    MANUAL.split(&format!("```{language}\n")).nth(1).unwrap().split("```").next().unwrap()
}

pub fn vouch(line: &str, effect: &str) -> String {
    format!("{} = '{effect}'\n", hex::encode(Sha256::digest(format!("{line}\n"))))
}

pub async fn restart_with(service: &mut Service, config: &str, files: &[(&str, &str)]) {
    service.stop(Signal::SIGTERM);
    fs::write(service.file("nodetriage.toml"), config).unwrap();
    fs::create_dir_all(service.file("runbooks")).unwrap();
    for (name, text) in files {
        fs::write(service.file("runbooks").join(name), text).unwrap();
    }
    service.start().await;
}
