use greentic_storage::Home;

use super::*;

fn set(value: impl Into<Vec<u8>>, only_if: Precondition) -> StateAction {
    StateAction::Set { value: value.into(), ttl: None, only_if }
}

fn absent(writer: &str) -> Precondition {
    Precondition::Absent { writer: writer.to_owned() }
}

async fn ask(state: &State, key: &str, action: StateAction) -> Result<StateReply, Failure> {
    state.apply(&Caller::default(), StateRequest { space: StateSpace::Values, key: key.to_owned(), action }).await
}

#[tokio::test]
async fn of_many_connections_exactly_one_sets_an_absent_key() {
    let folder = tempfile::tempdir().unwrap();
    let race = |writer: u8| {
        let state = Store::new(&Home::under(folder.path())).state_of("/pack");
        tokio::spawn(async move { ask(&state, "key", set([writer], absent(&writer.to_string()))).await.unwrap() })
    };
    let mut winners = 0;
    for racer in Vec::from_iter((0..8).map(race)) {
        winners += usize::from(racer.await.unwrap().is_applied);
    }
    assert_eq!(winners, 1);
}

#[tokio::test]
async fn a_precondition_decides_and_a_repeated_request_gets_the_same_answer() {
    let state = Store::in_memory().state_of("/pack");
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
    let store = Store::in_memory();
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
    let store = Store::in_memory();
    let (state, ttl) = (store.state_of("/pack"), Some(Duration::from_secs(3600)));
    let large = || StateAction::Set { value: vec![0; MAX_STATE_VALUE_BYTES], ttl, only_if: Precondition::Always };
    for key in 0..63 {
        ask(&state, &key.to_string(), large()).await.unwrap();
    }
    assert_eq!(ask(&state, "more", large()).await.unwrap_err().kind, FailureKind::Limit);
    assert!(ask(&state, "0", large()).await.is_ok() && ask(&store.state_of("/other"), "more", large()).await.is_ok());

    let age = "UPDATE state SET expires_at = expires_at - 3600000 WHERE key = '0'";
    store.transaction(move |rows| Ok(rows.execute(age, [])?)).await.unwrap();
    assert_eq!(ask(&state, "0", StateAction::Get).await.unwrap().earlier, None);
    assert!(ask(&state, "more", large()).await.is_ok());
}
