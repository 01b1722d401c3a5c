//! Where a script's clock and random numbers start. A recording keeps them, so that a replay makes the same requests.

use std::time::SystemTime;

use greentic_catalog::Failure;
use greentic_egress::Egress;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Chance {
    pub(crate) seed: [u32; 4],
    /// In milliseconds since 1970.
    pub(crate) started_at: u64,
}

impl Chance {
    /// What the recording that is being played has for this script, or else a fresh start.
    pub(crate) fn of(script: &[&str], egress: &Egress) -> Self {
        let recorded = egress.is_replaying().then(|| egress.recorded_fact(&name_of(script))).flatten();
        let recorded = recorded.and_then(|fact| serde_json::from_slice(&fact).ok());
        recorded.unwrap_or_else(|| Self { seed: rand::random(), started_at: now() })
    }

    pub(crate) fn record(&self, script: &[&str], egress: &Egress) -> Result<(), Failure> {
        match egress.is_recording() {
            true => egress.record_fact(&name_of(script), serde_json::json!(self)),
            false => Ok(()),
        }
    }
}

/// A script is known by its code and its input.
fn name_of(script: &[&str]) -> String {
    format!("script/{:.16}", greentic_catalog::fingerprint(script))
}

pub(crate) fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}
