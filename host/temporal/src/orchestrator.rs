//! Temporal as a service's orchestrator.

use std::sync::Arc;
use std::time::Duration;

use greentic_catalog::async_trait;
use greentic_document::Problem;
use greentic_runtime::Host;
use greentic_service::{Orchestrator, Service, Turn};
use temporalio_client::errors::WorkflowStartError;
use temporalio_client::{Client, WorkflowStartOptions};
use tokio::sync::{oneshot, watch};

use crate::connection::Cluster;
use crate::workflows::{RunInput, RunWorkflow};
use crate::{Fault, Settings};

/// The kind of the value under which the store keeps the usual name of the task queue.
const QUEUE_NAME: &str = "task queue name";
const FOR_GOOD: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);

pub struct Temporal {
    pub(crate) cluster: Cluster,
    /// The worker sets it once it has connected.
    pub(crate) link: watch::Sender<Option<Link>>,
    /// Tells this process's own task queue from those of the other replicas.
    replica: u64,
}

#[derive(Clone)]
pub(crate) struct Link {
    pub(crate) client: Client,
    /// The task queue that all replicas share. The id of each of our workflows begins with it.
    pub(crate) queue: String,
    /// The task queue that only this process takes from.
    pub(crate) home: String,
}

impl Temporal {
    /// Connects to nothing yet.
    pub fn new(settings: Settings, host: &Host) -> Result<Self, Problem> {
        let cluster = Cluster::new(settings, host.clone())?;
        Ok(Self { cluster, link: watch::Sender::new(None), replica: rand::random() })
    }

    /// Connects once, so that a mistake in the settings shows at the start. It gives the name of the task queue.
    pub async fn check(&self) -> Result<String, Fault> {
        self.connect().await.map(|link| link.queue)
    }

    pub(crate) async fn connect(&self) -> Result<Link, Fault> {
        let (client, queue) = (self.cluster.connect().await?, self.queue().await?);
        Ok(Link { client, home: format!("{queue}:replica:{:016x}", self.replica), queue })
    }

    /// A workflow that is running already is as good as a new one.
    pub(crate) fn started<T>(&self, result: Result<T, WorkflowStartError>) -> Result<(), Fault> {
        match result {
            Ok(_) | Err(WorkflowStartError::AlreadyStarted { .. }) => Ok(()),
            Err(WorkflowStartError::Rpc(status)) => Err(self.cluster.fault_of(&status)),
            Err(error) => Err(self.cluster.out_of_reach(error)),
        }
    }

    /// By default, replicas that share a store share a queue, and other deployments in the namespace never take their tasks.
    async fn queue(&self) -> Result<String, Fault> {
        if let Some(queue) = &self.cluster.settings.queue {
            return Ok(queue.clone());
        }
        let (store, fresh) = (self.cluster.host.store(), format!("greentic-{:012x}", rand::random::<u64>() >> 16));
        // The first replica's name is kept, and the others read it.
        let named = async {
            store.put_temporary(QUEUE_NAME, "", &fresh, FOR_GOOD).await?;
            store.temporary(QUEUE_NAME, "").await
        };
        let name = named.await.map_err(|failure| Fault::OutOfReach(Problem::new(failure.to_string())))?;
        Ok(name.unwrap_or(fresh))
    }
}

#[async_trait]
impl Orchestrator for Temporal {
    async fn start(&self, turn: &Turn, is_watched: bool) -> Result<(), Problem> {
        let starting = async {
            let link = self.link.subscribe().wait_for(Option::is_some).await.ok().and_then(|link| link.clone());
            let Link { client, queue, home } = link.expect("the sender lives as long as we do");
            let (id, takeover) = (format!("{queue}:run:{}:{}", turn.run, turn.stops), self.cluster.settings.takeover);
            let input =
                RunInput { turn: turn.clone(), home: is_watched.then_some(home), takeover_seconds: takeover.as_secs() };
            let options = WorkflowStartOptions::new(queue, id).task_timeout(takeover).build();
            self.started(client.start_workflow(RunWorkflow::run, input, options).await)
        };
        Ok(self.cluster.in_time(starting).await?)
    }

    async fn work(self: Arc<Self>, service: Arc<Service>) {
        let (troubles, (ended, end)) = (service.troubles(), oneshot::channel());
        // The SDK's worker must stay on one thread. The runs that it starts spread over the threads of its runtime.
        let spawned = tokio::runtime::Builder::new_multi_thread().enable_all().build().and_then(|runtime| {
            std::thread::Builder::new().name("temporal".to_owned()).spawn(move || {
                runtime.block_on(async {
                    self.work_until_closing(&service).await;
                    ended.send(()).ok();
                    // Runs that are still winding down, and connections of the store, live on this runtime.
                    std::future::pending::<()>().await;
                });
            })
        });
        troubles.tell(spawned.err().map(|error| format!("cannot start the worker for Temporal: {error}")));
        end.await.ok();
    }
}
