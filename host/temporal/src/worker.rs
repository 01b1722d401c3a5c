//! This replica as a worker of Temporal's.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures::future::try_join;
use greentic_document::Problem;
use greentic_service::{MAX_RUNS_AT_ONCE, Service};
use jiff::Timestamp;
use temporalio_common::worker::WorkerDeploymentOptions;
use temporalio_sdk::runtime::RuntimeOptions;
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use temporalio_sdk::{Runtime, Worker, WorkerOptions};

use crate::Temporal;
use crate::activities::{HEARTBEATS_IN_A_TAKEOVER, Replica};
use crate::orchestrator::Link;
use crate::workflows::{RunWorkflow, ScheduleWorkflow};

const PAUSE_AFTER_TROUBLE: Duration = Duration::from_secs(1);
/// Each takes a moment, and waits for nothing but Temporal.
const WORKFLOW_TASKS_AT_ONCE: usize = 100;

impl Temporal {
    /// Once it is connected, the SDK gets over an outage by itself. This starts afresh where the SDK gives up.
    pub(crate) async fn work_until_closing(&self, service: &Arc<Service>) {
        let (troubles, began) = (service.troubles(), Timestamp::now());
        loop {
            let link = tokio::select! {
                biased;
                () = service.closing() => return,
                link = self.connect() => link,
            };
            match link {
                Ok(link) => {
                    self.link.send_replace(Some(link.clone()));
                    let Err(error) = self.take_tasks(service, &link, began).await else { return };
                    troubles.tell(Some(Problem::of(&error.context("the worker for Temporal starts again"))));
                }
                Err(fault) => troubles.tell(Some(Problem::from(fault))),
            }
            tokio::time::sleep(PAUSE_AFTER_TROUBLE).await;
        }
    }

    async fn take_tasks(&self, service: &Arc<Service>, link: &Link, began: Timestamp) -> anyhow::Result<()> {
        // Temporal need not be told about this machine's load and system.
        let quiet = RuntimeOptions::builder().heartbeat_interval(None).disable_environment_info(true).build();
        let runtime = Runtime::from_current_tokio(quiet.map_err(anyhow::Error::msg)?)?;
        let mut for_all = self.worker_options(service, &link.queue);
        for_all.register_workflow::<RunWorkflow>()?.register_workflow::<ScheduleWorkflow>()?;
        let worker = |options| Worker::new(&runtime, link.client.clone(), options).context("cannot make a worker");
        let (mut shared, mut home) = (worker(for_all)?, worker(self.worker_options(service, &link.home))?);
        let stoppers = [shared.shutdown_handle(), home.shutdown_handle()];
        let stop = || stoppers.iter().for_each(|stop| stop());
        let tending = async {
            tokio::select! {
                () = service.closing() => stop(),
                () = self.tend_schedules(service, link, began) => {}
            }
            std::future::pending().await
        };
        let ended = tokio::select! {
            ended = try_join(shared.run(), home.run()) => ended,
            ended = tending => ended,
        };
        stop();
        Ok(ended.map(drop)?)
    }

    fn worker_options(&self, service: &Arc<Service>, queue: &str) -> WorkerOptions {
        let takeover = self.cluster.settings.takeover;
        let slots = TunerHolder::builder()
            .workflow_task_slot_supplier(FixedSizeSlotSupplier::new(WORKFLOW_TASKS_AT_ONCE))
            .activity_task_slot_supplier(FixedSizeSlotSupplier::new(MAX_RUNS_AT_ONCE))
            .local_activity_task_slot_supplier(FixedSizeSlotSupplier::new(1))
            .nexus_task_slot_supplier(FixedSizeSlotSupplier::new(1));
        WorkerOptions::new(queue)
            .register_activities(Replica { service: service.clone(), takeover })
            .tuner(slots.build())
            // The SDK would otherwise read the whole program to name its build.
            .deployment_options(WorkerDeploymentOptions::from_build_id(env!("CARGO_PKG_VERSION").to_owned()))
            // A cached workflow would wait for its replica after that has died. Our histories are quick to replay.
            .max_cached_workflows(0)
            .max_heartbeat_throttle_interval(takeover / HEARTBEATS_IN_A_TAKEOVER)
            .build()
    }
}
