//! Follows an incident's runs, and puts their questions and plans to the person.

use std::{collections::HashMap, time::Duration};

use reqwest::StatusCode;
use serde_json::{Value, json};

use super::{
    Ending,
    api::{Api, Refusal, items, text},
    show,
    terminal::Terminal,
};

const LOOK_EVERY: Duration = Duration::from_millis(500);

pub struct Work<'a> {
    pub api: &'a Api,
    pub terminal: &'a Terminal,
    pub yes: bool,
    pub id: String,
}

/// The last part of a step's route, and the body. `None` leaves the step to someone else.
type Deed = Option<(&'static str, Value)>;

fn is_live(run: &Value) -> bool {
    ["active", "waiting", "paused"].contains(&&*text(&run["status"]))
}

/// These runs, and all that they have started.
fn family<'a>(incident: &'a Value, tops: &[Value]) -> Vec<&'a Value> {
    let (mut family, mut steps) = (Vec::new(), Vec::new());
    for run in items(&incident["runs"]) {
        if tops.contains(&run["id"]) || steps.contains(&&run["parent_step"]) {
            steps.extend(items(&run["steps"]).iter().map(|step| &step["id"]));
            family.push(run);
        }
    }
    family
}

/// Whether `--yes` covers it. What a destructive script of the site would lose is not known.
fn is_plain(change: &Value, is_a_reboot: bool) -> bool {
    // A reboot's step waits only if the gate has left its warning to a person.
    let is_grave = is_a_reboot || change["effect"] == "destroy";
    show::of_targets(change, "loss").chain(show::of_targets(change, "other_reasons")).next().is_none()
        && ["missing_evidence", "held_by", "refusals"].iter().all(|field| items(&change[field]).is_empty())
        && change["lacks_cause"] == false
        && (!is_grave || show::of_targets(change, "warnings").next().is_none())
        && (change["script"].is_null() || change["effect"] != "destroy")
}

impl Work<'_> {
    /// Without a run, it takes all that are under way. Also returns the incident as it last was.
    pub async fn through(&self, run: Option<Value>) -> anyhow::Result<(Ending, Value)> {
        let read = async || self.api.get(&["incidents", &self.id], &[]).await;
        let mut incident = read().await?;
        let tops = run.map(|run| vec![run]).unwrap_or_else(|| {
            show::incident(&incident).iter().for_each(|line| self.terminal.say(line));
            let tops = || items(&incident["runs"]).iter().filter(|run| run["parent_step"].is_null());
            let latest = tops().next_back().filter(|_| !tops().any(is_live));
            tops().filter(|run| is_live(run)).chain(latest).map(|run| run["id"].clone()).collect()
        });
        let mut told = HashMap::new();
        loop {
            let runs = family(&incident, &tops);
            self.tell_news(&runs, &mut told);
            if !runs.iter().any(|run| is_live(run)) {
                // A question to many nodes goes on past those that do not answer.
                let is_unknown = |run: &Value| run["runbook"] == "fan-out" && run["steps"][0]["certainty"] == "unknown";
                let failed = runs
                    .iter()
                    .any(|run| tops.contains(&run["id"]) && (run["status"] != "succeeded" || is_unknown(run)));
                return Ok((if failed { Ending::Failed } else { Ending::Done }, incident));
            }
            let stopped = runs.iter().rev().filter(|run| is_live(run) && run["status"] != "active");
            let needs_a_person = |step: &&Value| {
                step["status"] == "failed" || step["question"].is_object() || step["change"].is_object()
            };
            if let Some(step) = stopped.filter_map(|run| items(&run["steps"]).last()).find(needs_a_person) {
                let Some((action, body)) = self.decide(&incident, step) else {
                    self.terminal.say(&format!("This waits for a person. Go on with: nodetriage work {}", self.id));
                    return Ok((if step["status"] == "failed" { Ending::Failed } else { Ending::Waits }, incident));
                };
                if let Err(error) =
                    self.api.post(&["incidents", &self.id, "steps", &text(&step["id"]), action], &body).await
                {
                    // A typo, or a colleague who was quicker: the step is shown again as it then is.
                    let can_go_on =
                        |own: &Refusal| [StatusCode::CONFLICT, StatusCode::UNPROCESSABLE_ENTITY].contains(&own.status);
                    if self.yes || !error.downcast_ref().is_some_and(can_go_on) {
                        return Err(error);
                    }
                    self.terminal.say(&error.to_string());
                }
            }
            for update in runs.iter().filter(|run| run["runbook"] == "rolling-update" && run["status"] == "active") {
                let progress =
                    self.api.get(&["incidents", &self.id, "runs", &text(&update["id"]), "progress"], &[]).await?;
                if progress["state"] == "paused" {
                    self.terminal
                        .say(&format!("The update is paused. {} Resume it on its page.", text(&progress["why"])));
                    return Ok((Ending::Waits, incident));
                }
            }
            tokio::time::sleep(LOOK_EVERY).await;
            incident = read().await?;
        }
    }

    fn tell_news(&self, runs: &[&Value], told: &mut HashMap<String, Vec<String>>) {
        let mut steps = Vec::from_iter(runs.iter().flat_map(|run| items(&run["steps"])));
        steps.sort_by_key(|step| step["id"].as_i64());
        for step in steps.into_iter().filter(|step| step["summary"] != "" && step["status"] != "waiting") {
            let failed = if step["status"] == "failed" { " (failed)" } else { "" };
            let lines =
                [vec![format!("{}{failed}: {}", text(&step["title"]), text(&step["summary"]))], show::tables(step)]
                    .concat();
            if told.insert(text(&step["id"]), lines.clone()).as_ref() != Some(&lines) {
                lines.iter().for_each(|line| self.terminal.say(line));
            }
        }
    }

    fn decide(&self, incident: &Value, step: &Value) -> Deed {
        let (change, none) = (&step["change"], json!({}));
        match (&*text(&step["status"]), &*text(&change["state"])) {
            ("failed", _) => self.terminal.agrees("Try it again?").then_some(("retry", none)),
            (_, "") => self.answer(incident, step),
            (_, "proposed") => self.confirm(incident, change),
            (_, "by-hand") => {
                for host in items(&change["hosts"]) {
                    self.terminal.say(&format!(
                        "Run this yourself on {}:\n{}",
                        text(&host["name"]),
                        text(&host["script"])
                    ));
                }
                self.terminal.agrees("Have you run it?").then_some(("read-back", none))
            }
            (_, state) => {
                self.terminal.say(&format!(
                    "{} ({state}). {} The incident's page has the rest.",
                    text(&change["title"]),
                    text(&change["notice"])
                ));
                None
            }
        }
    }

    fn answer(&self, incident: &Value, step: &Value) -> Deed {
        let (question, terminal) = (&step["question"], self.terminal);
        let (choices, advice) = (items(&question["choices"]), &question["recommendation"]);
        terminal.say(format!("\n{}\n{}", text(&step["title"]), text(&advice["grounds"])).trim_end());
        for (number, choice) in (1..).zip(choices) {
            let mark = if choice["id"] == advice["choice"] { " (recommended)" } else { "" };
            terminal.say(&format!("  {number}. {}{mark}", text(&choice["label"])));
            items(&choice["scripts"])
                .iter()
                .for_each(|script| terminal.say(&textwrap::indent(&text(script), "       ")));
        }
        let consent = choices.iter().find(|choice| choice["advance"] == true && items(&choice["scripts"]).is_empty());
        if let Some(consent) = consent.filter(|_| self.yes && step["step"] == "consent" && question["cause"] == false) {
            return Some(("answer", json!({"choice": consent["id"]})));
        }
        let choice = match choices {
            [] => terminal.agrees("Go on?").then_some(&Value::Null)?,
            _ => loop {
                let typed = terminal.ask_for_words("Type a number, or nothing to leave:")?;
                let numbered = typed.parse().ok().and_then(|number: usize| choices.get(number.checked_sub(1)?));
                if let Some(choice) =
                    numbered.or(choices.iter().find(|own| text(&own["id"]).eq_ignore_ascii_case(&typed)))
                {
                    break choice;
                }
            },
        };
        let mut body = json!({"choice": text(&choice["id"])});
        if choice["rows"] == true {
            let offered = Vec::from_iter(items(&question["rows"]).iter().map(text)).join(" ");
            let typed = terminal.ask_for_words(&format!("Which of {offered}?"))?;
            body["selected"] = typed.split([' ', ',']).filter(|key| !key.is_empty()).collect();
        }
        if choice["until"] == true {
            body["until"] = terminal.ask("Until which day (year-month-day)?")?.into();
        }
        if question["cause"] == true && incident["cause"].is_null() {
            body["cause"] = terminal.ask("What is the cause?")?.into();
        }
        Some(("answer", body))
    }

    fn confirm(&self, incident: &Value, change: &Value) -> Deed {
        let (terminal, mut body) = (self.terminal, json!({"plan_hash": change["plan_hash"]}));
        show::plan(change).iter().for_each(|line| terminal.say(line));
        if self.yes
            && is_plain(
                change,
                items(&incident["runs"]).iter().any(|run| is_live(run) && run["runbook"] == "reboot-node"),
            )
        {
            return Some(("confirm", body));
        }
        for (is_needed, field, question) in [
            (change["lacks_cause"] == true, "cause", "What is the cause?"),
            (
                !items(&change["missing_evidence"]).is_empty(),
                "waiver",
                "Why go on without that evidence? It goes into the report.",
            ),
            (!items(&change["held_by"]).is_empty(), "takeover", "Why take them from that incident?"),
        ] {
            if is_needed {
                body[field] = terminal.ask_for_words(question)?.into();
            }
        }
        let doubtful = items(&change["targets"]).iter().filter(|target| !items(&target["other_reasons"]).is_empty());
        let put_back = doubtful
            .map(|target| text(&target["key"]))
            .filter(|key| terminal.agrees(&format!("Put {key} back all the same?")));
        body["put_back"] = put_back.collect();
        let agrees = match change["effect"] == "destroy" {
            true => terminal.ask("This cannot be undone. Type yes to go on:")?.eq_ignore_ascii_case("yes"),
            false => terminal.agrees("Go on?"),
        };
        agrees.then_some(("confirm", body))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn yes_covers_nothing_that_a_person_must_weigh() {
        let plain = json!({"effect": "destroy", "lacks_cause": false, "targets": [{"loss": []}]});
        assert!(is_plain(&plain, false));
        for (field, value) in [
            ("targets", json!([{"loss": [{}]}])),
            ("targets", json!([{"other_reasons": ["fan"]}])),
            ("targets", json!([{"warnings": ["It hangs."]}])),
            ("missing_evidence", json!([{}])),
            ("held_by", json!([{}])),
            ("refusals", json!(["not yet"])),
            ("lacks_cause", json!(true)),
            ("script", json!({})),
        ] {
            let mut change = plain.clone();
            change[field] = value;
            assert!(!is_plain(&change, false), "{change}");
        }
    }
}
