//! What keeps one caller from using up a server that others share: a limit on their rate, and on their part of the
//! work in flight.

mod rate;
mod shares;

pub use rate::{OverRate, RateLimit};
pub use shares::{Share, Shares};
