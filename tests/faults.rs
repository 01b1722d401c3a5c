//! Commands that die or run out of disk while they write, and clients that vanish.

use std::io::Write;
use std::net::TcpStream;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Stdio;

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use serde_json::{Value, json};

use crate::serve::client::{Held, Served, call, eventually, initialize, text};
use crate::support::{Api, Project, Run, guest};
use crate::{flows, secrets};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    /// A write fails part of the way through.
    FullDisk,
    /// The kernel ends the process part of the way through a write, with no chance to tidy up.
    Crash,
    /// `kill -9` while the process is frozen with the unfinished file open.
    Kill,
}

/// Runs `test` with each fault. It gives `None` if its command ended before the kill could land, and is then run afresh.
fn with_each_fault(test: impl Fn(Fault) -> Option<()>) {
    for fault in [Fault::FullDisk, Fault::Crash, Fault::Kill] {
        assert!((0..100).any(|_| test(fault).is_some()), "no kill landed in the write");
    }
}

const ASKING: &str =
    "nodes: {ask: {qa.process: {questions: [{id: size, prompt: 'Size?'}]}, out_map: [in.size, in.note]}}";

impl Fault {
    /// Runs `greentic ARGS`, which writes a file of more than `blocks` of 512 bytes in the home's `folder`.
    fn strike(self, project: &Project, blocks: u32, folder: &str, args: &[&str], stdin: Stdio) -> Option<Run> {
        let limit = match self {
            Self::FullDisk => format!("trap '' XFSZ; ulimit -f {blocks};"),
            Self::Crash => format!("ulimit -c 0; ulimit -f {blocks};"),
            Self::Kill => String::new(),
        };
        let mut shell = project.command("/bin/sh");
        shell.args(["-c", &format!("{limit} exec \"$@\""), "sh", env!("CARGO_BIN_EXE_greentic")]).args(args);
        // Nobody drains a pipe while we watch for the write.
        let stdout = if self == Self::Kill { Stdio::null() } else { Stdio::piped() };
        let mut child = shell.stdin(stdin).stdout(stdout).stderr(Stdio::piped()).spawn().unwrap();
        let (pid, folder) = (Pid::from_child(&child), project.home().join(folder));
        while self == Self::Kill && child.try_wait().unwrap().is_none() {
            if is_writing(child.id(), &folder) {
                kill_process(pid, Signal::STOP).unwrap();
                let frozen_or_ended = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
                waitid(WaitId::Pid(pid), frozen_or_ended).unwrap();
                kill_process(pid, if is_writing(child.id(), &folder) { Signal::KILL } else { Signal::CONT }).unwrap();
            }
            std::thread::sleep(std::time::Duration::from_micros(50));
        }
        let output = child.wait_with_output().unwrap();
        assert!(self != Self::Crash || output.status.signal() == Some(Signal::XFSZ.as_raw()), "{output:?}");
        (self != Self::Kill || output.status.signal() == Some(Signal::KILL.as_raw())).then(|| output.into())
    }

    /// The write of `file` left the old content or the new, and the command told the truth about which.
    #[track_caller]
    fn check(self, run: Run, file: &str, [found, old, new]: [&str; 3]) {
        match self {
            Self::Kill => assert!(found == old || found == new, "{found}"),
            Self::Crash => assert_eq!(found, old),
            Self::FullDisk => {
                run.exits(2).says(file).says("File too large");
                assert_eq!(found, old);
            }
        }
    }
}

/// Linux shows a file that has no name yet as `#INODE`.
fn is_writing(pid: u32, folder: &Path) -> bool {
    let descriptors = std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    let mut files = descriptors.filter_map(|descriptor| std::fs::read_link(descriptor.path()).ok());
    files.any(|file| file.starts_with(folder) && file.to_string_lossy().contains("/#"))
}

#[test]
fn an_interrupted_write_of_the_cache_costs_only_a_compilation() {
    let typed = guest("typed");
    let greet = ["call", &typed, "greet", "--args", r#"{"name": "Ada"}"#];
    with_each_fault(|fault| {
        let project = Project::with_cold_cache();
        let run = fault.strike(&project, 128, "cache", &greet, Stdio::null())?;
        if fault == Fault::FullDisk {
            run.ok().prints("Hello, Ada");
        }
        project.greentic(&greet).ok().prints("Hello, Ada");
        Some(())
    });
}

#[test]
fn an_interrupted_write_of_grants_leaves_the_old_or_the_new() {
    let lab = guest("lab");
    let many = (0..2000).map(|index| format!("VARIABLE_{index}")).collect::<Vec<_>>().join(",");
    with_each_fault(|fault| {
        let project = Project::new().env("OLD", "1").env("VARIABLE_1999", "1");
        let passed = || project.call(&lab, "inspect", json!({}), &[]).ok().json()["env"]["VARIABLE_1999"].to_string();
        project.greentic(&["allow", &lab, "--yes", "--allow-env", "OLD"]).ok();
        let allow = ["allow", &lab, "--yes", "--allow-env", "OLD", "--allow-env", &many];
        let run = fault.strike(&project, 32, "config", &allow, Stdio::null())?;
        fault.check(run, "grants.json", [&passed(), "null", r#""1""#]);
        project.call(&lab, "inspect", json!({}), &[]).ok().prints("OLD");
        project.greentic(&allow).ok();
        assert_eq!(passed(), r#""1""#);
        Some(())
    });
}

#[test]
fn an_interrupted_write_of_a_secret_leaves_the_old_or_the_new() {
    let (old, new) = ("the-old-value", &"the-new-value".repeat(100));
    with_each_fault(|fault| {
        let (project, api) = (secrets::project(), Api::replying(json!({})));
        let stored = || {
            secrets::send(&project, &api, &["--secret", "K=store:key"]).ok();
            secrets::sent(&api).pop().unwrap()
        };
        secrets::set(&project, "key", old).ok();
        let value = std::fs::File::open(project.write("value", new).path("value")).unwrap();
        let run = fault.strike(&project, 1, "data", &["secret", "set", "key"], value.into())?;
        fault.check(run, "secrets.json", [&stored(), old, new]);
        secrets::set(&project, "key", new).ok();
        assert_eq!(&stored(), new);
        Some(())
    });
}

#[test]
fn an_interrupted_write_of_a_run_leaves_only_runs_that_can_go_on() {
    let input = json!({"note": "n".repeat(2000)});
    with_each_fault(|fault| {
        let project = flows::pack(&[("main", ASKING)]);
        flows::run(&project, input.clone(), &[]).exits(3);
        let run = fault.strike(&project, 1, "data", &["run", ".", "--input", &input.to_string()], Stdio::null())?;
        if fault == Fault::FullDisk {
            run.exits(1).says("File too large").never_shows("Run id");
        }
        let names = std::fs::read_dir(project.home().join("data/runs")).unwrap().map(|file| file.unwrap().file_name());
        let ids: Vec<_> = names.filter_map(|name| Some(name.to_str()?.strip_suffix(".json")?.to_owned())).collect();
        assert!(ids.len() == 1 || fault == Fault::Kill && ids.len() == 2, "{fault:?} left {ids:?}");
        for id in ids {
            let resumed = flows::run(&project, json!({"size": "large"}), &["--resume", &id]).ok();
            assert_eq!(resumed.json(), json!(["large", input["note"]]));
        }
        Some(())
    });
}

#[test]
fn a_resumed_run_that_cannot_be_saved_again_still_waits() {
    let project = flows::pack(&[("main", ASKING)]);
    let waiting = flows::run(&project, json!({"note": "n".repeat(2000)}), &["--json"]).exits(3).json();
    let resume = ["run", ".", "--resume", waiting["waiting"]["run_id"].as_str().unwrap()];
    Fault::FullDisk
        .strike(&project, 1, "data", &resume, Stdio::null())
        .unwrap()
        .exits(1)
        .says("File too large")
        .says("still waits");
    flows::run(&project, json!({"size": "large"}), &resume[2..]).ok().prints("large");
    let mut left = std::fs::read_dir(project.home().join("data/runs")).unwrap();
    assert!(left.all(|file| file.unwrap().file_name() == "runs.lock"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_result_that_stdout_has_no_room_for_is_a_failure() {
    let (project, lab) = (Project::new(), guest("lab"));
    let full = || std::fs::File::options().write(true).open("/dev/full").unwrap();
    for args in [&["call", &lab, "count"][..], &["tools", &lab], &["completions", "bash"]] {
        Run::of(project.command("greentic").args(args).stdout(full())).exits(1).says("No space left on device");
    }
}

fn hello() -> Value {
    call(1, "lab__text", json!({"text": "hello"}))
}

#[test]
fn clients_that_vanish_in_a_request_or_a_reply_leave_the_server_serving() {
    let project = Project::new();
    let served = Served::http(&project, &[&guest("lab")]);
    for _ in 0..5 {
        TcpStream::connect(&served.address).unwrap().write_all(b"POST /mcp HTTP/1.1\r\nhos").unwrap();
        served.open("POST /mcp", &[("content-length", "1000")], r#"{"jsonrpc": "#);
        // Closing with bytes unread resets the connection.
        served.begin_post(&call(1, "lab__big", json!({"n": 1 << 20})), &[]).peek(&mut [0]).unwrap();
        assert_eq!(text(&served.post(&hello(), &[]).message()), "hello");
    }
}

#[test]
fn a_server_on_stdio_ends_when_its_client_vanishes_in_a_call() {
    let (project, held) = (Project::new(), Held::start());
    let mut serve = project.command("greentic");
    serve.args(["serve", &guest("lab"), "--allow-net", &held.api.origin]);
    let mut child = serve.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    writeln!(child.stdin.as_ref().unwrap(), "{}\n{}", initialize("2025-11-25", json!({})), held.call(2)).unwrap();
    held.wait_for_request();
    (child.stdin, child.stdout) = (None, None);
    held.release();
    eventually("the server ended", || child.try_wait().unwrap().is_some());
    Run::from(child.wait_with_output().unwrap()).ok().never_shows("panicked");
}
