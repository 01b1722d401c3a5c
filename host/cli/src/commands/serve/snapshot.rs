//! Noticing that files have changed.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use greentic_policy::SecretSource;
use greentic_runtime::Host;

/// Files are looked at in turn, since change notifications miss a Kubernetes volume's swapped link, network drives and
/// folders that do not exist yet.
const LOOK_EVERY: Duration = Duration::from_millis(300);
/// An editor or a build writes in several steps.
const SETTLE: Duration = Duration::from_millis(50);

/// Some files, and how each looked.
#[derive(Default, PartialEq)]
pub(super) struct Snapshot(BTreeMap<PathBuf, Option<(SystemTime, u64)>>);

impl Snapshot {
    /// Also these files. Those that it has already keep their old looks.
    pub(super) fn with(mut self, files: impl IntoIterator<Item = PathBuf>) -> Self {
        // A pipe, as in `--bindings <(...)`, cannot be read a second time.
        let look = |file: &PathBuf| {
            let found = file.metadata().ok().filter(|found| found.is_file() || found.is_dir())?;
            Some((found.modified().ok()?, found.len()))
        };
        for file in files {
            self.0.entry(file).or_insert_with_key(look);
        }
        self
    }

    /// As [`Self::with`], and no other file.
    pub(super) fn with_only(mut self, files: impl IntoIterator<Item = PathBuf>) -> Self {
        let known = files.into_iter().map(|file| self.0.remove_entry(&file).ok_or(file));
        let (kept, new): (Vec<_>, Vec<_>) = known.partition(Result::is_ok);
        Self(kept.into_iter().flatten().collect()).with(new.into_iter().filter_map(Result::err))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Waits until some files have changed and then stayed as they are, and returns those.
    pub(super) async fn changed(&mut self) -> Vec<PathBuf> {
        let files: Vec<_> = self.0.keys().cloned().collect();
        let again = async |pause| {
            tokio::time::sleep(pause).await;
            let files = files.clone();
            tokio::task::spawn_blocking(|| Self::default().with(files)).await.expect("looking at files does not panic")
        };
        loop {
            let now = again(LOOK_EVERY).await;
            if now != *self && now == again(SETTLE).await {
                let before = std::mem::replace(self, now);
                return files.iter().filter(|file| before.0[*file] != self.0[*file]).cloned().collect();
            }
        }
    }
}

/// The file that changes when this secret does.
pub(super) fn file_of(secret: &SecretSource, host: &Host) -> Option<PathBuf> {
    match secret {
        SecretSource::File(path) => Some(path.clone()),
        SecretSource::Store(_) => Some(host.secrets().store().path().to_owned()),
        _ => None,
    }
}
