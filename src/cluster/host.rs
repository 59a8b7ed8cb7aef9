use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// A name that is safe to hand to `ssh`: it cannot be an option, a pattern or shell syntax.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Host(String);

impl Host {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Host {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let name = name.trim();
        let plain = name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.len() <= 253
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        if plain {
            Ok(Self(name.to_owned()))
        } else {
            Err(format!("{name:?} is not a host name: use letters, digits, dots, dashes and underscores"))
        }
    }
}

impl TryFrom<String> for Host {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse()
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_patterns_and_shell_syntax_are_not_hosts() {
        for name in ["", "-oProxyCommand=x", "a b", "a;b", "$(id)", "node*", "root@head", "a\nb", "a/b"] {
            assert!(name.parse::<Host>().is_err(), "{name:?}");
        }
        assert_eq!(" wn-01.example.org ".parse::<Host>().unwrap().as_str(), "wn-01.example.org");
    }
}
