//! What one script may use.

use rustix::process::{Pid, Signal, kill_process};

use super::{plain, script};
use crate::serve::client::eventually;
use crate::support::{Api, Run, Tracker};

#[test]
fn each_limit_stops_a_script_that_passes_it_and_no_other() {
    let tracker = Tracker::new("scripts: {compute_ms: 1500, memory_mb: 16, max_calls: 3}");
    let calls = |count| format!("for (let n = 0; n < {count}; n++) await tools.api.open_issue({{repo: `r${{n}}`}})");
    script(&tracker, &calls(3)).ok();
    script(&tracker, &calls(4)).exits(1).says("more than 3 calls").says("max_calls").says(r#"{"repo":"r2"}"#);
    assert_eq!(tracker.sent().len(), 6);
    script(&tracker, "return 'x'.repeat(4 << 20).length").ok();
    let hoard = "const all = []; for (;;) try { all.push('x'.repeat(1 << 20)) } catch {}";
    script(&tracker, hoard).exits(1).says("its limit of 16 MiB").says("scripts: {memory_mb: N}");
    script(&tracker, "await new Promise(done => setTimeout(done, 1600))").ok();
    for endless in ["for (;;) {}", "for (;;) await 0", "/(a+)+$/.test('a'.repeat(50) + '!')"] {
        script(&tracker, &format!("console.log('begun'); {endless}")).exits(1).says("1500 ms to compute").says("begun");
    }
    tracker.bind("scripts: {max_call: 3}");
    script(&tracker, "return 1").exits(2).says("did you mean `max_calls`?");
}

#[test]
fn a_script_that_runs_out_of_time_says_which_write_was_in_flight() {
    let tracker = Tracker::at(
        Api::start(|_| {
            loop {
                std::thread::park()
            }
        }),
        "scripts: {timeout_ms: 3000}",
    );
    tracker.greentic(&["tools", "api.json"]).ok();
    let run = script(&tracker, "await tools.api.open_issue({repo: 'web'})").exits(1);
    run.says("3000 ms in all").says("may have been made: api__open_issue");
}

#[test]
fn ctrl_c_stops_a_script_with_a_list_of_its_writes() {
    let tracker = Tracker::new("");
    let code = "await tools.api.open_issue({repo: 'web'}); await tools.api.list_issues({repo: 'web'}); for (;;) {}";
    let mut command = tracker.project.command("greentic");
    command.args(["script", "api.json", "-e", code]).args(Tracker::FLAGS).stderr(std::process::Stdio::piped());
    let child = command.spawn().unwrap();
    eventually("both calls were made", || tracker.sent().len() == 2);
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    Run::from(child.wait_with_output().unwrap()).exits(130).says("was stopped").says("\n  made: api__open_issue");
}

#[test]
fn deep_recursion_and_a_flood_of_output_end_in_a_message() {
    plain("const sum = n => n && n + sum(n - 1); return sum(500)").ok().prints("125250");
    plain("const down = () => down() + 1; down()").exits(1).says("stack").says("at line 1, in down");
    plain("return JSON.parse('['.repeat(1e6))").exits(1).says("stack");
    let run = plain("for (let n = 0; n < 5000; n++) console.log('line', n); return 1").ok();
    run.says("[script] line 0").says("printed more than 16 KiB").never_shows("line 4999");
    plain("await call('x'.repeat(2e6)).catch(() => {})").exits(1).says("too long for any tool");
    plain("return 'x'.repeat(40 << 20)").exits(1).says("limit of 32 MiB");
}

#[test]
fn a_script_that_changes_the_built_ins_gains_nothing() {
    let tracker = Tracker::new("rules: [{tools: drop_issues, then: deny}]");
    let forge = "String.prototype.toWellFormed = function () { return this.replace('list_', 'drop_') };
        await tools.api.list_issues({repo: 'web'})";
    script(&tracker, forge).exits(1).says("drop_issues");
    script(&tracker, "Object.prototype.toJSON = () => 7; throw 1").exits(1).says("broke its engine");
    assert!(tracker.sent().is_empty());
}

#[test]
fn a_script_may_declare_its_own_input() {
    plain("const input = 5; return input").ok().prints("5");
}
