//! The folder with a cluster's ssh_config and its control sockets. It is in /tmp, because a socket's
//! path must be short, so all or part of it may be cleaned away at any time.

use std::{
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

pub struct Folder(tempfile::TempDir);

impl Folder {
    /// Always under a new name. Anyone could have taken the name of one that was removed.
    pub fn new(ssh_config: &str) -> io::Result<Self> {
        let made = tempfile::Builder::new().prefix("nodetriage-").tempdir_in("/tmp").map(Self);
        let filled = made.and_then(|folder| fs::write(folder.config_file(), ssh_config).map(|()| folder));
        filled.map_err(explained)
    }

    /// Each login makes a folder in it.
    pub fn has_room(&self) -> io::Result<()> {
        tempfile::tempdir_in(self.path()).map(drop).map_err(explained)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn config_file(&self) -> PathBuf {
        self.path().join("config")
    }

    /// Whether `file` is still there, and not in someone else's folder of the same name.
    pub fn still_has(&self, file: &Path) -> bool {
        let is_ours = |folder: fs::Metadata| folder.is_dir() && folder.uid() == nix::unistd::geteuid().as_raw();
        fs::symlink_metadata(self.path()).is_ok_and(is_ours) && file.exists()
    }
}

/// Without the path, because anyone may ask for the service's health.
fn explained(error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot make a folder for SSH connections in /tmp: {}", error.kind()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_that_has_taken_its_name_is_not_believed() {
        let (folder, other) = (Folder::new("").unwrap(), Folder::new("ProxyCommand false").unwrap());
        assert!(folder.still_has(&folder.config_file()));
        fs::remove_dir_all(folder.path()).unwrap();
        std::os::unix::fs::symlink(other.path(), folder.path()).unwrap();
        assert!(folder.config_file().exists() && !folder.still_has(&folder.config_file()));
    }
}
