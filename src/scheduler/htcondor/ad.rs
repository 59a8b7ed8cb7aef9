//! A ClassAd as `-json` prints it. Users can set most attributes of their jobs to anything, so a
//! value of the wrong type counts as absent.

use std::collections::HashMap;

use serde_json::{Map, Value, value::RawValue};

use crate::cluster::{Time, words};

#[derive(Clone, Debug, Default)]
pub struct Ad(Map<String, Value>);

impl Ad {
    /// No match prints nothing at all. Each value is parsed apart, so that one which is nested too
    /// deeply costs only itself. Attribute names ignore letter case.
    pub fn list(text: &str) -> serde_json::Result<Vec<Self>> {
        let ads: Vec<HashMap<String, &RawValue>> =
            if text.trim().is_empty() { Vec::new() } else { serde_json::from_str(text)? };
        let attribute =
            |(name, value): (String, &RawValue)| Some((name.to_lowercase(), serde_json::from_str(value.get()).ok()?));
        Ok(ads.into_iter().map(|ad| Self(ad.into_iter().filter_map(attribute).collect())).collect())
    }

    fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(&name.to_lowercase())
    }

    /// An expression is not text.
    pub fn text(&self, name: &str) -> Option<String> {
        let text = self.get(name)?.as_str().filter(|text| !text.is_empty() && !text.starts_with("/Expr("))?;
        Some(words::text(text.as_bytes()))
    }

    pub fn real(&self, name: &str) -> Option<f64> {
        self.get(name)?.as_f64()
    }

    pub fn number(&self, name: &str) -> Option<u64> {
        self.real(name).filter(|number| *number >= 0.0).map(|number| number as u64)
    }

    pub fn time(&self, name: &str) -> Option<Time> {
        let seconds = self.number(name).filter(|seconds| (1..1 << 34).contains(seconds))?;
        Time::from_timestamp(seconds as i64, 0)
    }

    pub fn is(&self, name: &str) -> bool {
        self.get(name) == Some(&Value::Bool(true))
    }

    pub fn is_not(&self, name: &str) -> bool {
        self.get(name) == Some(&Value::Bool(false))
    }
}
