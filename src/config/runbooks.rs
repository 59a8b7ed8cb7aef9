//! The `runbooks` table.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use toml::Spanned;

use super::{Mistake, file::mistake};
use crate::cluster::{Effect, Vouched};

#[derive(Clone, Debug, Default)]
pub struct Runbooks {
    pub folder: Option<PathBuf>,
    pub vouched: Vouched,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Written {
    folder: Option<String>,
    vouched: BTreeMap<Spanned<String>, Spanned<String>>,
}

impl Written {
    pub fn check(self, base: &Path) -> Result<Runbooks, Mistake> {
        let mut vouched = Vouched::default();
        for (written, effect) in &self.vouched {
            let hash = written.get_ref().trim().to_lowercase();
            if hash.len() != 64 || hex::decode(&hash).is_err() {
                return Err(mistake(
                    written,
                    "give the script's whole SHA-256, as `nodetriage runbook check` prints it",
                ));
            }
            let known = effect.get_ref().trim().to_lowercase().parse().ok().filter(|known| *known != Effect::Destroy);
            let known = known.ok_or_else(|| mistake(effect, "a script is approved as \"read\" or \"change\""))?;
            if vouched.0.insert(hash, known).is_some() {
                return Err(mistake(written, "this script is listed twice"));
            }
        }
        Ok(Runbooks { folder: self.folder.map(|folder| base.join(folder.trim())), vouched })
    }
}
