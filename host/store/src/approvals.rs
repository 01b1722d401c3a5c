//! Requests for approval, from when they are made until they are used up or expire.

use greentic_catalog::{ApprovalRequest, Approvals, Failure, FailureKind, KeptRun, Ruling, Standing, async_trait};

use crate::params::params;
use crate::rows::Rows;
use crate::{SECONDS_A_RUN_WAITS, Store};

/// A request waits long enough for somebody to come to it on the next day.
const SECONDS_TO_DECIDE: i64 = 24 * 60 * 60;
/// A person says yes to a call that is made now, not to one that is made next week.
const SECONDS_TO_USE: i64 = 60 * 60;
/// A run whose process has died stays marked as underway. After this long, it counts as cut off.
const SECONDS_UNDERWAY: i64 = 15 * 60;
/// A stopped run can go on for as long as its approval can still be given and used. After that, what it read is too old.
const SECONDS_TO_KEEP_RUN: i64 = SECONDS_TO_DECIDE + SECONDS_TO_USE;
/// These two limits are for each caller, so that a model in a loop can neither fill the disk nor bury a real request.
const MAX_WAITING: i64 = 200;
const MAX_WAITING_BYTES: i64 = 128 << 20;
/// These two limits are for all the flows that wait for an approval together.
const MAX_STOPPED_RUNS: i64 = 10_000;
const MAX_STOPPED_BYTES: i64 = 1 << 30;

pub struct WaitingApproval {
    pub request: ApprovalRequest,
    /// Both times are in seconds since 1970.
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
        self.if_exists(move |rows| {
            let select = "SELECT id, request, asked_at, expires_at FROM approvals
                          WHERE is_approved IS NULL AND expires_at > ?1 AND id = coalesce(?2, id) ORDER BY rowid";
            let waiting = rows.all(select, params![rows.seconds(), id])?;
            delete_expired(rows)?;
            waiting.into_iter().map(read_waiting).collect()
        })
        .await
    }
}

fn read_waiting((id, request, asked_at, expires_at): (String, String, i64, i64)) -> anyhow::Result<WaitingApproval> {
    Ok(WaitingApproval { request: ApprovalRequest { id, ..serde_json::from_str(&request)? }, asked_at, expires_at })
}

#[async_trait]
impl Approvals for Store {
    async fn claim(&self, key: &str, request: &ApprovalRequest) -> Result<Standing, Failure> {
        let (key, caller) = (key.to_owned(), request.caller.clone());
        let request = serde_json::to_string(request).expect("a request serialises");
        let standing = self.transaction(move |rows| {
            // A key belongs to one caller, so this guards both the key and the caller's caps.
            rows.lock(&["approvals", &caller])?;
            let standing = match use_ruling(rows, &key)? {
                Some(standing) => Some(standing),
                None => add_request(rows, &key, &caller, &request)?,
            };
            delete_expired(rows).map(|()| standing)
        });
        // Whatever became of the commit, the call that asked is not made.
        standing.await.map_err(|failure| Failure { may_have_written: false, ..failure })?.ok_or_else(too_many)
    }

    async fn rule(&self, id: &str, ruling: &Ruling) -> Result<(), Failure> {
        let (wanted, Ruling { is_approved, by }) = (id.to_owned(), ruling.clone());
        let changed = self.transaction(move |rows| {
            let update = "UPDATE approvals SET is_approved = ?1, ruled_by = ?2, expires_at = ?3
                          WHERE id = ?4 AND expires_at > ?5 AND (is_approved IS NULL OR is_approved > ?1)";
            rows.execute(update, params![is_approved, by, rows.seconds() + SECONDS_TO_USE, wanted, rows.seconds()])
        });
        if changed.await? == 1 { Ok(()) } else { Err(not_waiting(id)) }
    }

    async fn keep_run(&self, key: &str, state: String, has_written: bool) -> Result<(), Failure> {
        let key = key.to_owned();
        let is_kept = self.transaction(move |rows| {
            let state = rows.seal(&run_label(&key), &state)?;
            rows.lock(&["stopped runs"])?;
            if !make_room_for_run(rows, state.len() as i64)? {
                return Ok(false);
            }
            // A run that has written is remembered after it lapses, so that its call does not silently start again.
            let lapses_at = has_written.then_some(rows.seconds() + SECONDS_TO_KEEP_RUN);
            let expires_at = rows.seconds() + if has_written { SECONDS_A_RUN_WAITS } else { SECONDS_TO_KEEP_RUN };
            let insert = "INSERT INTO stopped_runs (key, expires_at, lapses_at, state) VALUES (?1, ?2, ?3, ?4)";
            rows.execute(insert, params![key, expires_at, lapses_at, state]).map(|_| true)
        });
        if is_kept.await? { Ok(()) } else { Err(too_many()) }
    }

    async fn take_run(&self, key: &str) -> Result<KeptRun, Failure> {
        // Every script and every flow asks this first, and nearly none has a kept run.
        if !self.exists() || self.try_read(|rows| oldest_kept_run(rows, key)) == Some(None) {
            return Ok(KeptRun::None);
        }
        let key = key.to_owned();
        self.transaction(move |rows| {
            // A call that has no kept run need not wait for a call like it.
            if oldest_kept_run(rows, &key)?.is_none() {
                return Ok(KeptRun::None);
            }
            rows.lock(&["stopped run", &key])?;
            Ok(match oldest_kept_run(rows, &key)? {
                None => KeptRun::None,
                Some((_, Some(until), _)) if until > rows.seconds() => KeptRun::Underway,
                Some((ticket, Some(_), _)) => KeptRun::CutOff { ticket },
                Some((ticket, None, Some(lapses_at))) if lapses_at <= rows.seconds() => KeptRun::CutOff { ticket },
                Some((ticket, None, _)) => {
                    let take = "UPDATE stopped_runs SET underway_until = ?1,
                                  expires_at = CASE WHEN lapses_at IS NULL THEN ?2 ELSE expires_at END
                                WHERE ticket = ?3 RETURNING state";
                    let now = rows.seconds();
                    let state = rows.one(take, params![now + SECONDS_UNDERWAY, now + SECONDS_TO_KEEP_RUN, ticket])?;
                    KeptRun::Taken { ticket, state: rows.open(&run_label(&key), state)? }
                }
            })
        })
        .await
    }

    async fn release_run(&self, ticket: i64, may_resume_again: bool) -> Result<(), Failure> {
        let release = match may_resume_again {
            true => "UPDATE stopped_runs SET underway_until = NULL WHERE ticket = ?1",
            false => "DELETE FROM stopped_runs WHERE ticket = ?1",
        };
        self.transaction(move |rows| rows.execute(release, params![ticket]).map(drop)).await
    }
}

/// A kept run's ticket, the time until which it counts as underway, and the time at which it lapses.
type KeptRow = (i64, Option<i64>, Option<i64>);

fn oldest_kept_run(rows: &Rows<'_>, key: &str) -> anyhow::Result<Option<KeptRow>> {
    let oldest = "SELECT ticket, underway_until, lapses_at FROM stopped_runs
                  WHERE key = ?1 AND expires_at > ?2 ORDER BY underway_until IS NOT NULL, ticket LIMIT 1";
    rows.optional(oldest, params![key, rows.seconds()])
}

fn run_label(key: &str) -> String {
    format!("waiting call {key}")
}

/// Returns whether a run of this size fits. Lapsed runs give way to it, or abandoned ones could block all approvals for
/// weeks.
fn make_room_for_run(rows: &Rows<'_>, size: i64) -> anyhow::Result<bool> {
    let total = "SELECT count(*), CAST(coalesce(sum(octet_length(state)), 0) AS BIGINT) FROM stopped_runs";
    let delete_oldest = "DELETE FROM stopped_runs WHERE ticket = (
        SELECT min(ticket) FROM stopped_runs WHERE lapses_at <= ?1 AND coalesce(underway_until, 0) <= ?1)";
    loop {
        let (count, bytes): (i64, i64) = rows.one(total, &[])?;
        if count < MAX_STOPPED_RUNS && bytes + size <= MAX_STOPPED_BYTES {
            return Ok(true);
        }
        if rows.execute(delete_oldest, params![rows.seconds()])? == 0 {
            return Ok(false);
        }
    }
}

fn delete_expired(rows: &Rows<'_>) -> anyhow::Result<()> {
    rows.delete_expired("approvals", "id", rows.seconds())?;
    rows.delete_expired("stopped_runs", "ticket", rows.seconds()).map(drop)
}

/// Where the request for `key` stands, if there is one. One that has been decided is deleted.
fn use_ruling(rows: &Rows<'_>, key: &str) -> anyhow::Result<Option<Standing>> {
    // The row is held from here on, so a ruling that comes now is neither missed nor lost.
    let select = "SELECT id, is_approved, ruled_by, expires_at FROM approvals WHERE key = ?1 FOR UPDATE";
    let found: Option<(String, Option<bool>, Option<String>, i64)> = rows.optional(select, params![key])?;
    let Some((id, is_approved, by, expires_at)) = found else { return Ok(None) };
    let is_live = expires_at > rows.seconds();
    if is_approved.is_some() || !is_live {
        rows.execute("DELETE FROM approvals WHERE key = ?1", params![key])?;
    }
    let ruling = is_approved.zip(by).map(|(is_approved, by)| Ruling { is_approved, by });
    Ok(is_live.then_some(Standing { id, ruling }))
}

/// Returns `None` if the caller has too many requests waiting already.
fn add_request(rows: &Rows<'_>, key: &str, caller: &str, request: &str) -> anyhow::Result<Option<Standing>> {
    let (count, bytes): (i64, i64) = rows.one(
        "SELECT count(*), CAST(coalesce(sum(octet_length(request)), 0) AS BIGINT) FROM approvals
         WHERE caller = ?1 AND is_approved IS NULL AND expires_at > ?2",
        params![caller, rows.seconds()],
    )?;
    if count >= MAX_WAITING || bytes + request.len() as i64 > MAX_WAITING_BYTES {
        return Ok(None);
    }
    let (id, now) = (format!("{:012x}", rand::random::<u64>() >> 16), rows.seconds());
    rows.execute(
        "INSERT INTO approvals (id, key, caller, asked_at, expires_at, request) VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
        params![id, key, caller, now, now + SECONDS_TO_DECIDE, request],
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
