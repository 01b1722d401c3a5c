use std::process::{Command, Stdio};

use rustix::process::Signal;
use serde_json::json;

use super::{ABSENT, REFUSED, at, bind, call, call_under, only_unconfined, project, server};
use crate::serve::client::{Served, eventually, text};
use crate::support::KEY;

#[test]
fn it_gets_its_listed_variables_and_can_find_no_others() {
    let project = project().env("UNLISTED", "private").env("KEY", KEY);
    let mut far = server(json!({}));
    (far["env"], far["secrets"]) = (json!({"set": {"PORT": 8}}), json!({"TOKEN": {"env": "KEY"}}));
    let script = "cat /proc/[0-9]*/environ 2>/dev/null | tr '\\0' '\\n'";
    let run = call(bind(&project, far), "shell", json!({"script": script})).ok();
    run.prints("PORT=8").prints("TOKEN=[secret]").never_shows("UNLISTED").never_shows("GREENTIC_HOME");
    let of_the_host = "read -r _ _ _ host _ < /proc/$PPID/stat; cat /proc/$host/environ";
    call_under(&project, json!(false), "shell", json!({"script": of_the_host})).ok().prints("UNLISTED");
}

#[test]
fn it_neither_sees_nor_signals_another_process() {
    let project = project();
    let mut other = Command::new("/bin/cat").stdin(Stdio::piped()).spawn().unwrap();
    only_unconfined(&project, json!({}), "read", json!({"path": format!("/proc/{}/cmdline", other.id())}), ABSENT);
    only_unconfined(&project, json!({}), "signal", json!({"pid": other.id()}), "No such process");
    other.wait().unwrap();
}

#[test]
fn it_has_no_capability_and_can_neither_trace_nor_gain_one() {
    let project = project();
    only_unconfined(&project, json!({}), "trace_a_child", json!({}), REFUSED);
    only_unconfined(&project, json!({}), "enter_a_user_namespace", json!({}), REFUSED);
    let status = call_under(&project, json!({}), "read", json!({"path": "/proc/self/status"})).ok();
    status.prints("CapPrm:\t0000000000000000").prints("NoNewPrivs:\t1").prints("Seccomp:\t2");
}

#[test]
fn everything_in_it_ends_with_the_host_even_in_a_session_of_its_own() {
    for signal in [None, Some(Signal::KILL)] {
        let project = project();
        bind(project.write("run/lock", ""), server(json!({"dirs": [{"host": "run", "write": true}]})));
        let mut served = Served::stdio(&project, &["--bindings", "b.yaml"]);
        let lock = at(&project, "run/lock");
        let script = format!("trap '' TERM; exec 9>{lock}; flock 9; setsid sleep 600 >/dev/null 2>&1 & echo started");
        assert_eq!(text(&served.call("far__shell", json!({"script": script}))), "started\n");
        let lock = std::fs::File::open(lock).unwrap();
        assert!(lock.try_lock().is_err());
        signal.inspect(|signal| served.signal(*signal));
        assert_eq!(served.finish().0, (signal != Some(Signal::KILL)).then_some(0), "after {signal:?}");
        eventually("the daemon ended", || lock.try_lock().is_ok());
    }
}

#[test]
fn one_that_dies_is_started_again() {
    let project = project();
    let mut served = Served::stdio(bind(&project, server(json!({}))), &["--bindings", "b.yaml"]);
    assert!(text(&served.call("far__shell", json!({"script": "kill -KILL $PPID"}))).contains("has stopped"));
    assert_eq!(text(&served.call("far__shell", json!({"script": "echo again"}))), "again\n");
}
