use std::time::Duration;

use greentic_catalog::{Caller, Failure, FailureKind};
use greentic_store::{
    MAX_STATE_VALUE_BYTES, Precondition, State, StateAction, StateFilter, StateReply, StateRequest, StateSpace, Store,
};

use crate::fixture::{Fixture, trues};

pub(crate) fn set(value: impl Into<Vec<u8>>, only_if: Precondition) -> StateAction {
    StateAction::Set { value: value.into(), ttl: None, only_if }
}

pub(crate) fn absent(writer: &str) -> Precondition {
    Precondition::Absent { writer: writer.to_owned() }
}

pub(crate) async fn ask(state: &State, key: &str, action: StateAction) -> Result<StateReply, Failure> {
    state.apply(&Caller::default(), StateRequest { space: StateSpace::Values, key: key.to_owned(), action }).await
}

#[tokio::test]
async fn of_many_connections_exactly_one_sets_an_absent_key() {
    let claim = async |store: Store, writer: usize| {
        ask(&store.state_of("/pack"), "key", set("mine", absent(&writer.to_string()))).await.unwrap().is_applied
    };
    assert_eq!(trues(Fixture::new().await.race(24, claim).await), 1);
}

#[tokio::test]
async fn no_conditional_change_is_lost_among_replicas() {
    let fixture = Fixture::new().await;
    let state = fixture.replica().state_of("/pack");
    ask(&state, "count", set([0], Precondition::Always)).await.unwrap();
    let add_one = async |store: Store, _| loop {
        let state = store.state_of("/pack");
        let count = ask(&state, "count", StateAction::Get).await.unwrap().earlier.unwrap();
        if ask(&state, "count", set([count[0] + 1], Precondition::Holds(count))).await.unwrap().is_applied {
            break;
        }
    };
    fixture.race(12, add_one).await;
    assert_eq!(ask(&state, "count", StateAction::Get).await.unwrap().earlier, Some(vec![12]));
}

#[tokio::test]
async fn any_text_is_a_key_and_keys_are_listed_by_their_bytes() {
    let fixture = Fixture::new().await;
    let (store, longest) = (fixture.replica(), "\0".repeat(1024));
    let keys = ["\0", &longest, "\u{1}", "?1", "B", "a", "a\0b", "a b", "é", "😀"];
    for key in keys.iter().rev() {
        assert!(ask(&store.state_of("/a\0"), key, set(*key, absent(key))).await.unwrap().is_applied);
    }
    let listed = store.list_state(StateFilter::default()).await.unwrap();
    assert_eq!(listed.iter().map(|entry| &*entry.key).collect::<Vec<_>>(), keys);
    assert!(listed.iter().all(|entry| entry.value == entry.key.as_bytes() && entry.source == "/a\0"));
    let one = StateFilter { key: Some("a\0b".to_owned()), space: Some(StateSpace::Values), ..StateFilter::default() };
    assert_eq!(store.delete_state(one).await.unwrap(), 1);
    assert_eq!(store.delete_state(StateFilter::default()).await.unwrap(), keys.len() - 1);
    assert_eq!(fixture.sql("SELECT count(*) FROM state_owners").await, ["0"]);
}

#[tokio::test]
async fn owners_that_clear_each_others_expired_values_keep_their_sums() {
    let fixture = Fixture::new().await;
    let churn = async |store: Store, index: usize| {
        let (state, ttl) = (store.state_of(&format!("/{}", index % 6)), Some(Duration::from_millis(index as u64 % 3)));
        for key in 0..8 {
            let action = StateAction::Set { value: vec![0; index], ttl, only_if: Precondition::Always };
            ask(&state, &key.to_string(), action).await.unwrap();
        }
    };
    fixture.race(24, churn).await;
    let wrong =
        "SELECT id FROM state_owners WHERE bytes != (SELECT coalesce(sum(bytes), -1) FROM state WHERE owner = id)";
    assert_eq!(fixture.sql(wrong).await, [""; 0]);
}

#[tokio::test]
async fn a_precondition_decides_and_a_repeated_request_gets_the_same_answer() {
    let fixture = Fixture::new().await;
    let state = fixture.replica().state_of("/pack");
    let holds = |value: &str| Precondition::Holds(value.into());
    for (action, is_applied) in [
        (set("a", holds("")), false),
        (set("a", absent("first")), true),
        (set("a", absent("first")), true),
        (set("b", absent("second")), false),
        (set("b", holds("b")), false),
        (set("b", holds("a")), true),
        (set("a", absent("first")), false),
        (StateAction::Delete { only_if: holds("a") }, false),
        (StateAction::Delete { only_if: holds("b") }, true),
        (StateAction::Delete { only_if: Precondition::Always }, false),
    ] {
        assert_eq!(ask(&state, "key", action.clone()).await.unwrap().is_applied, is_applied, "{action:?}");
    }
}

#[tokio::test]
async fn a_value_belongs_to_its_source_caller_and_space() {
    let fixture = Fixture::new().await;
    let store = fixture.replica();
    ask(&store.state_of("/a"), "key", set("mine", Precondition::Always)).await.unwrap();
    let (local, ann) = (Caller::default(), Caller::remote("ann", &[], Default::default()));
    for (source, caller, space, is_found) in [
        ("/a", &local, StateSpace::Values, true),
        ("/b", &local, StateSpace::Values, false),
        ("/a", &ann, StateSpace::Values, false),
        ("/a", &local, StateSpace::Once, false),
    ] {
        let request = StateRequest { space, key: "key".to_owned(), action: StateAction::Get };
        assert_eq!(store.state_of(source).apply(caller, request).await.unwrap().earlier.is_some(), is_found);
    }
}

#[tokio::test]
async fn a_full_state_refuses_to_grow_until_a_value_expires() {
    let fixture = Fixture::new().await;
    let store = fixture.replica();
    let (state, ttl) = (store.state_of("/pack"), Some(Duration::from_secs(3600)));
    let large = move || StateAction::Set { value: vec![0; MAX_STATE_VALUE_BYTES], ttl, only_if: Precondition::Always };
    ask(&state, "0", large()).await.unwrap();
    let add =
        |store: Store, key| async move { ask(&store.state_of("/pack"), &format!("k{key}"), large()).await.is_ok() };
    assert_eq!(trues(fixture.race(72, add).await), 62);
    assert_eq!(ask(&state, "more", large()).await.unwrap_err().kind, FailureKind::Limit);
    assert!(ask(&state, "0", large()).await.is_ok() && ask(&store.state_of("/other"), "more", large()).await.is_ok());

    let age = "UPDATE state SET expires_at = expires_at - 3600000 WHERE key = '0'";
    fixture.sql(age).await;
    assert_eq!(ask(&state, "0", StateAction::Get).await.unwrap().earlier, None);
    assert!(ask(&state, "more", large()).await.is_ok());
}
