//! The per-user folders, and writes that survive a crash or a second writer.

mod home;
mod write;

pub use home::Home;
pub use write::{
    check_version, create_private_dir, lock, read_if_present, write_cache, write_output, write_private, write_public,
};
