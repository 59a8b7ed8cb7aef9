//! The evidence for each of the reasons that Slurm itself gives a node.

use super::{ask, conf::Conf, daemon, setting};
use crate::cluster::{Background, Context, Node, Problem, Read, pasted::pattern, shell, words};

const LIBRARY: &str = include_str!("reasons.sh");
/// As slurm.conf and `slurmd -C` name them.
const COUNTS: [&str; 4] = ["CPUs", "SocketsPerBoard", "CoresPerSocket", "ThreadsPerCore"];

pub async fn background(cx: Context<'_>, node: &Node) -> Result<Background, Problem> {
    let reason = node.reason_text();
    if pattern!("Low (socket|CPUs)|CoreSpec differ|gres/").is_match(reason) {
        hardware(cx, node).await
    } else if pattern!("Low TmpDisk|SlurmdSpoolDir").is_match(reason) {
        folder(cx, node, if reason.contains("TmpDisk") { "TmpFS" } else { "SlurmdSpoolDir" }).await
    } else if pattern!("^(Epilog|Prolog/Epilog|batch job complete|Job env setup|Duplicate jobid|switch_g)")
        .is_match(reason)
    {
        logs(cx, node).await
    } else {
        Ok(Background::default())
    }
}

async fn hardware(cx: Context<'_>, node: &Node) -> Result<Background, Problem> {
    let read = |command| cx.read(daemon::read_on(&node.name, command).using(LIBRARY));
    let (own, conf) = tokio::join!(read("slurmd -C"), Conf::fetch(cx));
    let (text, defined) = (own.text()?, conf?.nodes().map_err(|why| Problem::unreadable("slurm.conf", why))?);
    let written = defined.get(&node.name).and_then(|all| all.first()).map(|definition| &definition.settings);
    let short_of = |key: &str| {
        let has = text.split_whitespace().find_map(|word| word.strip_prefix(key)?.strip_prefix('='))?;
        let configured =
            [key, key.trim_end_matches("PerBoard")].into_iter().find_map(|key| written?.get(&key.to_lowercase()))?;
        (has.parse::<u32>().ok()? < configured.parse().ok()?).then(|| (key.into(), configured.clone(), has.into()))
    };
    let mut background = Background { outputs: vec![("slurmd -C".into(), own.evidence)], ..Background::default() };
    background.short_of.extend(COUNTS.into_iter().filter_map(short_of));
    if node.reason_text().contains("gres/") {
        let counts = pattern!(r"(gres/\S+) count [a-z ]*\(([0-9]+) < ([0-9]+)\)").captures_iter(node.reason_text());
        background
            .short_of
            .extend(counts.map(|found| (words::shorten(&found[1], 60), found[3].into(), found[2].into())));
        let gres = written.and_then(|settings| settings.get("gres")).map_or("none", String::as_str);
        let title = format!("slurmd -G and gres.conf; slurm.conf has Gres={}", words::shorten(gres, 100));
        let shown = read("show_gres").await;
        shown.ended()?;
        background.outputs.push((title, shown.evidence));
    }
    Ok(background)
}

async fn folder(cx: Context<'_>, node: &Node, name: &str) -> Result<Background, Problem> {
    let config = ask(cx, Read::on_head("scontrol show config")).await?;
    let path = setting(&config, name).ok_or(Problem::unreadable("scontrol", format!("it names no {name}")))?;
    let path = path.replace("%n", &node.name).replace("%h", node.host.as_ref().unwrap_or(&node.name));
    let answer = cx.read(Read::on_node(&node.name, shell::line("show_folder", [&path])).using(LIBRARY)).await;
    let said = answer.text()?.lines().next().map(|line| format!("{path} {}", words::shorten(line, 200)));
    Ok(Background { said, outputs: vec![(format!("{name}, {path}"), answer.evidence)], ..Background::default() })
}

async fn logs(cx: Context<'_>, node: &Node) -> Result<Background, Problem> {
    let (own, controllers) = tokio::join!(
        cx.read(daemon::read_on(&node.name, "slurmd_errors").using(LIBRARY)),
        cx.read(Read::on_head(shell::line("controller_errors", [&node.name])).using(LIBRARY)),
    );
    let (text, on_head) = (own.text()?, controllers.text().unwrap_or_default());
    let mut outputs = vec![("Errors in slurmd's log".into(), own.evidence)];
    outputs.extend((!on_head.is_empty()).then(|| ("Errors about it in slurmctld's log".into(), controllers.evidence)));
    Ok(Background { outputs, ..last_failure(&text, &on_head, node.reason_text().contains("pilog")) })
}

/// The controller's line is the one that drained the node. slurmd's says why.
fn last_failure(slurmd: &str, controller: &str, in_a_script: bool) -> Background {
    let number = |line: &str| Some(pattern!(r"(?:JobId=|\[job |\] \[|job )([0-9]+)").captures(line)?[1].to_owned());
    let drained = pattern!(r"(?i)slurmd error running|epilog (error|fail)|duplicate jobid|drain");
    let on_head = controller.lines().rev().filter(|line| drained.is_match(line)).find_map(number);
    let errors = || slurmd.lines().rev().filter(|line| !in_a_script || line.contains("log failed"));
    let job = on_head.or_else(|| errors().find_map(|line| number(line.split("output:").next()?)));
    let said = match in_a_script {
        true => errors().find_map(|line| Some(line.split_once("output:")?.1)).or(errors().next()),
        false => slurmd.lines().find(|line| job.is_some() && number(line) == job),
    };
    let said = said.map(|line| words::shorten(line.split_once("error: ").map_or(line, |(_, rest)| rest), 200));
    Background {
        job: job.and_then(|job| job.parse().ok()),
        said: said.filter(|said| !said.is_empty()),
        ..Background::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_job_and_the_cause_are_those_of_the_last_failure() {
        let slurmd = "[t] error: epilog failed: rc:1 output:old\n[t] error: [job 3] epilog failed status=1:0\n\
                      [t] [7.batch] error: Could not open stdout file /home/a: No such file\n[t] [7.batch] error: IO setup failed\n\
                      [t] error: epilog failed: rc:1 output:cannot clean up after job 99\n[t] error: JobId=9 epilog failed status=1:0\n";
        let found = |controller, in_a_script| {
            let Background { job, said, .. } = last_failure(slurmd, controller, in_a_script);
            format!("{} {}", job.unwrap(), said.unwrap())
        };
        assert_eq!(found("", true), "9 cannot clean up after job 99");
        let drained = "[t] error: slurmd error running JobId=7 on node(s)=n1: Slurmd could not execve job";
        assert_eq!(found(drained, false), "7 Could not open stdout file /home/a: No such file");
    }
}
