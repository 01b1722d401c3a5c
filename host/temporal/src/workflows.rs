//! The two workflows. Their names, their inputs and the order of their steps are a stored format, since Temporal replays
//! the workflows of an earlier release in this code. To change one, give it a new name and keep the old one registered.

use std::time::{Duration, SystemTime};

use greentic_service::Turn;
use serde::{Deserialize, Serialize};
use temporalio_common::RetryPolicy;
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{ActivityOptions, ContinueAsNewOptions, WorkflowContext, WorkflowResult};

use crate::activities::Replica;

/// As given to `#[run]` below.
pub(crate) const SCHEDULE_TYPE: &str = "greentic.schedule.v1";

/// A turn has limits of its own, which end it long before this.
const LONGEST_TURN: Duration = Duration::from_secs(24 * 60 * 60);
/// How long a turn waits for the replica that its client listens at, before it goes to any.
const TIME_TO_COME_HOME: Duration = Duration::from_secs(5);
/// A workflow's history is replayed at each step, so a schedule starts a new one after this many times.
const TIMES_IN_A_HISTORY: usize = 20;

#[derive(Serialize, Deserialize)]
pub(crate) struct RunInput {
    pub(crate) turn: Turn,
    /// The task queue of the replica at which a client listens to the run's events.
    pub(crate) home: Option<String>,
    pub(crate) takeover_seconds: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ScheduleInput {
    /// Its first time is the one after this.
    pub(crate) after: Moment,
    pub(crate) takeover_seconds: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Moment {
    pub(crate) schedule: String,
    /// Since 1970.
    pub(crate) second: i64,
}

/// Sees to it that some replica carries a run to its next stop.
#[workflow]
#[derive(Default)]
pub(crate) struct RunWorkflow;

#[workflow_methods]
impl RunWorkflow {
    #[run(name = "greentic.run.v1")]
    pub(crate) async fn run(context: &mut WorkflowContext<Self>, input: RunInput) -> WorkflowResult<()> {
        let takeover = Duration::from_secs(input.takeover_seconds);
        let options = || ActivityOptions::with_start_to_close_timeout(LONGEST_TURN).heartbeat_timeout(takeover);
        if let Some(home) = input.home {
            let once = RetryPolicy::builder().maximum_attempts(1).build();
            let at_home = options().task_queue(home).schedule_to_start_timeout(TIME_TO_COME_HOME).retry_policy(once);
            if context.execute_activity(Replica::carry, input.turn.clone(), at_home.build()).await.is_ok() {
                return Ok(());
            }
        }
        Ok(context.execute_activity(Replica::carry, input.turn, options().retry_policy(until_done()).build()).await?)
    }
}

/// Sleeps until each time of a schedule, and has one replica start its run.
///
/// Temporal's own schedules would run twice or not at all when the clocks change, and do not know all of our cron syntax. So
/// the replicas work out the times, and Temporal keeps the timer.
#[workflow]
#[derive(Default)]
pub(crate) struct ScheduleWorkflow;

#[workflow_methods]
impl ScheduleWorkflow {
    #[run(name = "greentic.schedule.v1")]
    pub(crate) async fn run(context: &mut WorkflowContext<Self>, input: ScheduleInput) -> WorkflowResult<()> {
        let takeover = Duration::from_secs(input.takeover_seconds);
        let options = || ActivityOptions::with_start_to_close_timeout(takeover).retry_policy(until_done()).build();
        let at = |second| Moment { second, ..input.after.clone() };
        let mut next = context.execute_activity(Replica::next_time, input.after.clone(), options()).await?;
        for _ in 0..TIMES_IN_A_HISTORY {
            let Some(second) = next else { return Ok(()) };
            let due = SystemTime::UNIX_EPOCH + Duration::from_secs(second.unsigned_abs());
            if let Some(left) = context.workflow_time().and_then(|now| due.duration_since(now).ok()) {
                // Temporal refuses a timer of no length.
                context.timer(left.max(Duration::from_millis(1))).await;
            }
            next = context.execute_activity(Replica::tick, at(second), options()).await?;
        }
        let Some(second) = next else { return Ok(()) };
        match context
            .continue_as_new(ScheduleInput { after: at(second - 1), ..input }, ContinueAsNewOptions::default())? {}
    }
}

/// The first tries come soon, since another replica is likely to succeed.
fn until_done() -> RetryPolicy {
    RetryPolicy::builder()
        .initial_interval(Duration::from_millis(250))
        .maximum_interval(Duration::from_secs(10))
        .build()
}
