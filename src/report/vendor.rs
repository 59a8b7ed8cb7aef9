//! One node's case for its vendor. It is made from the verdicts alone, so it holds nothing of other nodes or of users.

use sqlx::{PgConnection, types::Json};

use super::{Document, Part, Redactor};
use crate::{
    cluster::{
        Settings, Time,
        health::{Action, Verdict},
        pasted::pattern,
    },
    config::Site,
    error::{Error, Result},
    gate::State,
    health::{self, StoredFault},
    incident::Incident,
    node::health::Examined,
};

/// What is worth telling of our changes, in words that name no other node and no job.
const TRIED: [(&str, &str); 7] = [
    ("scheduler.drain", "Taken out of service"),
    (health::GPU_RESET, "GPU reset with nvidia-smi"),
    ("reboot.reboot", "Rebooted"),
    ("reboot.power_cycle", "Power-cycled"),
    ("reboot.start_burn_in", "Burn-in started"),
    ("reboot.online", "Put online for test jobs"),
    ("scheduler.resume", "Put back in service"),
];

pub async fn case(
    db: &mut PgConnection,
    incident: &Incident,
    node: &str,
    settings: &Settings,
    site: &Site,
) -> Result<String> {
    let query = sqlx::query!(
        r#"SELECT at, own AS "own!: Json<Examined>" FROM readings, jsonb_array_elements(facts->'nodes') AS own
         WHERE incident_id = $1 AND probe = 'node.health' AND own->>'node' = $2 ORDER BY id DESC"#,
        incident.id.0,
        node,
    );
    let readings = query.map(|row| (row.at, row.own.0)).fetch_all(&mut *db).await?;
    // A reset clears what it was for, so each part has the last verdict that there was on it.
    let mut verdicts = indexmap::IndexMap::new();
    for (at, examined) in &readings {
        for verdict in examined.verdicts.iter().filter(|verdict| verdict.is_for_the_vendor()) {
            let known = verdicts.entry(verdict.part.key()).or_insert((*at, verdict));
            *known = if verdict.action() > known.1.action() { (*at, verdict) } else { *known };
        }
    }
    let Some((last_at, last)) = readings.first().filter(|_| !verdicts.is_empty()) else {
        return Err(Error::NotFound("reading of a hardware fault on that node"));
    };
    let make = readings.iter().map(|(_, examined)| &examined.make).find(|make| !make.is_empty());
    let facts =
        vec![("Site", site.name.clone().unwrap_or_default()), ("Our reference", format!("incident {}", incident.id))];
    let mut document = Document::new(format!("Hardware fault on {node}"), facts);
    document.add(
        "node",
        "The machine",
        make.into_iter().flatten().map(|(name, value)| Part::Item(format!("{name}: {value}"))),
    );
    let history = health::faults(db, &incident.cluster, &[node.into()]).await?;
    for (at, verdict) in verdicts.values() {
        document.add("part", verdict.part.title(), about(verdict, *at, &history, settings));
    }
    let since = history.iter().filter(|fault| verdicts.contains_key(&fault.part)).map(|fault| fault.seen_at).min();
    document.add(
        "tried",
        "What was tried",
        tried(db, incident, node, since.unwrap_or(incident.opened_at), settings).await?,
    );
    let now = Vec::from_iter(
        last.verdicts.iter().filter(|verdict| verdict.is_for_the_vendor()).map(|verdict| verdict.part.title()),
    );
    let now =
        if now.is_empty() { "no fault in its hardware".into() } else { format!("a fault on: {}", now.join("; ")) };
    document.add(
        "now",
        "The last reading",
        [Part::Paragraph(format!("At {}, it showed {now}.", settings.time(Some(*last_at))))],
    );
    let gaps = last.not_checked.iter().chain(&last.unread).map(|(what, why)| Part::Item(format!("{what}: {why}")));
    document.add("unchecked", "Not checked", gaps);
    let address = site.contact.clone().or(site.mail_from.as_ref().map(ToString::to_string));
    document.add("contact", "Contact", address.map(Part::Paragraph));
    Ok(document.redacted(&Redactor::for_incidents(db, &[incident.id]).await?).text())
}

fn about(verdict: &Verdict, at: Time, history: &[StoredFault], settings: &Settings) -> Vec<Part> {
    let faults = || verdict.faults.iter().filter(|fault| ![Action::Job, Action::Storage].contains(&fault.action));
    let known = [
        ("Model", &verdict.part.model),
        ("Serial number", &verdict.part.serial),
        ("Driver or firmware", &verdict.part.version),
    ];
    let mut parts = Vec::from_iter(
        known.iter().filter_map(|(name, value)| Some(Part::Item(format!("{name}: {}", value.as_ref()?)))),
    );
    parts.push(Part::Paragraph(format!(
        "Read at {}. The action is {}. {}",
        settings.time(Some(at)),
        verdict.action(),
        verdict.advice()
    )));
    for fault in faults() {
        parts.push(Part::Paragraph(format!(
            "It {}. The rule is from {}",
            without_users(&fault.clause()),
            fault.source
        )));
        parts.push(Part::Verbatim(without_users(&fault.lines.join("\n"))));
    }
    let is_replaced = |fault: &StoredFault| {
        fault.serial.is_some() && verdict.part.serial.is_some() && fault.serial != verdict.part.serial
    };
    let own = history.iter().filter(|fault| fault.part == verdict.part.key() && !is_replaced(fault));
    let own = own.filter(|fault| ![Action::Job, Action::Storage].contains(&fault.action));
    let line = |fault: &StoredFault| {
        Part::Item(format!(
            "{}: {} ({}), incident {}",
            settings.time(Some(fault.seen_at)),
            fault.rule,
            fault.action,
            fault.incident_id
        ))
    };
    parts.push(Part::Paragraph("Its history here, with one line for each boot or reset:".into()));
    parts.extend(own.map(line));
    parts
}

/// The kernel names the process that happened to meet the fault.
fn without_users(text: &str) -> String {
    let process = pattern!(
        r"pid=.*?name=[^,\n]*,|pid=[^,\n]*,|task .{1,32}:[0-9]+|kept .{1,32} \(pid [0-9]+\)|\[[^\[\]\n]{1,32}:[0-9]+\]|Killing .{1,32}:[0-9]+"
    );
    process.replace_all(text, "[process]").into()
}

async fn tried(
    db: &mut PgConnection,
    incident: &Incident,
    node: &str,
    since: Time,
    settings: &Settings,
) -> Result<Vec<Part>> {
    let query = sqlx::query!(
        r#"SELECT operation, state, sent_at FROM changes JOIN incidents ON incidents.id = incident_id
         WHERE cluster = $1 AND changes.nodes @> ARRAY[$2] AND (sent_at > $3 OR (incident_id = $4 AND sent_at IS NOT NULL))
         ORDER BY sent_at"#,
        &incident.cluster,
        node,
        since,
        incident.id.0,
    );
    let changes = query.fetch_all(db).await?;
    let lines = changes.iter().filter_map(|change| {
        let (_, what) = TRIED.iter().find(|(operation, _)| *operation == change.operation)?;
        Some(Part::Item(format!(
            "{}: {what}{}",
            settings.time(change.sent_at),
            match change.state {
                State::Succeeded => "",
                State::Failed => ", without success",
                _ => ", with no known outcome",
            }
        )))
    });
    let lines = Vec::from_iter(lines);
    Ok(if lines.is_empty() {
        vec![Part::Paragraph("Nothing has been done through this service.".into())]
    } else {
        lines
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_line_keeps_the_name_of_a_users_process() {
        for line in [
            "NVRM: Xid (PCI:0000:05:00): 79, pid=1234, name=secret, GPU has fallen off the bus.",
            "INFO: task secret:1234 blocked for more than 120 seconds.",
            "watchdog: BUG: soft lockup - CPU#3 stuck for 22s! [secret:1234]",
            "MCE: Killing secret:1234 due to hardware memory corruption",
            "kept secret (pid 1234) blocked in its driver",
        ] {
            let left = without_users(line);
            assert!(!left.contains("secret") && !left.contains("1234") && left.len() > 20, "{left}");
        }
    }
}
