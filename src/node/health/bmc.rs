//! `ipmitool sel elist`.

use chrono::NaiveDateTime;

use crate::cluster::{
    Time,
    health::{Sight, When},
    pasted::pattern,
};

pub fn is_event(text: &str) -> bool {
    pattern!(
        r"^\s*[0-9a-fA-F]{1,4} *\| *([0-9/.-]{8,10}|Pre-Init[A-Za-z -]*|OEM record [0-9a-f]+|Linux kernel panic).*\|"
    )
    .is_match(text)
}

/// By the BMC's clock, in whatever zone ipmitool shows that.
fn time(text: &str) -> Option<NaiveDateTime> {
    let found = pattern!(r"([0-9]{2}/[0-9]{2})/(?:20)?([0-9]{2})[ |]+([0-9:]{8})( [AP]M)?").captures(text)?;
    let half = found.get(4).map_or("", |half| half.as_str());
    let format = if half.is_empty() { "%m/%d/%y %T" } else { "%m/%d/%y %I:%M:%S %p" };
    NaiveDateTime::parse_from_str(&format!("{}/{} {}{half}", &found[1], &found[2], &found[3]), format).ok()
}

/// The first line has the BMC's present time, by which each event gets its age.
pub fn sights(text: &str, now: Time, booted: Option<Time>) -> Vec<Sight<'_>> {
    let clock = text.lines().find(|line| !is_event(line) && time(line).is_some()).and_then(time);
    let when = |line: &str| match time(line).zip(clock).map(|(at, clock)| clock - at) {
        _ if !is_event(line) => When::Now,
        Some(age) if age.num_minutes() < 0 => When::Undated,
        Some(age) if booted.is_some_and(|booted| now - age < booted) => When::EarlierBoot(now - age),
        Some(age) => When::At(now - age),
        None => When::Undated,
    };
    text.lines().map(|line| Sight::new(line, when(line))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_is_dated_by_its_age_however_wrong_the_bmcs_clock_is() {
        let text = "01/01/2000 03:00:00\n 1 | 01/01/00 | 01:00:00 UTC | a | b\n 2 | 01/01/2000 | 02:59:00 AM CET | a | b\n \
                    3 | Pre-Init | 0000000012 | a | b\n 4 | 12/27/26 | 11:46:53 | a | b";
        let (now, minutes) = (chrono::Utc::now(), chrono::TimeDelta::minutes);
        let found = Vec::from_iter(sights(text, now, Some(now - minutes(60))).iter().skip(1).map(|sight| sight.when));
        assert_eq!(
            found,
            [When::EarlierBoot(now - minutes(120)), When::At(now - minutes(1)), When::Undated, When::Undated]
        );
    }
}
