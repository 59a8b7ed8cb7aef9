//! Single values, with messages that show a right one.

use std::{fmt::Display, str::FromStr, time::Duration};

use chrono_tz::{TZ_VARIANTS, Tz};
use serde::{Deserialize, Deserializer, de::Error};

pub struct Span(pub Duration);

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        // Lower case also keeps "5M" from meaning five months.
        let span =
            String::deserialize(input).ok().and_then(|text| humantime::parse_duration(&text.to_lowercase()).ok());
        // Some are bound as an INTERVAL, which PostgreSQL refuses with nanoseconds.
        match span.map(|span| Duration::new(span.as_secs(), span.subsec_micros() * 1000)) {
            Some(span) if (Duration::from_secs(1)..=Duration::from_hours(366 * 24)).contains(&span) => Ok(Self(span)),
            Some(_) => Err(D::Error::custom("the time must be between 1s and 366d")),
            None => Err(D::Error::custom("expected a time with its unit in quotes, such as \"30s\" or \"15min\"")),
        }
    }
}

pub struct Zone(pub Tz);

impl<'de> Deserialize<'de> for Zone {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let name = String::deserialize(input)?;
        let zone = TZ_VARIANTS.into_iter().find(|zone| zone.name().eq_ignore_ascii_case(name.trim()));
        zone.map(Self).ok_or_else(|| D::Error::custom("expected a time zone such as \"America/Chicago\""))
    }
}

pub fn choice<'de, D: Deserializer<'de>, T: FromStr + strum::VariantNames>(input: D) -> Result<T, D::Error> {
    let name = String::deserialize(input)?.trim().replace('_', "-");
    name.parse().map_err(|_| D::Error::custom(format!("expected one of {}", T::VARIANTS.join(", "))))
}

pub fn parsed<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(input: D) -> Result<Option<T>, D::Error> {
    String::deserialize(input)?.trim().parse().map(Some).map_err(D::Error::custom)
}

pub fn web_address<'de, D: Deserializer<'de>>(input: D) -> Result<Option<url::Url>, D::Error> {
    match url::Url::parse(&String::deserialize(input)?) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(Some(url)),
        _ => Err(D::Error::custom("expected an address such as \"https://triage.example.org\"")),
    }
}
