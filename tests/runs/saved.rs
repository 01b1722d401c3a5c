//! What lies on disk while a run waits, and for how long.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::{ORDER, Shop, id_of, report};
use crate::flows::run;
use crate::support::{Run, Terminal};

impl Shop {
    fn run(&self, input: Value, flags: &[&str]) -> Run {
        run(&self.project, input, &[&["--allow-net", &self.api.origin], flags].concat())
    }

    fn has_on_disk(&self, text: &str) -> bool {
        let files = walkdir::WalkDir::new(self.project.home().join("data")).into_iter().flatten();
        // The audit log holds the arguments of writes by design.
        let stored = files.filter(|file| !file.path().to_string_lossy().contains("/audit/"));
        stored
            .filter_map(|file| std::fs::read(file.path()).ok())
            .any(|bytes| String::from_utf8_lossy(&bytes).contains(text))
    }
}

#[test]
fn every_kind_of_stored_run_is_encrypted_when_there_is_a_key() {
    let confirming = "nodes: {a: {emit.log: in.card, routing: sure}, sure: {confirm: 'Sure?'}}";
    for has_key in [false, true] {
        let shop = Shop::new(&[("main", ORDER), ("confirming", confirming)]);
        let shop = if has_key { shop.with_key() } else { shop };
        let id = id_of(&shop.run(json!({"card": "in-a-shell"}), &["--json"]).exits(3).json());
        report(&shop.serve(&[]), "POST /flows/main", json!({"card": "over-http"}));
        shop.project.call(".", "confirming", json!({"card": "as-a-tool"}), &[]).says("waits as approval");
        for private in ["in-a-shell", "over-http", "as-a-tool", "/reserve"] {
            assert_eq!(shop.has_on_disk(private), !has_key, "{private}");
        }
        if has_key {
            let mut keyless = shop.project.command("greentic");
            Run::of(keyless.env_remove("GREENTIC_STORE_KEY").args(["run", ".", "--resume", &id]))
                .exits(2)
                .says("is encrypted");
        }
        // A run that was saved before there was a key still opens.
        let shop = shop.with_key();
        assert_eq!(shop.run(json!({"size": "large"}), &["--resume", &id]).ok().json(), json!(["large", "/reserve"]));
    }
}

#[test]
fn a_saved_run_survives_a_failed_read_but_not_a_failed_write() {
    let shop = Shop::new(&[("main", ORDER)]);
    let id = id_of(&shop.run(json!({}), &["--json"]).json());
    let resume = || shop.run(json!({"size": "large"}), &["--resume", &id]);
    shop.take_down(&["/look"]);
    resume().exits(1).says("503").says("can be resumed again");
    shop.take_down(&["/order"]);
    resume().exits(1).says("503").never_shows("can be resumed again");
    resume().exits(2).says("is waiting");
    assert_eq!(shop.seen().into_iter().filter(|path| path != "/look").collect::<Vec<_>>(), ["/reserve", "/order"]);
}

#[test]
fn a_flow_that_was_confirmed_as_a_tool_survives_a_failed_read() {
    let flow = ORDER
        .replace("qa.process: {questions: [{id: size, prompt: 'Size?'}]}", "confirm: 'Sure?'")
        .replace("in.size, ", "");
    let shop = Shop::new(&[("main", &flow)]);
    let call = || {
        let mut command = shop.project.command("greentic");
        command.args(["call", ".", "main", "--allow-net", &shop.api.origin]);
        Terminal::start(command).answer("[y/N]", "y").finish().0
    };
    shop.take_down(&["/look"]);
    assert_eq!(call(), 1);
    shop.take_down(&[]);
    assert_eq!(call(), 0);
    assert_eq!(shop.seen().into_iter().filter(|path| path != "/look").collect::<Vec<_>>(), ["/reserve", "/order"]);
}

#[test]
fn a_saved_run_is_listed_until_it_expires_or_is_cancelled() {
    let shop = Shop::new(&[("main", ORDER)]);
    let start = || id_of(&shop.run(json!({}), &["--json"]).json());
    let [expired, cancelled, kept] = [(); 3].map(|()| start());
    let path = shop.project.home().join(format!("data/runs/{expired}.json"));
    let mut file: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    let month = Duration::from_secs(30 * 24 * 60 * 60);
    file["expires_at"] = (file["expires_at"].as_u64().unwrap() - month.as_secs()).into();
    std::fs::write(&path, file.to_string()).unwrap();
    std::fs::File::open(&path).unwrap().set_modified(SystemTime::now() - month).unwrap();

    shop.runs(&["cancel", &cancelled]).ok();
    shop.runs(&["list"]).ok().prints(&kept).never_shows(&expired).never_shows(&cancelled);
    shop.runs(&["resume", &kept]).exits(2).says("greentic run ");
    shop.run(json!({"size": "large"}), &["--resume", &expired]).exits(2).says("has expired");
    start();
    assert!(!path.exists());
    shop.run(json!({"size": "large"}), &["--resume", &kept]).ok();
}
