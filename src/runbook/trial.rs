//! Tries a file's expressions in a process of their own. Fuel does not cover all that minijinja does, such as
//! comparing lists that hold each other many times over, and only a process can be stopped midway.

use std::{
    io::Write,
    process::{Command, Output, Stdio},
};

use super::{
    Runbook, Step,
    check::{self, Fault},
    expression::TOO_MUCH,
};

const LIMITED: &str = r#"ulimit -c 0; ulimit -t 1; ulimit -v 1048576; exec "$0" runbook trial"#;

/// Only for the `nodetriage` program itself, which it starts again.
pub(super) fn apart(book: &Runbook) -> Result<(), Fault> {
    let output = start(&book.steps[..book.steps.len().min(check::MAX_STEPS)]);
    let output = output.map_err(|why| Fault::at("id", format!("it could not be tried out: {why}")))?;
    match String::from_utf8_lossy(&output.stdout).lines().count().checked_sub(1) {
        _ if output.status.success() => Ok(()),
        Some(position) => Err(Fault::at("id", TOO_MUCH).in_step(position)),
        None => Err(Fault::at("id", format!("it could not be tried out: {}", String::from_utf8_lossy(&output.stderr)))),
    }
}

fn start(steps: &[Step]) -> std::io::Result<Output> {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", LIMITED]).arg(std::env::current_exe()?);
    // Each further thread would reserve address space.
    command.env("TOKIO_WORKER_THREADS", "1").env("MALLOC_ARENA_MAX", "1");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let sent = child.stdin.take().map_or(Ok(()), |mut input| input.write_all(&serde_json::to_vec(steps)?));
    let output = child.wait_with_output()?;
    sent.map(|()| output)
}

/// The other process. It prints a line as it begins each step, and only has to live to the end.
pub fn try_steps_from_stdin() -> serde_json::Result<()> {
    for step in serde_json::from_reader::<_, Vec<Step>>(std::io::stdin().lock())? {
        println!("trying");
        let _ = check::work(&step);
    }
    Ok(())
}
