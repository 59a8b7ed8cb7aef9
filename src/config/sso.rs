//! The `sso` table: single sign-on through the reverse proxy.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use axum::http::HeaderName;
use serde::Deserialize;
use subtle::ConstantTimeEq;
use toml::Spanned;

use super::{Mistake, file::mistake, mail::read, values};
use crate::cluster::words;

const MIN_SECRET: usize = 32;
const ROLES: [&str; 4] = ["viewer", "operator", "lead", "admin"];

#[derive(Clone, Debug)]
pub struct Sso {
    pub user_header: HeaderName,
    pub groups_header: HeaderName,
    pub secret_header: HeaderName,
    pub sign_in_url: Option<url::Url>,
    separator: char,
    /// A hash, so that a comparison does not show the secret's length either.
    secret_hash: String,
    /// Each group, with the name of a role that it gives.
    grants: Vec<(String, String)>,
}

impl Sso {
    pub fn is_secret(&self, sent: &[u8]) -> bool {
        words::sha256(sent).as_bytes().ct_eq(self.secret_hash.as_bytes()).into()
    }

    /// The names of the roles that a groups header gives.
    pub fn roles(&self, groups: &str) -> impl Iterator<Item = &str> {
        let held = |group: &str| groups.split(self.separator).any(|sent| sent.trim_ascii() == group);
        self.grants.iter().filter(move |(group, _)| held(group)).map(|(_, role)| role.as_str())
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Written {
    user_header: Spanned<String>,
    groups_header: Spanned<String>,
    secret_header: Spanned<String>,
    secret_file: Spanned<PathBuf>,
    groups_separator: Option<char>,
    #[serde(default, deserialize_with = "values::web_address")]
    sign_in_url: Option<url::Url>,
    roles: BTreeMap<Spanned<String>, Vec<Spanned<String>>>,
}

impl Written {
    pub fn check(self, folder: &Path) -> Result<Sso, Mistake> {
        let secret = read(&self.secret_file, folder)?;
        let secret = secret.trim();
        if secret.len() < MIN_SECRET || !secret.chars().all(|c| c.is_ascii_graphic()) {
            let hint = format!("the secret is one word of {MIN_SECRET} characters or more: `openssl rand -hex 32`");
            return Err(mistake(&self.secret_file, hint));
        }
        let (user_header, groups_header) = (header(&self.user_header)?, header(&self.groups_header)?);
        let secret_header = header(&self.secret_header)?;
        if secret_header == user_header || secret_header == groups_header {
            return Err(mistake(&self.secret_header, "the secret needs a header of its own"));
        }
        let separator = self.groups_separator.unwrap_or(',');
        let mut grants = Vec::new();
        for (written, groups) in &self.roles {
            let role = written.get_ref().trim().to_lowercase();
            if !ROLES.contains(&role.as_str()) {
                return Err(mistake(written, format!("unknown role; use one of {}", ROLES.join(", "))));
            }
            for group in groups {
                let name = group.get_ref().trim();
                if name.is_empty() || name.contains(separator) {
                    let hint = format!("a group's name cannot be empty or hold the `groups_separator`, {separator:?}");
                    return Err(mistake(group, hint));
                }
                grants.push((name.to_owned(), role.clone()));
            }
        }
        if grants.is_empty() {
            return Err(mistake(&self.groups_header, "nobody could sign in: name a group in [sso.roles]"));
        }
        let secret_hash = words::sha256(secret.as_bytes());
        Ok(Sso {
            user_header,
            groups_header,
            secret_header,
            sign_in_url: self.sign_in_url,
            separator,
            secret_hash,
            grants,
        })
    }
}

fn header(written: &Spanned<String>) -> Result<HeaderName, Mistake> {
    written
        .get_ref()
        .trim()
        .parse()
        .map_err(|_| mistake(written, "expected a header's name, such as \"X-Remote-User\""))
}
