//! The per-user folders, and writes that survive a crash, a full disk or a second writer.
//!
//! [`Home`] names the folders, and [`write_private`] is the usual way to write into them.

mod home;
mod reserve;
mod seal;
mod write;

pub use home::{Cached, Home};
pub use reserve::{Reservation, is_out_of_space};
pub use seal::Seal;
pub use write::{
    check_version, create_private_dir, lock, private_options, read_if_present, write_cache, write_output,
    write_private, write_public,
};
