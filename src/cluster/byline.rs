//! The words in a scheduler's reason that name our incident.

use super::{IncidentId, pasted::pattern};

pub fn of(incident: IncidentId) -> String {
    format!("nodetriage incident {incident}")
}

/// For a scheduler that shows only the start of a reason. The number stays first, because Slurm and NHC each take a
/// reason that begins like one of theirs for their own. Any other text comes back as it is.
pub fn reason_first(signed: &str) -> String {
    pattern!("(?s)^nodetriage incident ([0-9]+): (.*)").replace(signed, "#$1 $2 (nodetriage)").into()
}

/// The incident that wrote this reason, in either form. A scheduler may have added its own words at the end.
pub fn incident_of(reason: &str) -> Option<IncidentId> {
    let found = pattern!(r"^(?:nodetriage incident ([0-9]+): |#([0-9]+) .* \(nodetriage\))").captures(reason)?;
    found.get(1).or(found.get(2))?.as_str().parse().ok().map(IncidentId)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_name_their_incident_and_no_other_text_does() {
        let signed = format!("{}: NHC: fan $1", of(IncidentId(12)));
        assert_eq!(reason_first(&signed), "#12 NHC: fan $1 (nodetriage)");
        for ours in [signed.clone(), reason_first(&signed), reason_first(&signed) + " : Not responding"] {
            assert_eq!(incident_of(&ours), Some(IncidentId(12)), "{ours}");
        }
        for theirs in ["#12 fan", "see nodetriage incident 12: fan"] {
            assert_eq!((incident_of(theirs), reason_first(theirs)), (None, theirs.into()));
        }
    }
}
