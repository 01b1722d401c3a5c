//! Credentials, temporary values, rate counts and kept results.

use std::sync::Arc;
use std::time::Duration;

use greentic_store::{MinuteCounts, Store};

use crate::fixture::{Fixture, Key, trues};

const HOUR: Duration = Duration::from_secs(3600);

#[tokio::test]
async fn a_credential_is_encrypted_and_opens_only_for_its_caller() {
    let fixture = Fixture::new().await;
    let store = fixture.replica();
    assert!(fixture.replica_with(Key(None)).set_credential("ann", "git", "key").await.is_err());
    for caller in ["bob", "ann"] {
        store.set_credential(caller, "git", &format!("key of {caller}")).await.unwrap();
    }
    assert_eq!(fixture.replica().credential("ann", "git").await.unwrap().unwrap().value, "key of ann");
    assert!(store.credential("Ann", "git").await.unwrap().is_none());
    assert!(!fixture.sql("SELECT sealed FROM credentials").await.concat().contains("key of"));
    assert_eq!(store.all_credentials().await.unwrap().iter().map(|it| &*it.0).collect::<Vec<_>>(), ["ann", "bob"]);

    for planted in ["(SELECT sealed FROM credentials WHERE caller = 'ann')", "'plain'"] {
        fixture.sql(&format!("UPDATE credentials SET sealed = {planted} WHERE caller = 'bob'")).await;
        assert!(store.credential("bob", "git").await.is_err());
    }
    assert!(
        store.delete_credential("bob", "git").await.unwrap() && !store.delete_credential("bob", "git").await.unwrap()
    );
    assert_eq!(
        [store.credentials_of("ann").await.unwrap().len(), store.credentials_of("bob").await.unwrap().len()],
        [1, 0]
    );
}

#[tokio::test]
async fn of_many_renewals_of_a_credential_one_is_stored() {
    let fixture = Fixture::new().await;
    let revision = fixture.replica().set_credential("ann", "git", "old").await.unwrap();
    let renew = |store: Store, _| async move {
        store.replace_credential("ann", "git", revision, "new").await.unwrap().is_some()
    };
    assert_eq!(trues(fixture.race(12, renew).await), 1);
}

#[tokio::test]
async fn a_temporary_value_is_put_once_and_taken_once_until_it_expires() {
    let fixture = Fixture::new().await;
    let put = async |store: Store, _| store.put_temporary("link", "secret id", "value", HOUR).await.unwrap();
    assert_eq!(trues(fixture.race(12, put).await), 1);
    let store = fixture.replica();
    assert_eq!(store.temporary("link", "secret id").await.unwrap().as_deref(), Some("value"));
    assert_eq!(store.temporary("session", "secret id").await.unwrap(), None);
    assert!(!fixture.sql("SELECT key || sealed FROM temporaries").await.concat().contains("secret id"));
    fixture.sql("UPDATE temporaries SET expires_at = expires_at - 3600000").await;
    assert_eq!(store.temporary("link", "secret id").await.unwrap(), None);
    assert!(put(store, 0).await);
    let take = async |store: Store, _| store.take_temporary("link", "secret id").await.unwrap().is_some();
    assert_eq!(trues(fixture.race(12, take).await), 1);
}

#[tokio::test]
async fn calls_at_all_replicas_add_up_and_pass_with_the_minutes() {
    let fixture = Fixture::new().await;
    let report = async |store: Store, index: usize| {
        let mut report = vec![("ann".to_owned(), 1), ("bob".to_owned(), 2)];
        report.rotate_left(index % 2);
        store.count_calls(report).await.unwrap();
    };
    fixture.race(24, report).await;
    let store = fixture.replica();
    let counts =
        async |calls| store.count_calls(["bob", "eve"].map(|id| (id.to_owned(), calls)).into()).await.unwrap().counts;
    // A minute may turn during the test.
    let sums = |counts: Vec<MinuteCounts>| counts.iter().map(|it| it.this_minute + it.last_minute).collect::<Vec<_>>();
    assert_eq!(sums(counts(0).await), [48, 0]);
    fixture.sql("UPDATE call_counts SET minute = minute - 1").await;
    assert_eq!(counts(5).await[0].this_minute, 5);
    fixture.sql("UPDATE call_counts SET minute = minute - 2").await;
    assert_eq!(sums(counts(0).await), [0, 0]);
    assert_eq!(fixture.sql("SELECT count(*) FROM call_counts").await, ["0"]);
}

#[tokio::test]
async fn a_kept_result_is_its_callers_and_only_their_own_flood_drops_it() {
    let fixture = Fixture::new().await;
    let store = fixture.replica();
    let keep =
        async |caller, id| store.keep_result(caller, id, Arc::new("a long\0text".to_owned()), HOUR).await.unwrap();
    let is_kept = async |caller, id| store.kept_result(caller, id).await.unwrap().is_some();
    keep("ann", "r1").await;
    keep("bob", "r2").await;
    assert_eq!(fixture.replica().kept_result("ann", "r1").await.unwrap().unwrap(), "a long\0text");
    assert!(!is_kept("bob", "r1").await);
    assert!(!fixture.sql("SELECT sealed FROM kept_results").await.concat().contains("long"));
    fixture.sql("UPDATE kept_results SET bytes = 256 * 1024 * 1024 WHERE id = 'r2'").await;
    keep("bob", "r3").await;
    assert_eq!(
        [is_kept("ann", "r1").await, is_kept("bob", "r2").await, is_kept("bob", "r3").await],
        [true, false, true]
    );
    fixture.sql("UPDATE kept_results SET expires_at = expires_at - 3600").await;
    assert!(!is_kept("ann", "r1").await);
}
