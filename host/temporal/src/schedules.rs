//! Keeps the schedules in Temporal the same as those in the bindings.
//!
//! Every replica does so again and again, so none has to be the leader, and a deploy that is rolled back needs no restart.
//! While replicas disagree, each starts what another has ended. That delays a time by seconds, and loses none.

use std::time::Duration;

use futures::TryStreamExt;
use greentic_document::Problem;
use greentic_service::{ScheduleName, Service};
use jiff::Timestamp;
use temporalio_client::{UntypedWorkflow, WorkflowListOptions, WorkflowStartOptions, WorkflowTerminateOptions};

use crate::orchestrator::Link;
use crate::workflows::{Moment, SCHEDULE_TYPE, ScheduleInput, ScheduleWorkflow};
use crate::{Fault, Temporal};

const START_EVERY: Duration = Duration::from_secs(10);
/// Other schedules are ended in one round of so many, and in the first.
const ROUNDS_BETWEEN_ENDINGS: u32 = 6;

impl Temporal {
    /// It never ends. `began` is when this replica started.
    pub(crate) async fn tend_schedules(&self, service: &Service, link: &Link, began: Timestamp) {
        let (troubles, mut rounds_to_ending) = (service.troubles(), 0);
        loop {
            let round = async {
                link.client.connection().set_api_key(self.cluster.api_key().await.map_err(Fault::Refused)?);
                // A schedule that has been ended since the last round still gets the times that it has missed.
                let after = began.max(Timestamp::now() - 2 * START_EVERY);
                let schedules = service.schedules();
                for schedule in &schedules {
                    self.cluster.in_time(self.start_schedule(link, schedule, after)).await?;
                }
                if rounds_to_ending == 0 {
                    self.cluster.in_time(self.end_other_schedules(link, &schedules)).await?;
                    rounds_to_ending = ROUNDS_BETWEEN_ENDINGS;
                }
                rounds_to_ending -= 1;
                Ok::<_, Fault>(())
            };
            troubles.tell(round.await.err().map(Problem::from));
            tokio::time::sleep(START_EVERY).await;
        }
    }

    async fn start_schedule(&self, link: &Link, schedule: &ScheduleName, after: Timestamp) -> Result<(), Fault> {
        let takeover = self.cluster.settings.takeover;
        let after = Moment { schedule: schedule.id.clone(), second: after.as_second() };
        let options = WorkflowStartOptions::new(link.queue.clone(), workflow_id(link, schedule))
            .task_timeout(takeover)
            .static_summary(format!("`{}`", schedule.times))
            .build();
        let input = ScheduleInput { after, takeover_seconds: takeover.as_secs() };
        self.started(link.client.start_workflow(ScheduleWorkflow::run, input, options).await)
    }

    async fn end_other_schedules(&self, link: &Link, ours: &[ScheduleName]) -> Result<(), Fault> {
        let query = format!(
            "WorkflowType = '{SCHEDULE_TYPE}' AND TaskQueue = '{}' AND ExecutionStatus = 'Running'",
            link.queue
        );
        let mut running = link.client.list_workflows(query, WorkflowListOptions::default());
        while let Some(workflow) = running.try_next().await.map_err(|error| self.cluster.out_of_reach(error))? {
            if ours.iter().all(|schedule| workflow_id(link, schedule) != workflow.id()) {
                let options = WorkflowTerminateOptions::builder().reason("it is no longer in the bindings").build();
                // Another replica may have been quicker. After any other failure, a later round finds it again.
                link.client.get_workflow_handle::<UntypedWorkflow>(workflow.id()).terminate(options).await.ok();
            }
        }
        Ok(())
    }
}

fn workflow_id(link: &Link, schedule: &ScheduleName) -> String {
    format!("{}:schedule:{}", link.queue, schedule.id)
}
