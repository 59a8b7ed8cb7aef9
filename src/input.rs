//! Fields as people type them.

use std::str::FromStr;

use chrono::{Datelike, NaiveDate};

use crate::{
    cluster::words,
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
    fn text_loses_only_its_wrapping() {
        assert_eq!(text("note", "\u{feff} a\r\n\r\n  b\0 \r\n").unwrap(), "a\n\n  b\u{fffd}");
        assert_eq!(line("title", " a\r\nb ").unwrap(), "a b");
        assert!(text("note", " \r\n").is_err() && line("title", &"x".repeat(301)).is_err());
    }
}
