//! A ClassAd as `-json` prints it. Users can set most attributes of their jobs to anything, so a
//! value of the wrong type counts as absent.

use std::collections::HashMap;

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::cluster::{Time, words};

/// Names and unparsed values lie end to end in one text, because a pool has 100,000 of these.
#[derive(Clone, Debug, Default)]
pub struct Ad {
    text: Box<str>,
    /// Where each attribute's name starts, where its value starts, and where that ends.
    places: Box<[[u32; 3]]>,
}

impl Ad {
    /// No match prints nothing at all. Each value is parsed apart, so that one which is nested too
    /// deeply costs only itself.
    pub fn list(text: &str) -> serde_json::Result<Vec<Self>> {
        let ads: Vec<&RawValue> = if text.trim().is_empty() { Vec::new() } else { serde_json::from_str(text)? };
        ads.into_iter().map(|ad| Self::parse(ad.get())).collect()
    }

    fn parse(json: &str) -> serde_json::Result<Self> {
        let attributes: HashMap<String, &RawValue> = serde_json::from_str(json)?;
        let mut text =
            String::with_capacity(attributes.iter().map(|(name, value)| name.len() + value.get().len()).sum());
        let place = |(name, value): (&String, &&RawValue)| {
            let start = text.len();
            text.extend([name, value.get()]);
            [start, start + name.len(), text.len()].map(|at| at as u32)
        };
        Ok(Self { places: attributes.iter().map(place).collect(), text: text.into() })
    }

    /// Of two attributes with one name, the later counts.
    pub fn set<'a>(&mut self, attributes: impl IntoIterator<Item = (&'a str, serde_json::Value)>) {
        let (mut text, mut places) = (String::from(std::mem::take(&mut self.text)), Vec::new());
        for (name, value) in attributes {
            let start = text.len();
            text.extend([name, &value.to_string()]);
            places.push([start, start + name.len(), text.len()].map(|at| at as u32));
        }
        let places = places.into_iter().rev().chain(self.places.iter().copied()).collect();
        *self = Self { places, text: text.into() };
    }

    /// Attribute names ignore letter case.
    fn get<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        let mut places = self.places.iter().map(|place| place.map(|at| at as usize));
        let [_, start, end] = places.find(|&[start, end, _]| self.text[start..end].eq_ignore_ascii_case(name))?;
        serde_json::from_str(&self.text[start..end]).ok()
    }

    /// An expression is not text.
    pub fn text(&self, name: &str) -> Option<String> {
        let text = self.get::<String>(name).filter(|text| !text.is_empty() && !text.starts_with("/Expr("))?;
        Some(words::text(text.as_bytes()))
    }

    pub fn real(&self, name: &str) -> Option<f64> {
        self.get(name)
    }

    pub fn number(&self, name: &str) -> Option<u64> {
        self.real(name).filter(|number| *number >= 0.0).map(|number| number as u64)
    }

    pub fn time(&self, name: &str) -> Option<Time> {
        let seconds = self.number(name).filter(|seconds| (1..1 << 34).contains(seconds))?;
        Time::from_timestamp(seconds as i64, 0)
    }

    pub fn is(&self, name: &str) -> bool {
        self.get(name) == Some(true)
    }

    pub fn is_not(&self, name: &str) -> bool {
        self.get(name) == Some(false)
    }
}
