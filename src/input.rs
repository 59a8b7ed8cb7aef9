//! Fields as people type them.

use std::{str::FromStr, sync::LazyLock};

use chrono::{Datelike, NaiveDate, TimeDelta};
use chrono_tz::Tz;
use regex::Regex;

use crate::{
    cluster::{Time, words},
    error::{Error, Result},
};

const MAX_TEXT: usize = 20_000;
const MAX_LINE: usize = 300;

/// Free text, or `None` if the field was left blank.
pub fn optional_text(label: &str, typed: &str) -> Result<Option<String>> {
    let text = words::text(typed.as_bytes()).replace("\r\n", "\n").trim_start_matches('\u{feff}').trim().to_owned();
    if text.chars().count() > MAX_TEXT {
        return Err(Error::invalid(format!(
            "The {label} is over {MAX_TEXT} characters. Attach it as evidence instead."
        )));
    }
    Ok((!text.is_empty()).then_some(text))
}

pub fn text(label: &str, typed: &str) -> Result<String> {
    optional_text(label, typed)?.ok_or_else(|| missing(label))
}

pub fn optional_line(label: &str, typed: &str) -> Result<Option<String>> {
    let line = words::shorten(typed.trim_start_matches('\u{feff}'), MAX_LINE);
    if line.chars().count() > MAX_LINE {
        return Err(Error::invalid(format!("The {label} is over {MAX_LINE} characters.")));
    }
    Ok((!line.is_empty()).then_some(line))
}

pub fn line(label: &str, typed: &str) -> Result<String> {
    optional_line(label, typed)?.ok_or_else(|| missing(label))
}

pub fn choice<T: FromStr + strum::VariantArray + ToString>(label: &str, typed: &str) -> Result<T> {
    typed.trim().replace([' ', '_'], "-").parse().map_err(|_| {
        let choices: Vec<_> = T::VARIANTS.iter().map(T::to_string).collect();
        Error::invalid(format!("The {label} must be one of: {}.", choices.join(", ")))
    })
}

pub fn date(typed: &str) -> Result<NaiveDate> {
    let plain = words::shorten(&typed.replace(['-', '/', '.', ','], " "), 40);
    // Dots put the day first wherever they are used. Slashes do not.
    let month_first = if typed.contains('.') { "%b %d %Y" } else { "%m %d %Y" };
    let formats = ["%Y %m %d", "%d %m %Y", "%d %B %Y", "%B %d %Y", month_first];
    let dates = formats.iter().filter_map(|format| NaiveDate::parse_from_str(&plain, format).ok());
    let mut dates = std::collections::BTreeSet::from_iter(dates.filter(|date| (1970..3000).contains(&date.year())));
    match (dates.pop_first(), dates.pop_first()) {
        (Some(date), None) => Ok(date),
        (Some(one), Some(other)) => {
            Err(Error::invalid(format!("{plain:?} could be {one} or {other}. Write it that way.")))
        }
        (None, _) => Err(Error::invalid("Write the date as year-month-day, such as 2027-01-31.")),
    }
}

/// Nothing is guessed: schedulers differ on whether `48` is seconds or minutes, and on `48:00`.
pub fn duration(label: &str, typed: &str) -> Result<TimeDelta> {
    let plain = words::shorten(typed, 40).to_lowercase();
    let refuse =
        |why: &str| Error::invalid(format!("The {label} “{plain}” {why}. Write it like 48h, 2 days or 48:00:00."));
    let length = match plain.matches(':').count() {
        0 if plain.replace(',', ".").parse::<f64>().is_ok() => {
            return Err(refuse("has no unit: Torque would read it as seconds, and Slurm as minutes"));
        }
        1 => return Err(refuse("could be hours and minutes, or minutes and seconds")),
        0 => humantime::parse_duration(&plain).ok().and_then(|length| TimeDelta::from_std(length).ok()),
        _ => words::parse_clock(&plain.replace('-', ":")),
    };
    match length {
        Some(length) if length.num_seconds() > 0 && length.num_days() <= 365 => Ok(length),
        Some(_) => Err(refuse("must be from a second to a year")),
        None => Err(refuse("cannot be read")),
    }
}

/// A date with or without a time of day, in `zone` unless it says UTC or has an offset.
pub fn time(label: &str, typed: &str, zone: Tz, now: Time) -> Result<Time> {
    static CLOCK: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?:^|[ ,t])(?:at )?([0-9]{1,2}):([0-9]{2})(?::([0-9]{2}))? ?(am|pm)?(?: ?(utc|z)\b)?";
        Regex::new(pattern).expect("the pattern is valid")
    });
    let plain = words::shorten(typed, 60).to_lowercase();
    let refuse = |why: &str| Error::invalid(format!("The {label} “{plain}” {why}."));
    if let Some(length) = plain.strip_prefix('+').or(plain.strip_prefix("in ")) {
        return Ok(now + duration(label, length)?);
    }
    if let Some(time) = (plain == "now").then_some(now).or(plain.to_uppercase().parse().ok()) {
        return Ok(time);
    }
    let clock = CLOCK.captures(&plain);
    let part = |at| clock.as_ref().and_then(|clock| clock.get(at)).map_or("", |part| part.as_str());
    let [hour, minute, second] = [1, 2, 3].map(|at| part(at).parse().unwrap_or(0));
    let hour = match part(4) {
        "am" if hour <= 12 => hour % 12,
        "pm" if hour <= 12 => hour % 12 + 12,
        _ => hour,
    };
    let zone = if part(5).is_empty() { zone } else { Tz::UTC };
    let today = now.with_timezone(&zone).date_naive();
    let day = match CLOCK.replace(&plain, "").trim_matches([' ', ',', '_']) {
        "" | "today" => today,
        "tomorrow" => today + TimeDelta::days(1),
        // Maui's own form, such as 14:30_06/20/27, has the month first.
        day if plain.contains('_') => {
            NaiveDate::parse_from_str(day, "%m/%d/%y").map_err(|_| refuse("needs month, day and year"))?
        }
        day => date(day).map_err(|why| Error::invalid(format!("The {label} cannot be read. {why}")))?,
    };
    let local = day.and_hms_opt(hour, minute, second).ok_or_else(|| refuse("has no such time of day"))?;
    let unclear = || refuse(&format!("is skipped or comes twice in {zone}, as the clocks change; write it in UTC"));
    Ok(local.and_local_timezone(zone).single().ok_or_else(unclear)?.to_utc())
}

fn missing(label: &str) -> Error {
    Error::invalid(format!("The {label} is missing."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_date_may_be_spelt_in_any_way_that_is_not_ambiguous() {
        for typed in
            [" 2027-01-15 ", "2027/1/15", "15.01.2027", "15/1/2027", "1/15/2027", "15 jan 2027", "January 15, 2027"]
        {
            assert_eq!(date(typed).unwrap().to_string(), "2027-01-15", "{typed}");
        }
        assert_eq!(date("1.2.2027").unwrap().to_string(), "2027-02-01");
        assert!(date("1/2/2027").unwrap_err().to_string().contains("2027-01-02 or 2027-02-01"));
        assert!(date("1/2/27").is_err() && date("2027-02-30").is_err());
    }

    #[test]
    fn a_duration_needs_its_units() {
        for typed in [" 48H ", "48 hours", "2 Days", "1d 24h", "48:00:00", "2-00:00:00", "2:00:00:00", "2880min"] {
            assert_eq!(duration("limit", typed).unwrap(), TimeDelta::hours(48), "{typed}");
        }
        for (typed, why) in [
            ("48", "no unit"),
            ("48:00", "could be"),
            ("0h", "must be"),
            ("9years", "must be"),
            ("long", "cannot"),
            ("1:2:3:4:5", "cannot"),
        ] {
            assert!(duration("limit", typed).unwrap_err().to_string().contains(why), "{typed}");
        }
    }

    #[test]
    fn a_time_is_read_in_the_clusters_zone() {
        let read = |typed| time("start", typed, Tz::CET, "2027-02-17T13:30:00Z".parse().unwrap());
        for typed in [
            "2027-02-18 14:30",
            "2027-02-18T14:30",
            "18.2.2027, 14:30:00",
            "Feb 18, 2027 at 2:30 PM",
            "14:30_02/18/27",
            "Tomorrow 14:30",
            "+1d",
            "in 24 hours",
            "2027-02-18 13:30 UTC",
            "2027-02-18T15:30:00+02:00",
        ] {
            assert_eq!(read(typed).unwrap().to_string(), "2027-02-18 13:30:00 UTC", "{typed}");
        }
        assert_eq!(read("1 August 2027").unwrap().to_string(), "2027-07-31 22:00:00 UTC");
        for typed in ["00:00_02/18", "2027-02-18 25:00", "2027-03-28 02:30", "1/2/2027", "2027-02-18 14:30 EST", "soon"]
        {
            assert!(read(typed).is_err(), "{typed}");
        }
    }

    #[test]
    fn text_loses_only_its_wrapping() {
        assert_eq!(text("note", "\u{feff} a\r\n\r\n  b\0 \r\n").unwrap(), "a\n\n  b\u{fffd}");
        assert_eq!(line("title", " a\r\nb ").unwrap(), "a b");
        assert!(text("note", " \r\n").is_err() && line("title", &"x".repeat(301)).is_err());
    }
}
