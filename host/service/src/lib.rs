//! Flows as services: runs that outlive their client and their process.
//!
//! Start at [`Service::accept`], which stores a run and carries it out under a journal. [`Service::add_routes`] offers that
//! over HTTP, and the operator's triggers start runs through it too. [`Runs`] reads and decides stored runs from any process, and runs nothing. The report and the events are
//! those of `greentic run` too. With an [`Orchestrator`], that decides where and when each run goes on.

mod carry;
mod events;
mod http;
mod leg;
mod orchestration;
mod report;
mod rounds;
mod runs;
mod served;
mod service;
mod triggers;
mod troubles;
mod view;

pub use events::{Events, event};
pub use orchestration::{Orchestrator, Turn, Unfinished};
pub use report::{Heading, LastEvent};
pub use runs::Runs;
pub use served::ServedFlow;
pub use service::{Accepted, MAX_RUNS_AT_ONCE, Service, ServiceOptions, Submission};
pub use triggers::{ScheduleName, check_triggers};
pub use troubles::Troubles;
pub use view::RunView;
