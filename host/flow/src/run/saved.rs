//! Runs that wait for input or an approval, kept on disk between commands.
//!
//! A run holds its input and what tools returned. Neither holds a granted secret, which never leaves egress.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, bail};
use greentic_chat::Usage;
use greentic_document::Problem;
use greentic_storage::{Home, check_version, read_if_present, write_private};
use serde::{Deserialize, Serialize};

use super::driver::Calls;
use super::frame::Frame;
use super::pause::Pause;
use super::{NodeSummary, Run, Runner};
use crate::model::MAX_VALUE_BYTES;
use crate::read::Flows;

/// Version 2 added the pauses for approvals, and `may_have_written`. Version 3 added the journals of scripts. Each earlier
/// version is read as it is.
const VERSION: u64 = 3;
const ID_LENGTH: usize = 12;

pub struct SavedRuns {
    folder: PathBuf,
}

/// The file of a run that is being resumed. It lies aside until this is dropped, so it can go back on a full disk.
pub struct Taken {
    path: PathBuf,
    aside: PathBuf,
}

impl Taken {
    /// For a run that failed again before any tool did anything, so that it can be tried once more.
    pub fn put_back(self) -> anyhow::Result<()> {
        std::fs::rename(&self.aside, &self.path).with_context(|| format!("cannot put back {}", self.path.display()))
    }
}

impl Drop for Taken {
    fn drop(&mut self) {
        std::fs::remove_file(&self.aside).ok();
    }
}

/// What must be read before the rest can be.
#[derive(Deserialize)]
struct Heading {
    version: Option<u64>,
    flow: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Saved<F, P, N> {
    version: u64,
    flow: String,
    /// The identity of the pack.
    source: String,
    /// A hash of the flow and its sub-flows, since the state refers to nodes by position.
    fingerprint: String,
    frame: F,
    pause: P,
    nodes: N,
    /// Absent in version 1, whose runs are taken to have written.
    may_have_written: Option<bool>,
    usage: Option<Usage>,
}

impl SavedRuns {
    pub fn new(home: &Home) -> Self {
        Self { folder: home.data.join("runs") }
    }

    pub fn new_id() -> String {
        format!("{:012x}", rand::random::<u64>() >> 16)
    }

    /// Saves a run that waits, in place of any earlier state under that id.
    pub fn save(&self, id: &str, source: &str, runner: &Runner, run: &Run) -> anyhow::Result<()> {
        write_private(&self.path(id)?, encode(source, runner, run)?.as_bytes())
    }

    /// The flow that a saved run belongs to.
    pub fn flow_of(&self, id: &str) -> anyhow::Result<String> {
        self.read(id).map(|(flow, _)| flow)
    }

    /// Takes a run out of the store, so that nobody else can go on from the same place and repeat its calls.
    pub fn take(&self, id: &str, source: &str, runner: &Runner) -> anyhow::Result<(Run, Taken)> {
        let path = self.path(id)?;
        let _lock = greentic_storage::lock(&self.folder.join("runs"))?;
        let (flow, bytes) = self.read(id)?;
        let run = decode(id, &bytes, source, runner, &flow)?;
        let aside = path.with_extension(format!("{}.taken", Self::new_id()));
        std::fs::rename(&path, &aside).with_context(|| format!("cannot move {}", path.display()))?;
        Ok((run, Taken { path, aside }))
    }

    fn read(&self, id: &str) -> anyhow::Result<(String, Vec<u8>)> {
        let path = self.path(id)?;
        let bytes = read_if_present(&path)?.ok_or_else(|| {
            Problem::new(format!("no run {id} is waiting")).fix("it has ended or is being resumed; start a new one")
        })?;
        let heading: Heading = serde_json::from_slice(&bytes).with_context(|| damaged(id))?;
        check_version(&path, heading.version, VERSION)?;
        Ok((heading.flow.with_context(|| damaged(id))?, bytes))
    }

    fn path(&self, id: &str) -> anyhow::Result<PathBuf> {
        if id.len() != ID_LENGTH || !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            let fix = format!("a run prints its id, of {ID_LENGTH} hex digits, when it stops to wait");
            bail!(Problem::new(format!("`{id}` is not the id of a run")).fix(fix));
        }
        Ok(self.folder.join(id).with_extension("json"))
    }
}

pub(super) fn encode(source: &str, runner: &Runner, run: &Run) -> anyhow::Result<String> {
    let Some((frame, Some(pause))) = &run.stopped else { bail!("only a run that waits can be saved") };
    let saved = Saved {
        version: VERSION,
        flow: run.flow().to_owned(),
        source: source.to_owned(),
        fingerprint: fingerprint(runner.flows(), run.flow()),
        frame,
        pause,
        nodes: &run.nodes,
        may_have_written: Some(run.may_have_written()),
        usage: run.usage(),
    };
    let mut bytes = Capped(Vec::new());
    serde_json::to_writer(&mut bytes, &saved).context("cannot save the run")?;
    Ok(String::from_utf8(bytes.0)?)
}

/// A run of `flow` as it is now. `id` is what errors call the run.
pub(super) fn decode(id: &str, bytes: &[u8], source: &str, runner: &Runner, flow: &str) -> anyhow::Result<Run> {
    let saved: Saved<Frame, Pause, Vec<NodeSummary>> = serde_json::from_slice(bytes).with_context(|| damaged(id))?;
    if saved.source != source {
        bail!(Problem::new(format!("the run {id} belongs to {}", saved.source)).fix("name that pack"));
    }
    if saved.fingerprint != fingerprint(runner.flows(), flow) {
        let message = format!("the flow `{flow}` has changed since the run {id} stopped");
        bail!(Problem::new(message).fix("undo the change, or start a new run"));
    }
    anyhow::ensure!(saved.version <= VERSION && saved.frame.fits(runner.flows().get(flow)?), damaged(id));
    let calls = Calls::after(saved.may_have_written != Some(false));
    saved.usage.into_iter().for_each(|usage| calls.spend(usage));
    Ok(Run { nodes: saved.nodes, calls, ..Run::new(saved.frame, Some(saved.pause)) })
}

fn damaged(id: &str) -> String {
    format!("the saved run {id} is damaged")
}

fn fingerprint(flows: &Flows, flow: &str) -> String {
    let mut hasher = blake3::Hasher::new();
    for parsed in flows.with_subflows(Some(flow)) {
        hasher.update(parsed.flow.document.value.to_string().as_bytes());
    }
    hasher.finalize().to_hex().to_string()
}

/// Values that nodes share are written once for each, which can come to far more than is in memory.
struct Capped(Vec<u8>);

impl Write for Capped {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_VALUE_BYTES {
            return Err(io::Error::other(format!("it is larger than the limit of {} MiB", MAX_VALUE_BYTES >> 20)));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
