use std::{io::Write, path::PathBuf};

use anyhow::{Context, anyhow, ensure};

use crate::scheduler::slurm::conf::Conf;

#[derive(clap::Args)]
pub struct SetMemory {
    /// A slurm.conf, or a file that it includes
    file: PathBuf,
    node: String,
    #[arg(value_name = "MB")]
    megabytes: u64,
}

impl SetMemory {
    pub async fn run(self) -> anyhow::Result<()> {
        let conf = Conf::from_disk(&self.file).await.with_context(|| format!("cannot read {}", self.file.display()))?;
        let edit = conf
            .set_memory(self.node.trim(), self.megabytes)
            .map_err(|why| anyhow!("{}: {why}", self.file.display()))?;
        ensure!(
            edit.file == 0,
            "{} is defined in the included file {}; give that file instead",
            self.node,
            conf.files[edit.file].path
        );
        Ok(std::io::stdout().write_all(&edit.apply(&conf))?)
    }
}
