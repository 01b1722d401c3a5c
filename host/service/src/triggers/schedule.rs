//! Starts a flow at each time of its schedule.

use std::sync::Arc;
use std::time::Duration;

use greentic_catalog::{Caller, Failure, FailureKind};
use greentic_policy::{Cause, Schedule, Trigger};
use jiff::Timestamp;
use serde_json::Value;

use crate::{Service, Submission};

/// A timer does not follow the wall clock when that is set, or while the machine sleeps. So the clock is read this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);

impl Service {
    /// Follows the schedules of the host's bindings until the service closes.
    pub(crate) fn start_schedules(self: &Arc<Self>) {
        for trigger in &self.host.bindings().triggers {
            let (service, trigger) = (self.clone(), trigger.clone());
            self.tasks.spawn(async move {
                if let Cause::Schedule { times, input } = &trigger.cause {
                    service.closing.run_until_cancelled(service.follow(&trigger, times, input)).await;
                }
            });
        }
    }

    async fn follow(self: &Arc<Self>, trigger: &Trigger, times: &Schedule, input: &Value) {
        let mut after = Timestamp::now();
        while let Some(due) = times.next_after(after) {
            while let Ok(left) = Duration::try_from(due.duration_since(Timestamp::now())) {
                tokio::time::sleep(left.min(LONGEST_SLEEP)).await;
            }
            if let Err(failure) = self.fire(trigger, due, input).await {
                self.warn(format_args!("the trigger `{}` skipped {due}: {failure}", trigger.name));
            }
            // Times that have passed meanwhile are not made up for.
            after = due.max(Timestamp::now());
        }
    }

    async fn fire(self: &Arc<Self>, trigger: &Trigger, due: Timestamp, input: &Value) -> Result<(), Failure> {
        let (flow, caller) = (self.flow(&trigger.flow)?, Caller::trigger(&trigger.name));
        // The store is asked, since the earlier run may be another replica's, or one from before a restart.
        if let Some(id) = self.runs.store.open_run(&flow.pack.key, &flow.id, caller.id()).await? {
            let failure = Failure::new(FailureKind::Busy, format!("its run {id} has not ended"));
            return Err(failure.fix(format!("see it with `greentic runs show {id}`")));
        }
        // The time is the key, so it starts one run even among replicas, or after the clock has been set back.
        let key = Some(format!("time {due}"));
        self.accept(Submission { key, ..Submission::new(flow, caller, input.clone()) }).await.map(drop)
    }
}
