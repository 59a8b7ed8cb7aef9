//! Shell completions and man pages, made from the command line's own definition.

use std::{io::Write, path::PathBuf};

use anyhow::Context;

#[derive(clap::Args)]
pub struct Completions {
    /// The shell that is to read them
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

impl Completions {
    pub(super) fn run(self, mut cli: clap::Command) -> anyhow::Result<()> {
        // Written straight to a closed pipe, it would panic.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut cli, "nodetriage", &mut script);
        match std::io::stdout().write_all(&script) {
            Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(()),
        }
    }
}

#[derive(clap::Args)]
pub struct Man {
    /// Where to write them, such as /usr/local/share/man/man1
    folder: PathBuf,
}

impl Man {
    pub(super) fn run(self, cli: clap::Command) -> anyhow::Result<()> {
        std::fs::create_dir_all(&self.folder)
            .and_then(|()| clap_mangen::generate_to(cli, &self.folder))
            .with_context(|| format!("cannot write to {}", self.folder.display()))
    }
}
