//! What Temporal can ask of a replica.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use greentic_service::{Service, Turn};
use jiff::Timestamp;
use temporalio_macros::activities;
use temporalio_sdk::activities::{ActivityContext, ActivityError};

use crate::workflows::Moment;

/// So many signs of life may be sent within the time that Temporal waits for one.
pub(crate) const HEARTBEATS_IN_A_TAKEOVER: u32 = 4;

pub(crate) struct Replica {
    pub(crate) service: Arc<Service>,
    pub(crate) takeover: Duration,
}

#[activities]
impl Replica {
    /// It goes on when Temporal has given this attempt up, as happens after an outage. The store says who has a run, and the
    /// next attempt takes it there at a point where no write is cut off.
    #[activity(name = "greentic.carry")]
    pub(crate) async fn carry(self: Arc<Self>, context: ActivityContext, turn: Turn) -> Result<(), ActivityError> {
        let takeover = context.info().heartbeat_timeout.unwrap_or(self.takeover);
        let mut carrying = std::pin::pin!(self.service.carry_turn(turn, takeover));
        loop {
            match tokio::time::timeout(takeover / HEARTBEATS_IN_A_TAKEOVER, &mut carrying).await {
                Ok(carried) => return Ok(carried?),
                Err(_) => context.record_heartbeat(()).await?,
            }
        }
    }

    #[activity(name = "greentic.next_time")]
    pub(crate) async fn next_time(
        self: Arc<Self>,
        _context: ActivityContext,
        after: Moment,
    ) -> Result<Option<i64>, ActivityError> {
        let next = self.service.next_time(&after.schedule, Timestamp::from_second(after.second)?)?;
        Ok(next.map(Timestamp::as_second))
    }

    /// Gives the schedule's next time.
    #[activity(name = "greentic.tick")]
    pub(crate) async fn tick(
        self: Arc<Self>,
        context: ActivityContext,
        due: Moment,
    ) -> Result<Option<i64>, ActivityError> {
        let now = Timestamp::try_from(context.info().started_time.unwrap_or_else(SystemTime::now))?;
        let next = self.service.tick(&due.schedule, Timestamp::from_second(due.second)?, now).await?;
        Ok(next.map(Timestamp::as_second))
    }
}
