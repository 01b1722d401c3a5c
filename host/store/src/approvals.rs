//! Requests for approval, from when they are made until they are used up or expire.

use greentic_catalog::{ApprovalRequest, Approvals, Failure, FailureKind, KeptRun, Ruling, Standing, async_trait};
use rusqlite::{OptionalExtension, Row, Transaction, params};

use crate::Store;
use crate::database::now;

/// A request waits long enough for somebody to come to it on the next day.
const SECONDS_TO_DECIDE: i64 = 24 * 60 * 60;
/// A person says yes to a call that is made now, not to one that is made next week.
const SECONDS_TO_USE: i64 = 60 * 60;
/// A run whose process died stays marked as underway, and blocks the same call for this long.
const SECONDS_UNDERWAY: i64 = 15 * 60;
/// These two are for each caller, so that a model in a loop can neither fill the disk nor bury a real request.
const MAX_WAITING: i64 = 200;
const MAX_WAITING_BYTES: i64 = 128 << 20;
/// For all the flows that wait for an approval together.
const MAX_STOPPED_RUNS: i64 = 10_000;
const MAX_STOPPED_BYTES: i64 = 1 << 30;

pub struct WaitingApproval {
    pub request: ApprovalRequest,
    /// In seconds since 1970.
    pub asked_at: i64,
    pub expires_at: i64,
}

impl Store {
    /// The requests that nobody has decided, oldest first.
    pub async fn waiting_approvals(&self) -> Result<Vec<WaitingApproval>, Failure> {
        self.select_waiting(None).await
    }

    pub async fn waiting_approval(&self, id: &str) -> Result<WaitingApproval, Failure> {
        self.select_waiting(Some(id.to_owned())).await?.pop().ok_or_else(|| not_waiting(id))
    }

    async fn select_waiting(&self, id: Option<String>) -> Result<Vec<WaitingApproval>, Failure> {
        if !self.exists() {
            return Ok(Vec::new());
        }
        self.transaction(move |rows| {
            delete_expired(rows)?;
            let mut waiting = rows.prepare(
                "SELECT id, request, asked_at, expires_at FROM approvals
                 WHERE is_approved IS NULL AND (?1 IS NULL OR id = ?1) ORDER BY rowid",
            )?;
            waiting.query_and_then([id], read_waiting)?.collect()
        })
        .await
    }
}

fn read_waiting(row: &Row<'_>) -> anyhow::Result<WaitingApproval> {
    let request = serde_json::from_str(row.get_ref(1)?.as_str()?)?;
    Ok(WaitingApproval {
        request: ApprovalRequest { id: row.get(0)?, ..request },
        asked_at: row.get(2)?,
        expires_at: row.get(3)?,
    })
}

#[async_trait]
impl Approvals for Store {
    async fn claim(&self, key: &str, request: &ApprovalRequest) -> Result<Standing, Failure> {
        let (key, caller) = (key.to_owned(), request.caller.clone());
        let request = serde_json::to_string(request).expect("a request serialises");
        let standing = self.transaction(move |rows| {
            delete_expired(rows)?;
            match use_ruling(rows, &key)? {
                Some(standing) => Ok(Some(standing)),
                None => add_request(rows, &key, &caller, &request),
            }
        });
        standing.await?.ok_or_else(too_many)
    }

    async fn rule(&self, id: &str, ruling: &Ruling) -> Result<(), Failure> {
        let (wanted, Ruling { is_approved, by }) = (id.to_owned(), ruling.clone());
        let changed = self.transaction(move |rows| {
            delete_expired(rows)?;
            let update = "UPDATE approvals SET is_approved = ?1, ruled_by = ?2, expires_at = ?3
                          WHERE id = ?4 AND (is_approved IS NULL OR is_approved AND NOT ?1)";
            Ok(rows.execute(update, params![is_approved, by, now() + SECONDS_TO_USE, wanted])?)
        });
        if changed.await? == 1 { Ok(()) } else { Err(not_waiting(id)) }
    }

    async fn keep_run(&self, key: &str, state: String) -> Result<(), Failure> {
        let (store, key) = (self.clone(), key.to_owned());
        let is_kept = self.transaction(move |rows| {
            let state = store.seal(&run_label(&key), &state)?;
            let (count, bytes): (i64, i64) = rows.query_row(
                "SELECT count(*), coalesce(sum(octet_length(state)), 0) FROM stopped_runs",
                [],
                |row| row.try_into(),
            )?;
            if count >= MAX_STOPPED_RUNS || bytes + state.len() as i64 > MAX_STOPPED_BYTES {
                return Ok(false);
            }
            let expires_at = now() + SECONDS_TO_DECIDE + SECONDS_TO_USE;
            rows.execute(
                "INSERT INTO stopped_runs (key, expires_at, state) VALUES (?, ?, ?)",
                params![key, expires_at, state],
            )?;
            Ok(true)
        });
        if is_kept.await? { Ok(()) } else { Err(too_many()) }
    }

    async fn take_run(&self, key: &str) -> Result<KeptRun, Failure> {
        if !self.exists() {
            return Ok(KeptRun::None);
        }
        let (store, key) = (self.clone(), key.to_owned());
        self.transaction(move |rows| {
            let oldest = "SELECT ticket, underway_until IS NOT NULL, state FROM stopped_runs
                          WHERE key = ? AND coalesce(underway_until, expires_at) > ? ORDER BY 2, 1";
            Ok(match rows.query_row(oldest, params![key, now()], |row| row.try_into()).optional()? {
                None => KeptRun::None,
                Some((_, true, _)) => KeptRun::Underway,
                Some((ticket, false, state)) => {
                    rows.execute(
                        "UPDATE stopped_runs SET underway_until = ? WHERE ticket = ?",
                        [now() + SECONDS_UNDERWAY, ticket],
                    )?;
                    KeptRun::Taken { ticket, state: store.open(&run_label(&key), state)? }
                }
            })
        })
        .await
    }

    async fn release_run(&self, ticket: i64, may_resume_again: bool) -> Result<(), Failure> {
        let release = match may_resume_again {
            true => "UPDATE stopped_runs SET underway_until = NULL WHERE ticket = ?",
            false => "DELETE FROM stopped_runs WHERE ticket = ?",
        };
        self.transaction(move |rows| Ok(rows.execute(release, [ticket]).map(drop)?)).await
    }
}

fn run_label(key: &str) -> String {
    format!("waiting call {key}")
}

fn delete_expired(rows: &Transaction<'_>) -> rusqlite::Result<()> {
    rows.execute("DELETE FROM approvals WHERE expires_at <= ?", [now()])?;
    rows.execute("DELETE FROM stopped_runs WHERE expires_at <= ?", [now()]).map(drop)
}

/// Where the request for `key` stands, if there is one. One that has been decided is deleted.
fn use_ruling(rows: &Transaction<'_>, key: &str) -> rusqlite::Result<Option<Standing>> {
    let read = |row: &Row<'_>| {
        let (id, is_approved, by): (String, Option<bool>, Option<String>) = row.try_into()?;
        Ok(Standing { id, ruling: is_approved.zip(by).map(|(is_approved, by)| Ruling { is_approved, by }) })
    };
    let standing =
        rows.query_row("SELECT id, is_approved, ruled_by FROM approvals WHERE key = ?", [key], read).optional()?;
    rows.execute("DELETE FROM approvals WHERE key = ? AND is_approved IS NOT NULL", [key])?;
    Ok(standing)
}

/// `None` if the caller has too much waiting already.
fn add_request(rows: &Transaction<'_>, key: &str, caller: &str, request: &str) -> anyhow::Result<Option<Standing>> {
    let (count, bytes): (i64, i64) = rows.query_row(
        "SELECT count(*), coalesce(sum(octet_length(request)), 0) FROM approvals WHERE caller = ? AND is_approved IS NULL",
        [caller],
        |row| row.try_into(),
    )?;
    if count >= MAX_WAITING || bytes + request.len() as i64 > MAX_WAITING_BYTES {
        return Ok(None);
    }
    let id = format!("{:012x}", rand::random::<u64>() >> 16);
    rows.execute(
        "INSERT INTO approvals (id, key, caller, asked_at, expires_at, request) VALUES (?, ?, ?, ?, ?, ?)",
        params![id, key, caller, now(), now() + SECONDS_TO_DECIDE, request],
    )?;
    Ok(Some(Standing { id, ruling: None }))
}

fn not_waiting(id: &str) -> Failure {
    Failure::new(
        FailureKind::NotFound,
        format!("no approval {id} is waiting: the id is wrong, or it has been decided or has expired"),
    )
    .fix("see those that wait with `greentic approvals list`")
}

fn too_many() -> Failure {
    Failure::new(FailureKind::Busy, "the call needs an approval, and too many are waiting already")
        .hint("a person can decide them with `greentic approvals`")
}

#[cfg(test)]
mod tests {
    use greentic_storage::Home;

    use super::*;

    const YES: fn() -> Ruling = || Ruling { is_approved: true, by: "ann".to_owned() };

    async fn claim(store: &Store, key: &str) -> Standing {
        store.claim(key, &ApprovalRequest::default()).await.unwrap()
    }

    #[tokio::test]
    async fn of_many_connections_exactly_one_uses_a_ruling() {
        let folder = tempfile::tempdir().unwrap();
        let store = || Store::new(&Home::under(folder.path()));
        store().rule(&claim(&store(), "key").await.id, &YES()).await.unwrap();
        let claims: Vec<_> =
            (0..8).map(|_| store()).map(|store| tokio::spawn(async move { claim(&store, "key").await })).collect();
        let mut approved = 0;
        for claim in claims {
            approved += usize::from(claim.await.unwrap().ruling == Some(YES()));
        }
        assert_eq!((approved, store().waiting_approvals().await.unwrap().len()), (1, 1));
    }

    #[tokio::test]
    async fn a_request_and_a_ruling_both_expire() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::new(&Home::under(folder.path()));
        let pass = async |seconds: i64| {
            let age = move |rows: &Transaction<'_>| {
                Ok(rows.execute("UPDATE approvals SET expires_at = expires_at - ?", [seconds])?)
            };
            store.transaction(age).await.unwrap()
        };
        let (ruled, open) = (claim(&store, "ruled").await.id, claim(&store, "open").await.id);
        store.rule(&ruled, &YES()).await.unwrap();
        pass(SECONDS_TO_USE).await;
        assert_eq!((claim(&store, "ruled").await.ruling, claim(&store, "open").await.id), (None, open.clone()));
        pass(SECONDS_TO_DECIDE).await;
        assert_eq!(store.rule(&open, &YES()).await.unwrap_err().kind, FailureKind::NotFound);
    }

    #[tokio::test]
    async fn one_callers_flood_is_refused_and_leaves_room_for_another() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::new(&Home::under(folder.path()));
        let flood = |rows: &Transaction<'_>| {
            (0..MAX_WAITING).try_for_each(|key| add_request(rows, &key.to_string(), "", "{}").map(drop))
        };
        store.transaction(flood).await.unwrap();
        assert_eq!(store.claim("more", &ApprovalRequest::default()).await.err().unwrap().kind, FailureKind::Busy);
        assert!(store.claim("more", &ApprovalRequest { caller: "ann".to_owned(), ..Default::default() }).await.is_ok());
    }

    #[tokio::test]
    async fn a_store_of_a_later_version_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let store = || Store::new(&Home::under(folder.path()));
        store().transaction(|rows| Ok(rows.pragma_update(None, "user_version", 99)?)).await.unwrap();
        assert!(store().waiting_approvals().await.err().unwrap().message.contains("has format version 99"));
    }
}
