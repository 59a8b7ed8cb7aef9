//! The rules as data: the built-in files, and a site's own. `docs/health.md` describes the format.

use std::{
    collections::{BTreeMap, HashSet},
    fmt,
    str::FromStr,
    sync::{Arc, LazyLock, OnceLock},
    time::Duration,
};

use regex::bytes::{Regex, RegexBuilder, RegexSet, RegexSetBuilder};
use serde::{Deserialize, Deserializer, de::Error};
use strum::VariantNames;

use super::{Action, PartKind};
use crate::cluster::{pasted::pattern, words};

const BUILT_IN: [&str; 4] = [
    include_str!("../../../rules/kernel.yaml"),
    include_str!("../../../rules/nvidia.yaml"),
    include_str!("../../../rules/hardware.yaml"),
    include_str!("../../../rules/reasons.yaml"),
];
const MAX_RULES: usize = 500;
const MAX_COMPILED_BYTES: usize = 256 << 10;

/// Where a line comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Topic {
    Kernel,
    Gpu,
    Disk,
    Port,
    Dimm,
    Bmc,
    /// What a node lacks that it once had.
    Missing,
    /// Why it was taken out of service.
    Reason,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    format: u32,
    #[serde(default)]
    sources: BTreeMap<String, String>,
    rules: Vec<Rule>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Rule {
    pub id: String,
    #[serde(rename = "in", deserialize_with = "word")]
    topic: Topic,
    #[serde(rename = "match")]
    pub pattern: Pattern,
    pub followed_by: Option<Pattern>,
    #[serde(default, deserialize_with = "word")]
    pub part: PartKind,
    #[serde(default)]
    pub says: String,
    #[serde(deserialize_with = "word")]
    pub action: Action,
    #[serde(default)]
    pub advice: String,
    pub source: String,
    pub repair_above: Option<u64>,
    #[serde(default)]
    pub ends: Vec<String>,
    #[serde(default, with = "humantime_serde")]
    pub counts_for: Option<Duration>,
    #[serde(default)]
    pub gpu_reset: bool,
}

fn word<'de, D: Deserializer<'de>, T: FromStr + VariantNames>(from: D) -> Result<T, D::Error> {
    let text = String::deserialize(from)?;
    let unknown =
        |_| D::Error::custom(format!("`{}` is none of {}", words::shorten(&text, 40), T::VARIANTS.join(", ")));
    text.trim().parse().map_err(unknown)
}

/// Compiled when it is first needed, since most lines match no rule.
#[derive(Clone, Deserialize)]
#[serde(from = "String")]
pub(super) struct Pattern(String, OnceLock<Regex>);

impl From<String> for Pattern {
    fn from(source: String) -> Self {
        Self(source, OnceLock::new())
    }
}

impl Pattern {
    fn compile(&self) -> Result<Regex, regex::Error> {
        RegexBuilder::new(&self.0).unicode(false).size_limit(MAX_COMPILED_BYTES).build()
    }

    pub fn regex(&self) -> &Regex {
        self.1.get_or_init(|| self.compile().expect("a site's patterns are checked when read, and ours by a test"))
    }
}

#[derive(Default)]
struct OfTopic {
    rules: Vec<Rule>,
    set: OnceLock<RegexSet>,
}

#[derive(Clone)]
pub struct Rules(Arc<[OfTopic; Topic::VARIANTS.len()]>);

impl fmt::Debug for Rules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} rules", self.0.iter().map(|topic| topic.rules.len()).sum::<usize>())
    }
}

impl Default for Rules {
    fn default() -> Self {
        static USUAL: LazyLock<Rules> = LazyLock::new(|| Rules::of(built_in()));
        USUAL.clone()
    }
}

fn built_in() -> Vec<Rule> {
    BUILT_IN.iter().flat_map(|text| parse(text).expect("a test reads the built-in rules")).collect()
}

fn parse(text: &str) -> Result<Vec<Rule>, String> {
    let mut file: File = serde_saphyr::from_str(text.trim_start_matches('\u{feff}')).map_err(|why| why.to_string())?;
    if file.format != 1 {
        return Err(format!("it has format {}, and this release reads format 1", file.format));
    }
    for rule in &mut file.rules {
        rule.source = file.sources.get(&rule.source).unwrap_or(&rule.source).clone();
    }
    Ok(file.rules)
}

fn check(rules: &[Rule], others: &[Rule]) -> Result<(), String> {
    if rules.len() > MAX_RULES {
        return Err(format!("it has more than {MAX_RULES} rules"));
    }
    let mut ids = HashSet::new();
    for rule in rules {
        let wrong = |why: String| format!("the rule `{}` {why}", words::shorten(&rule.id, 60));
        if !ids.insert(&rule.id) {
            return Err(wrong("is there twice".into()));
        }
        let patterns = [&rule.pattern].into_iter().chain(&rule.followed_by).map(Pattern::compile);
        let patterns =
            patterns.collect::<Result<Vec<_>, _>>().map_err(|why| wrong(format!("has a bad pattern: {why}")))?;
        let captures = |name: &str| patterns.iter().any(|one| one.capture_names().any(|own| own == Some(name)));
        let texts = format!("{} {}", rule.says, rule.advice);
        if let Some(name) = pattern!(r"\$([a-z]+)").captures_iter(&texts).find(|name| !captures(&name[1])) {
            return Err(wrong(format!("uses {}, which its pattern does not capture", &name[0])));
        }
        if let Some(id) = rule.ends.iter().find(|id| rules.iter().chain(others).all(|other| other.id != **id)) {
            return Err(wrong(format!("ends `{id}`, which is no rule")));
        }
        if rule.says.trim().is_empty() && rule.action != Action::None {
            return Err(wrong("has an action, so it needs `says`".into()));
        }
    }
    Ok(())
}

impl Rules {
    /// A site's rules are tried first, and replace built-in ones with the same id.
    pub fn with_site(text: &str) -> Result<Self, String> {
        let (own, mut usual) = (parse(text)?, built_in());
        check(&own, &usual)?;
        usual.retain(|rule| own.iter().all(|other| other.id != rule.id));
        Ok(Self::of([own, usual].concat()))
    }

    fn of(rules: Vec<Rule>) -> Self {
        let mut topics: [OfTopic; Topic::VARIANTS.len()] = Default::default();
        rules.into_iter().for_each(|rule| topics[rule.topic as usize].rules.push(rule));
        Self(Arc::new(topics))
    }

    /// In the order in which they are tried.
    pub(super) fn matching(&self, topic: Topic, line: &str) -> Vec<&Rule> {
        let OfTopic { rules, set } = &self.0[topic as usize];
        let set = set.get_or_init(|| {
            let mut builder = RegexSetBuilder::new(rules.iter().map(|rule| &rule.pattern.0));
            builder.unicode(false).size_limit(usize::MAX).dfa_size_limit(16 << 20).build().expect("each compiles alone")
        });
        set.matches(line.as_bytes()).iter().map(|at| &rules[at]).collect()
    }

    pub fn knows(&self, topic: Topic, line: &str) -> bool {
        self.matching(topic, line).iter().any(|rule| !rule.says.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OWN: &str = "format: 1\nrules:\n- {id: fpga, in: kernel, match: 'fpga (?<name>[0-9]) died', part: device,\n   \
                       says: has died, action: repair, source: our wiki}\n";

    #[test]
    fn every_built_in_rule_is_sound_and_cites_its_source() {
        let rules = built_in();
        assert_eq!(check(&rules, &[]), Ok(()));
        for rule in rules {
            assert!(rule.source.starts_with("https://") || rule.source == "nodetriage", "{}", rule.id);
            assert!(
                rule.action == Action::None || rule.topic == Topic::Reason || !rule.advice.is_empty(),
                "{}",
                rule.id
            );
        }
    }

    #[test]
    fn a_sites_rule_comes_first_however_its_file_was_saved() {
        let saved = format!("\u{feff}\r\n{}", OWN.replace('\n', "\r\n").replace("repair", "' Repair'"));
        for text in [OWN, &saved] {
            let rules = Rules::with_site(text).unwrap();
            let first = rules.matching(Topic::Kernel, "fpga 1 died: Kernel panic - not syncing: x")[0];
            assert_eq!((first.id.as_str(), first.action), ("fpga", Action::Repair));
        }
        let replaced = Rules::with_site(&OWN.replace("id: fpga", "id: panic")).unwrap();
        assert!(!replaced.knows(Topic::Kernel, "Kernel panic - not syncing: x"));
    }

    #[test]
    fn a_mistake_is_named() {
        for (from, to, why) in [
            ("[0-9])", "[0-9]", "`fpga` has a bad pattern"),
            ("[0-9])", "[0-9]{999}{999})", "`fpga` has a bad pattern"),
            ("has died", "has $died", "uses $died"),
            ("repair", "mend", "none of none, watch"),
            ("source:", "ends: [x], source:", "ends `x`"),
            (", source: our wiki", "", "source"),
            ("format: 1", "format: 2", "reads format 1"),
        ] {
            let said = Rules::with_site(&OWN.replace(from, to)).unwrap_err();
            assert!(said.contains(why), "{said}");
        }
    }
}
