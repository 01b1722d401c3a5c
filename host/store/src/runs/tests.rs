use greentic_storage::Home;

use super::*;
use crate::Store;

fn new_run(id: &str, key: Option<&str>) -> NewRun {
    let text = |text: &str| text.to_owned();
    let (source, flow, caller) = (text("pack"), text("main"), text("ann"));
    NewRun {
        run: StoredRun { id: text(id), source, flow, caller, status: RunStatus::Queued, stops: 0, report: text("{}") },
        key: key.map(text),
        version: Arc::new(FlowVersion { id: text("v1"), text: text("[]") }),
        leg: text("first"),
    }
}

fn entry(id: u32) -> Vec<JournalEntry> {
    vec![JournalEntry { id, request: String::new(), at: 0, is_ok: true, result: "null".to_owned() }]
}

fn stopping(status: RunStatus) -> Stopping {
    Stopping { status, report: "{}".to_owned(), next_leg: Some("next".to_owned()), approval: None }
}

async fn store() -> (tempfile::TempDir, Store, Worker) {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::new(&Home::under(folder.path()));
    let worker = store.new_worker().await.unwrap();
    (folder, store, worker)
}

#[tokio::test]
async fn a_run_is_taken_over_only_from_a_dead_worker_and_only_for_its_source() {
    let (_folder, store, first) = store().await;
    let (second, third) = (store.new_worker().await.unwrap(), store.new_worker().await.unwrap());
    store.add_run(new_run("a", None), Some(&first)).await.unwrap();
    let taken = async |worker, source| store.take_runs(worker, &[source], 9).await.unwrap().taken;
    assert!(taken(&second, "pack").await.is_empty());
    drop(first);
    assert!(taken(&second, "other").await.is_empty());
    assert_eq!(taken(&second, "pack").await, ["a"]);
    assert!(taken(&third, "pack").await.is_empty());
    assert!(!store.extend_journal("a", &third, 0, entry(0)).await.unwrap());
    assert!(!store.stop_run("a", &third, stopping(RunStatus::Ended)).await.unwrap());
}

#[tokio::test]
async fn a_journal_takes_nothing_after_a_gap_or_a_cancellation() {
    let (_folder, store, worker) = store().await;
    store.add_run(new_run("a", None), Some(&worker)).await.unwrap();
    let extend = async |length, id| store.extend_journal("a", &worker, length, entry(id)).await.unwrap();
    assert_eq!([extend(0, 10).await, extend(2, 11).await, extend(1, 12).await], [true, false, true]);
    store.cancel_run("a").await.unwrap();
    assert!(!extend(2, 13).await);
    let work = store.run_work("a").await.unwrap().unwrap();
    assert_eq!(work.journal.iter().map(|entry| entry.id).collect::<Vec<_>>(), [10, 12]);
    assert_eq!(store.take_runs(&worker, &[], 0).await.unwrap().cancelled, ["a"]);
}

#[tokio::test]
async fn an_answer_is_taken_once_and_only_for_the_question_that_was_read() {
    let (_folder, store, worker) = store().await;
    store.add_run(new_run("a", None), Some(&worker)).await.unwrap();
    let answer = async |stops| {
        store.reopen_run("a", stops, Reopening::Answer { leg: "answered".to_owned() }, Some(&worker)).await.unwrap()
    };
    store.stop_run("a", &worker, stopping(RunStatus::Asking)).await.unwrap();
    assert_eq!([answer(1).await, answer(1).await], [true, false]);
    store.stop_run("a", &worker, stopping(RunStatus::Asking)).await.unwrap();
    assert_eq!([answer(1).await, answer(2).await], [false, true]);
}

#[tokio::test]
async fn a_run_that_has_stopped_expires_with_its_key_and_one_that_is_queued_does_not() {
    let (_folder, store, worker) = store().await;
    for (id, status) in [("ended", RunStatus::Ended), ("asking", RunStatus::Asking)] {
        store.add_run(new_run(id, Some(id)), Some(&worker)).await.unwrap();
        store.stop_run(id, &worker, stopping(status)).await.unwrap();
    }
    store.add_run(new_run("queued", None), None).await.unwrap();
    assert_eq!(store.add_run(new_run("again", Some("ended")), None).await.unwrap().as_deref(), Some("ended"));
    let left_after = async |days: i64| {
        let age = "UPDATE runs SET expires_at = expires_at - ? * 86400";
        store.transaction(move |rows| Ok(rows.execute(age, [days])?)).await.unwrap();
        store.runs_after(0, true).await.unwrap().into_iter().map(|(_, run)| run.unwrap().id).collect::<Vec<_>>()
    };
    assert_eq!(left_after(6).await, ["ended", "asking", "queued"]);
    assert_eq!(left_after(1).await, ["asking", "queued"]);
    assert_eq!(store.add_run(new_run("again", Some("ended")), None).await.unwrap(), None);
    assert_eq!(left_after(23).await, ["queued", "again"]);
    store.delete_expired_runs().await.unwrap();
    let count = "SELECT (SELECT count(*) FROM runs), (SELECT count(*) FROM run_journals)";
    let counts = store.transaction(move |rows| Ok(rows.query_row(count, [], |row| <(i64, i64)>::try_from(row))?));
    assert_eq!(counts.await.unwrap(), (2, 2));
}
