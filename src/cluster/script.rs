//! A site's own script, as a plan shows it and as the configuration vouches for it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Effect, shell, words};

/// What the admin says each script does, by the SHA-256 of its text.
#[derive(Clone, Debug, Default)]
pub struct Vouched(pub BTreeMap<String, Effect>);

impl Vouched {
    pub fn script(&self, text: &str) -> SiteScript {
        let sha256 = words::sha256(text.as_bytes());
        let effect = self.0.get(&sha256).copied().unwrap_or(Effect::Destroy);
        SiteScript { text: text.into(), sha256, effect }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct SiteScript {
    pub text: String,
    pub sha256: String,
    /// `destroy` unless the configuration vouches for this text.
    pub effect: Effect,
}

impl SiteScript {
    /// `None` if its first line asks for anything but a shell.
    pub fn shell_for(text: &str) -> Option<&'static str> {
        let Some(first) = text.lines().next().and_then(|line| line.strip_prefix("#!")) else { return Some("sh") };
        let program = first.trim().rsplit(['/', ' ']).next();
        ["sh", "bash"].into_iter().find(|shell| Some(*shell) == program)
    }

    /// Holds the text in a variable, so that none of it is read by the shell that guards it.
    pub fn definition(&self) -> String {
        format!("{}={}", self.variable(), shell::quote(&self.text))
    }

    /// `values` are `NAME=value`, and reach the script as its environment.
    pub fn command(&self, values: &[String]) -> String {
        let shell = Self::shell_for(&self.text).unwrap_or("sh");
        format!("{} {shell} -c \"${}\" site-script", shell::line("env", values), self.variable())
    }

    fn variable(&self) -> String {
        format!("script_{}", &self.sha256[..12])
    }
}
