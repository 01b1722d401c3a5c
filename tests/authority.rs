//! Only what the operator granted can be reached, a grant stays with its code, and taking one back works.

mod code;
mod revoking;
mod servers;
mod slips;

use crate::support::Tracker;

const LIST: &str = "{list: {api.list_issues: {repo: web}}}";

/// Records the tracker's grant for `source`.
fn allow(tracker: &Tracker, source: &str, flags: &[&str]) {
    tracker.greentic(&[&["allow", source, "--yes"], flags].concat()).ok();
}
