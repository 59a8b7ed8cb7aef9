//! Lists are public. Nothing leaves for one without passing here.

use std::{collections::BTreeSet, sync::LazyLock};

use futures_util::TryStreamExt;
use regex::{Captures, Regex};
use sqlx::PgConnection;

use crate::cluster::words;

const REMOVED: &str = "[removed]";
const SECRET_NAME: &str = r"(?i:[\w.-]*(?:passw(?:or)?d|passphrase|_pass|secret|token|[_-]key|apikey|privatekey|credential|cookie|authorization|claim_?id|capability)s?(?:_\w*)?)";
const VALUE: &str = r#"(?:"(?:[^"\\\n]|\\.)*"?|'[^'\n]*'?|\S+)"#;
/// The only attributes of a ClassAd that an excerpt keeps.
const PUBLIC_ATTRIBUTES: &str = "ClusterId ProcId GlobalJobId Owner JobStatus JobUniverse JobBatchName Cmd Iwd QDate JobCurrentStartDate \
    RemoteHost RequestCpus RequestMemory RequestDisk MemoryUsage DiskUsage RemoteWallClockTime RemoteUserCpu NumJobStarts ExitCode \
    HoldReason HoldReasonCode HoldReasonSubCode ShouldTransferFiles x509userproxysubject Name Machine State Activity TotalCpus TotalLoadAvg";
/// Their values are names of accounts, hosts and folders, without which a report could say nothing.
const PLAIN_VARIABLES: [&str; 9] = ["HOME", "USER", "LOGNAME", "PWD", "SHELL", "HOSTNAME", "PATH", "PBS_O_", "SGE_O_"];
const MIN_VALUE: usize = 6;
const MAX_VALUES: usize = 20_000;

fn patterns(sources: &[&str]) -> Vec<Regex> {
    let compile = |source: &&str| Regex::new(&source.replace("NAME", SECRET_NAME).replace("VALUE", VALUE));
    sources.iter().map(|source| compile(source).expect("the pattern is valid")).collect()
}

/// A pattern's first group stays, and the rest of its match goes.
static ANYWHERE: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    patterns(&[
        r"(?s)()-----BEGIN [A-Z0-9 ]+-----.*?(?:-----END [A-Z0-9 ]+-----|\z)",
        r"()<[^<>\s]+>#\d+#\d+\S*",
        r"()\beyJ[\w-]{8,}\.[\w.-]*",
        r"()\b(?:nt_[0-9a-f]{20,}|AKIA[0-9A-Z]{16}|gh[pousr]_\w{20,}|glpat-[\w-]{16,}|xox[a-z]-[\w-]{10,})",
        r"(\b(?:Bearer|Basic) +)[\w.~+/=-]*[0-9=][\w.~+/=-]*",
        r"(://)[^\s/@]*:[^\s/]*@",
        r"(://[^\s?]+\?)\S+",
        r#"(?i)((?:authorization|cookie)"?[ \t]*:[ \t]*)\S.*"#,
        r#"(NAME\\?["']?[ \t]*(?:=>|[=:])[ \t]*)VALUE"#,
        // A shell's trace, as in a failed prolog's last words.
        r"(\+ (?:export )?[A-Za-z_]\w*=)VALUE",
        r"((?:^|\s)--?NAME[ \t]+)VALUE",
        r#"(\b(?:Environment|Env|Variable_List|env_list)"?[ \t]*[=:][ \t]*)\S.*(?:\n\t.*)*"#,
        r#"(?i)(\b(?:environment|env)[ \t]*=[ \t]*)\S.*"#,
    ])
});

/// Too eager for our own sentences, which quote settings and hashes.
static IN_EXCERPTS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    patterns(&[
        r"(?m)(^[+ \t]*(?:export |declare -x |setenv )?[A-Za-z_]\w*=).+",
        r"(\b[A-Z_][A-Z0-9_]+=)VALUE",
        r"(\bsetenv +\w+ +).+",
        r"(?m)()^\S+\n-----END [A-Z0-9 ]+-----",
    ])
});

static RANDOM_LOOKING: LazyLock<Regex> = LazyLock::new(|| patterns(&[r"[\w+/=-]{24,}"]).remove(0));
static ATTRIBUTE: LazyLock<Regex> = LazyLock::new(|| {
    patterns(&[r#"(?:^\s*(?:\d+ [\d.]+ )?|[\[{;,]\s*)(?:"([\w.]+)"\s*:|\+?([A-Za-z_][\w.]*)(?: ?= ?| "))"#]).remove(0)
});
/// A job's environment or arguments, as HTCondor, Torque and Grid Engine print them.
static LISTS: LazyLock<Regex> = LazyLock::new(|| {
    patterns(&[r#"\b(Environment|Env|Variable_List|env_list|Arguments|Args|job_args)(?:"?[ \t]*[=:][ \t]*"((?:[^"\\]|\\.)*)|>([^<]*)|[ \t]*[=:][ \t]*(.*))"#]).remove(0)
});
static ASSIGNMENT: LazyLock<Regex> =
    LazyLock::new(|| patterns(&[r"([A-Za-z_][\w-]*)=(?:'([^']*)'|([^\s,;]+))"]).remove(0));

/// Knows the values in the environments of an incident's jobs, because a job may print one bare.
#[derive(Default)]
pub struct Redactor {
    values: BTreeSet<String>,
    /// A record was purged, or there were too many values. Raw output may then hold one that is not known.
    pub incomplete: bool,
}

impl Redactor {
    pub async fn for_incidents(db: &mut PgConnection, incidents: &[i64]) -> sqlx::Result<Self> {
        let query = sqlx::query_scalar(
            "SELECT stdout FROM entry_bytes JOIN entries ON id = entry_id WHERE incident_id = ANY($1) AND kind <> 'mail'
               AND EXISTS (SELECT FROM unnest('{Env,Arg,Variable_List,env_list,job_args}'::bytea[]) sign WHERE position(sign IN stdout) > 0)",
        );
        let learn = async |mut redactor: Self, bytes: Vec<u8>| {
            redactor.learn(&words::text(&bytes));
            Ok(redactor)
        };
        let mut redactor = query.bind(incidents).fetch(&mut *db).try_fold(Self::default(), learn).await?;
        let query = sqlx::query_as(
            "SELECT EXISTS (SELECT FROM entries purge JOIN entries purged ON purged.id = purge.refers_to
                            WHERE purge.incident_id = ANY($1) AND purge.kind = 'purge' AND purged.kind <> 'mail'),
                    ARRAY(SELECT name FROM subjects WHERE incident_id = ANY($1))",
        );
        let (purged, subjects): (bool, Vec<String>) = query.bind(incidents).fetch_one(db).await?;
        redactor.incomplete |= purged;
        // `HOST=node01` must not take the node out of the report.
        redactor.values.retain(|value| !subjects.contains(value));
        Ok(redactor)
    }

    fn learn(&mut self, record: &str) {
        // Torque's text form continues a value on a line that begins with a tab.
        for list in LISTS.captures_iter(&record.replace("\n\t", "")) {
            let written = list.iter().skip(2).flatten().next().map_or("", |found| found.as_str());
            let from_xml = list.get(3).and_then(|_| quick_xml::escape::unescape(written).ok()).map(String::from);
            let text = from_xml.or(serde_json::from_str(&format!("\"{written}\"")).ok()).unwrap_or(written.into());
            let is_plain = |name: &str| {
                PLAIN_VARIABLES.iter().any(|plain| name == *plain || (plain.ends_with('_') && name.starts_with(plain)))
            };
            let assigned = ASSIGNMENT.captures_iter(&text).filter(|pair| !is_plain(&pair[1]));
            let assigned = assigned.filter_map(|pair| Some(pair.get(2).or(pair.get(3))?.as_str()));
            // Of arguments, file names and short words are what the reader needs.
            let words = text.split_whitespace().map(|word| word.trim_matches(['\'', '"']));
            let opaque = words.filter(|word| {
                list[1].to_lowercase().contains("arg")
                    && word.len() >= 12
                    && !word.contains(['/', '.', '='])
                    && !word.starts_with('-')
            });
            let room = MAX_VALUES.saturating_sub(self.values.len());
            let mut values = assigned.chain(opaque).filter(|value| value.len() >= MIN_VALUE);
            self.values.extend(values.by_ref().take(room).map(str::to_owned));
            self.incomplete |= values.next().is_some();
        }
    }

    pub fn clean(&self, text: &str) -> String {
        let mut present: Vec<_> = self
            .values
            .iter()
            .filter(|value| !REMOVED.contains(value.as_str()) && text.contains(value.as_str()))
            .collect();
        present.sort_by_key(|value| std::cmp::Reverse(value.len()));
        // The patterns first: a value cut out of a longer secret would hide its shape.
        present.into_iter().fold(remove(&ANYWHERE, text), |text, value| text.replace(value.as_str(), REMOVED))
    }

    /// For raw output, which anyone may have written.
    pub fn clean_excerpt(&self, text: &str) -> String {
        let is_ad = ["ClusterId", "GlobalJobId", "MyType", "ClaimId"].iter().any(|sign| text.contains(sign));
        let is_public =
            |name: &str| PUBLIC_ATTRIBUTES.split_whitespace().any(|public| public.eq_ignore_ascii_case(name));
        let kept = text.lines().filter(|line| {
            !is_ad
                || ATTRIBUTE
                    .captures_iter(line)
                    .all(|found| found.iter().skip(1).flatten().all(|name| is_public(name.as_str())))
        });
        let text = remove(&IN_EXCERPTS, &self.clean(&kept.collect::<Vec<_>>().join("\n")));
        RANDOM_LOOKING
            .replace_all(
                &text,
                |word: &Captures| if looks_random(&word[0]) { REMOVED.into() } else { word[0].to_owned() },
            )
            .into()
    }
}

fn remove(patterns: &[Regex], text: &str) -> String {
    patterns.iter().fold(text.into(), |text, pattern| pattern.replace_all(&text, format!("${{1}}{REMOVED}")).into())
}

/// A path or a long name is made of short words. A key is not.
fn looks_random(word: &str) -> bool {
    let mixed = |part: &str| part.contains(|c: char| c.is_ascii_digit()) && part.contains(char::is_alphabetic);
    let changes =
        word.as_bytes().windows(2).filter(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase()).count();
    word.split(['/', '_', '-']).any(|part| part.len() >= 20 && mixed(part))
        || (mixed(word) && changes * 8 >= word.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_kind_of_secret_survives_in_an_excerpt() {
        let mut redactor = Redactor::default();
        redactor.learn(r#"[{"Environment": "MODE=PLANTED/one HOME=/home/cms001 GREETING='PLANTED two'", "Arguments": "-v PLANTEDthree99 in.dat"}]"#);
        redactor.learn("<Variable_List>PBS_O_HOME=/home/cms001,DSN=PLANTED&amp;four</Variable_List>");
        for secret in [
            "it printed PLANTED/one, PLANTED two, PLANTEDthree99 and PLANTED&four",
            r#"claimid is <10.0.0.8:9618?sock=startd_30>#1798199592#10#[Integrity=\"YES\";]PLANTED"#,
            "got eyJhbGciOiJIUzI1NiJ9.PLANTED.PLANTED",
            "-----BEGIN RSA PRIVATE KEY-----\nPLANTED\n-----END RSA PRIVATE KEY-----",
            "PLANTED\n-----END RSA PRIVATE KEY-----",
            "curl -H 'Authorization: Bearer PLANTED1' https://me:PLANTED@host/x?sig=PLANTED",
            "db_password: PLANTED",
            "Authorization: Token PLANTED",
            "Cookie: a=1; session=PLANTED",
            "password => 'PLANTED'",
            r#"[ ClusterId = 5; SiteSpecial = "PLANTED" ]"#,
            r#"[{"ClusterId":5,"Odd":"PLANTED"}]"#,
            "ClusterId = 5\nMY.Odd = \"PLANTED\"",
            r#"environment = "region=PLANTED""#,
            "    Variable_List = A=b,DSN=x\n\tPLANTED,C=d",
            r#"{"access_token": "PLANTED and more"}"#,
            "run --api-key PLANTED --password=PLANTED",
            "+ export colour=PLANTED and more",
            "starting with REGION=PLANTED",
            "ClusterId = 5\nSiteSpecial = \"PLANTED\"\n  \"Odd\": \"PLANTED\",",
            "key material PLANTEDa8f3k2m9x7q4w1z6v5b0",
            "wJalrXUtnFEMI/K7MDENG/bPxRfiCYPLANTED",
        ] {
            let cleaned = redactor.clean_excerpt(secret);
            assert!(!cleaned.contains("PLANTED"), "{cleaned}");
        }
        let useful = "ClusterId = 5\nOwner = \"cms001\"\ncannot open /home/cms001/run-0421/analysis_step2/in.dat: it has passed: 7 tokens read";
        assert_eq!(redactor.clean_excerpt(useful), useful);
    }

    #[test]
    fn our_own_words_are_kept_and_a_second_pass_changes_nothing() {
        let own = format!(
            "scontrol update NodeName=n1 State=RESUME; ENABLE_ADDGRP_KILL=false; job 1.0@grid@head; {}",
            words::sha256(b"")
        );
        assert_eq!(Redactor::default().clean(&own), own);
        assert!(!Redactor::default().clean("The prolog failed on n1: + DSN=PLANTED").contains("PLANTED"));
        let once = Redactor::default().clean("token=abc https://a:b@c/d?e --secret f");
        assert_eq!((Redactor::default().clean(&once).as_str(), once.matches(REMOVED).count()), (once.as_str(), 4));
    }
}
