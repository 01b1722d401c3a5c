use std::time::{Duration, Instant};

use greentic_store::{AuditChange, AuditLimits, Store};

use crate::fixture::Fixture;

const WRITES: AuditLimits = AuditLimits { stream: "writes", days: 90, max_bytes: 100 };

/// Entries of ten bytes each, made in the order of their ids.
fn entries(ids: std::ops::Range<u64>, limits: AuditLimits) -> Vec<AuditChange> {
    let start = Instant::now() - Duration::from_secs(1);
    let entry =
        |id| AuditChange::Entry { id, made_at: start + Duration::from_millis(id), limits, text: "0123456789".into() };
    ids.map(entry).collect()
}

async fn ids(store: &Store) -> Vec<u64> {
    let all = store.audit_before((i64::MAX, String::new()), 0, 1000).await.unwrap();
    all.iter().rev().map(|entry| u64::from_str_radix(&entry.id, 16).unwrap()).collect()
}

#[tokio::test]
async fn entries_are_read_newest_first_and_a_repeated_change_changes_nothing() {
    let fixture = Fixture::new().await;
    let (store, mut changes) = (fixture.replica(), entries(0..70, WRITES));
    changes.extend(["ok", "again"].map(|text| AuditChange::Outcome { id: 69, text: text.into() }));
    for _ in 0..2 {
        store.change_audit(changes.clone()).await.unwrap();
    }
    assert_eq!(ids(&store).await, Vec::from_iter(0..70));
    let newest = store.audit_before((i64::MAX, String::new()), 0, 1).await.unwrap().remove(0);
    assert_eq!(newest.outcome.as_deref(), Some("ok"));
    assert_eq!(store.audit_before((newest.time, newest.id), newest.time - 2500, 9).await.unwrap().len(), 2);
}

#[tokio::test]
async fn only_entries_with_the_same_limits_push_each_other_out() {
    let fixture = Fixture::new().await;
    let (store, denials) = (fixture.replica(), AuditLimits { stream: "denials", ..WRITES });
    let all = [entries(0..2, WRITES), entries(2..4, AuditLimits { days: 400, ..denials }), entries(4..40, denials)];
    store.change_audit(all.concat()).await.unwrap();
    store.trim_audit(denials, 30).await.unwrap();
    assert_eq!(ids(&store).await, [0, 1, 2, 3, 37, 38, 39]);
    fixture.sql("UPDATE audit SET expires_at = expires_at - 90 * 86400").await;
    store.delete_old_audit().await.unwrap();
    assert_eq!(ids(&store).await, [2, 3]);
}
