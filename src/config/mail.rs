//! The `mail` and `notices` tables.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use lettre::{
    message::Mailbox,
    transport::smtp::{authentication::Credentials, client::Certificate},
};
use serde::Deserialize;
use toml::Spanned;

use super::{
    Mistake, Site,
    file::{existing_file, mistake},
    values::{self, Span},
};

/// The name under which `site.mail_to` is offered.
pub const USUAL_LIST: &str = "usual";
pub const NOTICE_KINDS: [&str; 6] = ["incident", "worse", "ready", "stopped", "approval", "overdue"];
const MAX_FILE: u64 = 64 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Security {
    #[default]
    Starttls,
    Tls,
    None,
}

#[derive(Clone, Debug)]
pub struct Smtp {
    pub host: String,
    pub port: u16,
    pub security: Security,
    pub credentials: Option<Credentials>,
    pub authority: Option<Certificate>,
}

#[derive(Clone, Debug, Default)]
pub struct Notices {
    pub mail: Vec<Mailbox>,
    pub webhooks: Vec<url::Url>,
    pub kinds: Vec<String>,
    pub at_most_every: Duration,
    pub morning_at: Option<chrono::NaiveTime>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct WrittenMail {
    host: Option<Spanned<String>>,
    port: Option<u16>,
    #[serde(deserialize_with = "values::choice")]
    security: Security,
    user: Option<Spanned<String>>,
    password_file: Option<Spanned<PathBuf>>,
    ca_file: Option<Spanned<PathBuf>>,
    lists: BTreeMap<String, Spanned<String>>,
    report_template: Option<Spanned<PathBuf>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct WrittenNotices {
    mail: Vec<Spanned<String>>,
    webhooks: Vec<Spanned<String>>,
    kinds: Option<Vec<Spanned<String>>>,
    at_most_every: Option<Span>,
    morning_at: Option<Spanned<String>>,
}

impl WrittenMail {
    pub fn add_to(self, site: &mut Site, folder: &Path) -> Result<(), Mistake> {
        site.lists.extend(site.mail_to.clone().map(|list| (USUAL_LIST.into(), list)));
        for (name, address) in &self.lists {
            site.lists.insert(name.clone(), mailbox(address)?);
        }
        if let Some(file) = &self.report_template {
            let template = read(file, folder)?;
            minijinja::Environment::new()
                .template_from_str(&template)
                .map_err(|why| mistake(file, format!("the template is malformed: {why}")))?;
            site.report_template = Some(template);
        }
        let Some(host) = &self.host else {
            return self.user.as_ref().map_or(Ok(()), |user| Err(mistake(user, "name the server too, as `host`")));
        };
        if host.get_ref().trim().parse::<crate::cluster::Host>().is_err() {
            return Err(mistake(host, "expected a host name alone; the port goes into `port`"));
        }
        if site.mail_from.is_none() {
            return Err(mistake(host, "sending mail needs `mail_from` in [site]"));
        }
        let credentials = match (&self.user, &self.password_file) {
            (None, None) => None,
            (Some(user), _) if self.security == Security::None => {
                return Err(mistake(user, "a password is never sent in the clear; use starttls or tls"));
            }
            (Some(user), Some(file)) => {
                Some(Credentials::new(user.get_ref().trim().into(), read(file, folder)?.trim_end_matches('\n').into()))
            }
            _ => return Err(mistake(host, "`user` and `password_file` go together")),
        };
        let authority = |file| match read(file, folder)? {
            pem if pem.contains("-----BEGIN CERTIFICATE-----") => {
                Certificate::from_pem(pem.as_bytes()).map_err(|why| mistake(file, why.to_string()))
            }
            _ => Err(mistake(file, "expected a certificate in PEM form")),
        };
        site.smtp = Some(Smtp {
            host: host.get_ref().trim().into(),
            port: self.port.unwrap_or(match self.security {
                Security::Starttls => 587,
                Security::Tls => 465,
                Security::None => 25,
            }),
            security: self.security,
            credentials,
            authority: self.ca_file.as_ref().map(authority).transpose()?,
        });
        Ok(())
    }
}

impl WrittenNotices {
    pub fn add_to(self, site: &mut Site) -> Result<(), Mistake> {
        if let Some(address) = self.mail.first().filter(|_| site.smtp.is_none()) {
            return Err(mistake(address, "notices by mail need `host` in [mail]"));
        }
        let webhook = |written: &Spanned<String>| {
            let url = url::Url::parse(written.get_ref()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            url.ok_or_else(|| mistake(written, "expected an address such as \"https://chat.example.org/hooks/…\""))
        };
        let kind = |written: &Spanned<String>| match written.get_ref().trim().to_lowercase() {
            kind if NOTICE_KINDS.contains(&kind.as_str()) => Ok(kind),
            _ => Err(mistake(written, format!("expected one of {}", NOTICE_KINDS.join(", ")))),
        };
        let morning = |time: &Spanned<String>| match super::policies::time_of_day(time.get_ref()) {
            _ if self.mail.is_empty() => Err(mistake(time, "the morning's mail needs readers in `mail`")),
            parsed => parsed.ok_or_else(|| mistake(time, "expected a time of day such as \"07:30\"")),
        };
        site.notices = Notices {
            morning_at: self.morning_at.as_ref().map(morning).transpose()?,
            mail: self.mail.iter().map(mailbox).collect::<Result<_, _>>()?,
            webhooks: self.webhooks.iter().map(webhook).collect::<Result<_, _>>()?,
            kinds: self
                .kinds
                .map_or(Ok(NOTICE_KINDS.map(String::from).into()), |kinds| kinds.iter().map(kind).collect())?,
            at_most_every: self.at_most_every.map_or(Duration::from_mins(1), |span| span.0),
        };
        Ok(())
    }
}

fn mailbox(written: &Spanned<String>) -> Result<Mailbox, Mistake> {
    written.get_ref().trim().parse().map_err(|_| mistake(written, "expected one address, such as \"list@example.org\""))
}

pub fn read(written: &Spanned<PathBuf>, folder: &Path) -> Result<String, Mistake> {
    super::read_text(&existing_file(written, folder)?, MAX_FILE)
        .map(|text| text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
        .map_err(|why| mistake(written, format!("{why:#}")))
}
