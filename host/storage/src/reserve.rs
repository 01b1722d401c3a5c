//! Taking disk space before an action whose result must not be lost.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use crate::write::{create_private_dir, folder_of, private_options, write_private};

/// Space for the next content of a private file. It is given back when this is dropped.
pub struct Reservation {
    file: File,
    spare: PathBuf,
    path: PathBuf,
}

impl Reservation {
    /// Takes `size` bytes beside `path`. The caller must hold the [`crate::lock`] of `path`.
    pub fn new(path: &Path, size: usize) -> io::Result<Self> {
        create_private_dir(folder_of(path))?;
        // With a fixed name, whatever a killed process leaves is used again.
        let spare = path.with_added_extension("next");
        let file = private_options().write(true).create(true).truncate(false).open(&spare)?;
        let mut reservation = Self { file, spare, path: path.to_owned() };
        reservation.file.write_all(&vec![b' '; size])?;
        // Some file systems find out that they are full only now.
        reservation.file.sync_all()?;
        Ok(reservation)
    }

    /// As [`write_private`], into the reserved space.
    pub fn write(mut self, bytes: &[u8]) -> anyhow::Result<()> {
        if self.overwrite(bytes).is_ok() {
            return Ok(());
        }
        // A copy-on-write file system needs new blocks even to overwrite, so the reserved ones are freed for it.
        let path = self.path.clone();
        drop(self);
        write_private(&path, bytes)
    }

    fn overwrite(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.rewind()?;
        self.file.write_all(bytes)?;
        self.file.set_len(bytes.len() as u64)?;
        self.file.sync_all()?;
        fs::rename(&self.spare, &self.path)?;
        if cfg!(unix) { File::open(folder_of(&self.path))?.sync_all() } else { Ok(()) }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        fs::remove_file(&self.spare).ok();
    }
}

/// Whether a write failed for lack of room: a full disk, a quota, or a limit on the size of files.
pub fn is_out_of_space(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded | io::ErrorKind::FileTooLarge)
}
