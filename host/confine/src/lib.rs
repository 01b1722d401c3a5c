//! Confines a stdio server: it sees only what it needs of the file system, and egress is its only way out.
//!
//! Start at [`Confinement::start`]. It plans what the server may see, and starts this same program again as a
//! launcher, which builds the sandbox. A program that confines servers must therefore call [`run_if_launcher`] first.

#[cfg(not(target_os = "linux"))]
mod elsewhere;
#[cfg(target_os = "linux")]
mod linux;
mod server;

#[cfg(not(target_os = "linux"))]
pub use elsewhere::{Confinement, check, check_system, run_if_launcher};
#[cfg(target_os = "linux")]
pub use linux::{Confinement, check, check_system, run_if_launcher};
pub use server::{Launch, home_of, set_home_aside};
