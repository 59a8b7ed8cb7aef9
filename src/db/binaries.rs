//! Finds the installed PostgreSQL that the private server runs from.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
    process::Command,
};

use super::fitness::{OLDEST, Unfit};

/// The release that made the data in `folder`, or else the first that is new enough. `None` if there is none at all.
pub fn find(folder: &Path) -> Result<Option<PathBuf>, Unfit> {
    let made_by = std::fs::read_to_string(folder.join("PG_VERSION")).ok().and_then(|text| major(&text));
    let installed = places(&std::env::var_os("PATH").unwrap_or_default()).filter_map(|bin| {
        let said = Command::new(bin.join("initdb")).arg("--version").env_clear().output().ok()?;
        Some((major(&String::from_utf8_lossy(&said.stdout))?, bin))
    });
    choose(installed, made_by, folder)
}

/// Debian and PGDG keep each release off the PATH, in a folder of its own. RHEL's AppStream has one, in /usr/bin.
fn places(path: &OsStr) -> impl Iterator<Item = PathBuf> + use<> {
    let packaged = (10..40).rev().flat_map(|n| [format!("/usr/lib/postgresql/{n}/bin"), format!("/usr/pgsql-{n}/bin")]);
    let on_path = Vec::from_iter(std::env::split_paths(path).filter(|bin| bin.is_absolute()));
    packaged.map(PathBuf::from).chain(on_path).chain(["/usr/bin".into()]).filter(|bin| bin.join("initdb").is_file())
}

fn choose(
    mut installed: impl Iterator<Item = (u32, PathBuf)>,
    made_by: Option<u32>,
    folder: &Path,
) -> Result<Option<PathBuf>, Unfit> {
    match made_by {
        Some(release @ ..OLDEST) => Err(Unfit::OldData { release, folder: folder.into() }),
        Some(release) => match installed.find(|(own, _)| *own == release) {
            Some((_, bin)) => Ok(Some(bin)),
            None => Err(Unfit::NoBinariesForData { release, folder: folder.into() }),
        },
        None => match installed.min_by_key(|(release, _)| *release < OLDEST) {
            Some((release @ ..OLDEST, bin)) => Err(Unfit::OldBinaries { release, bin }),
            first => Ok(first.map(|(_, bin)| bin)),
        },
    }
}

fn major(text: &str) -> Option<u32> {
    text.split(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty())?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_release_is_the_first_number() {
        let said = ["initdb (PostgreSQL) 15.18 (Debian 15.18-0+deb12u1)", "initdb (PostgreSQL) 19beta1", "9.6\n", ""];
        assert_eq!(said.map(major), [Some(15), Some(19), Some(9), None]);
    }

    #[test]
    fn a_release_that_is_too_old_is_passed_over_or_named() {
        let chosen = |installed: &[(u32, &str)], made_by| {
            choose(installed.iter().map(|&(release, bin)| (release, bin.into())), made_by, Path::new("/data"))
        };
        let all = [(12, "/usr/pgsql-12/bin"), (16, "/opt/bin"), (13, "/usr/bin")];
        assert_eq!(chosen(&all, None), Ok(Some("/opt/bin".into())));
        assert_eq!(chosen(&all, Some(13)), Ok(Some("/usr/bin".into())));
        assert_eq!(chosen(&all, Some(12)), Err(Unfit::OldData { release: 12, folder: "/data".into() }));
        assert_eq!(chosen(&all, Some(15)), Err(Unfit::NoBinariesForData { release: 15, folder: "/data".into() }));
        assert_eq!(chosen(&[(10, "/usr/bin")], None), Err(Unfit::OldBinaries { release: 10, bin: "/usr/bin".into() }));
        assert_eq!(chosen(&[], None), Ok(None));
    }
}
