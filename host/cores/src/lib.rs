//! A thread for each core, each with a runtime of its own.
//!
//! A call is a chain of short tasks, and a runtime that moves tasks between threads spends more time waking those
//! threads than the tasks take. So work is given to one thread and stays there. Start with [`Workers`], which places
//! connections, and [`Crowd`], which places calls.

mod crowd;
mod threads;
mod workers;

pub use crowd::Crowd;
pub use workers::Workers;
