//! A component under its grant, which is worked out again whenever the recorded grants change.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use greentic_catalog::{
    Answer, Attempt, CallPolicy, Caller, Entry, Failure, FixedArguments, Mask, Notice, Outcome, Provenance, Query,
    Retry, Tool, ToolList, ToolSource, async_trait,
};
use greentic_egress::Gate;
use greentic_generator::BASE_URL_VARIABLE;
use greentic_pack::CardCall;
use greentic_policy::{DeclaredSecret, Grant, Hints};
use greentic_sandbox::{Component, Fault, World};
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::grantee::{Grantee, SharedSecrets};
use crate::recorded_grant::FoundCode;
use crate::stored::Fresh;

/// The highest timeout and retry count that a source may declare for itself. Only the operator can set more.
const MAX_DECLARED_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(600);
const MAX_DECLARED_RETRIES: u32 = 20;

/// A component under its grant or, where a source's flows use them, the built-in tools (`local`) or the agent.
#[derive(Clone)]
pub struct LoadedComponent(Arc<Bound>);

struct Bound {
    grantee: Arc<Grantee>,
    everyone: Arc<[Arc<Grantee>]>,
    settled: OnceCell<Arc<Settled>>,
    gate: Fresh<Arc<Gate>>,
    is_prepared: AtomicBool,
    has_reported_lapse: AtomicBool,
}

/// What is known once the component has been read, and does not change with its recorded grant.
struct Settled {
    code: FoundCode,
    shared_secrets: SharedSecrets,
    declared: Vec<DeclaredSecret>,
}

impl LoadedComponent {
    pub(crate) fn new(grantee: Arc<Grantee>, everyone: Arc<[Arc<Grantee>]>) -> Self {
        Self(Arc::new(Bound {
            grantee,
            everyone,
            settled: OnceCell::new(),
            gate: Fresh::default(),
            is_prepared: false.into(),
            has_reported_lapse: false.into(),
        }))
    }

    pub fn name(&self) -> &str {
        &self.0.grantee.name
    }

    /// Returns the component's declaration in its source, or `None` for `local` and `agent`.
    pub fn declaration(&self) -> Option<&greentic_pack::Component> {
        self.0.grantee.declaration.as_ref()
    }

    /// Returns the component's world, or `None` for `local` and `agent`. Fails if it does not compile, link, list its
    /// tools or have its entry.
    pub async fn world(&self) -> Result<Option<World>, Fault> {
        match self.0.grantee.component()? {
            Some(component) => component.world().await.map(Some),
            None => Ok(None),
        }
    }

    /// Returns the access that the component itself asks for. [`crate::LoadedSource::asks`] adds its part of the
    /// source's hints.
    pub async fn asks(&self) -> Result<Hints, Fault> {
        self.0.grantee.asks().await
    }

    /// The grant that is in force now.
    pub async fn grant(&self) -> Result<Grant, Fault> {
        Ok(self.0.gate().await?.grant().clone())
    }

    /// Returns the grant that the component would have if its recorded grant had not lapsed.
    pub(crate) async fn whole_grant(&self) -> Result<Grant, Fault> {
        Ok(self.0.grantee.grant(self.0.grantee.recorded.clone(), &self.0.settled().await?.shared_secrets))
    }

    /// A function that gives the gate which is in force when it is called.
    pub(crate) async fn gate_maker(&self) -> Result<impl Fn() -> Result<Arc<Gate>, Fault> + use<>, Fault> {
        let (bound, settled) = (self.0.clone(), self.0.settled().await?.clone());
        Ok(move || bound.gate_with(&settled))
    }

    /// Returns a gate that may be kept, since it opens each session under the grant that is in force at that moment.
    pub(crate) async fn lasting_gate(&self) -> Result<Arc<Gate>, Fault> {
        let latest = self.gate_maker().await?;
        let closed = Gate::new(self.grantee().holder.host.egress().clone(), self.name(), Grant::default(), Vec::new());
        Ok(latest()?.following(move || latest().unwrap_or_else(|_| closed.clone())))
    }

    pub(crate) fn grantee(&self) -> &Grantee {
        &self.0.grantee
    }

    /// Builds a catalog entry with this component's name, fixed arguments, time limit and retries. Its tools come from
    /// `source`, or else from the component itself.
    pub(crate) fn entry(
        &self,
        prefix: &str,
        provenance: Provenance,
        source: Option<Arc<dyn ToolSource>>,
    ) -> Arc<Entry> {
        let grant = self.0.grantee.whole_grant();
        let (timeout, retry) =
            self.declaration().map(|declared| (declared.timeout, declared.retry)).unwrap_or_default();
        let usual = CallPolicy::default();
        let timeout = timeout.map(|asked| asked.min(MAX_DECLARED_TIMEOUT));
        let retry = retry.map(|asked| Retry { max_retries: asked.max_retries.min(MAX_DECLARED_RETRIES), ..asked });
        let policy = grant.call_policy(CallPolicy { timeout: timeout.unwrap_or(usual.timeout), retry, ..usual });
        let source = FixedArguments::wrap(source.unwrap_or_else(|| self.0.clone()), &grant.args);
        let host = &self.0.grantee.holder.host;
        let provenance = host.with_access_rules(Provenance { read_only: grant.read_only, ..provenance });
        let checkpoint = host.dispatcher().checkpoint(provenance);
        Arc::new(Entry::new(self.name(), source).with_prefix(prefix).with_policy(policy).behind(checkpoint))
    }
}

impl Bound {
    async fn settled(&self) -> Result<&Arc<Settled>, Fault> {
        if let Some(settled) = self.settled.get() {
            return Ok(settled);
        }
        let settle = || async {
            let grantee = &self.grantee;
            let shared_secrets = grantee.shared_secrets(&self.everyone).await;
            Ok(Arc::new(Settled {
                shared_secrets,
                declared: grantee.asks().await?.secrets,
                code: grantee.code().await?,
            }))
        };
        Box::pin(self.settled.get_or_try_init(settle)).await
    }

    async fn gate(&self) -> Result<Arc<Gate>, Fault> {
        self.gate_with(self.settled().await?)
    }

    async fn gate_for_work(&self) -> Result<Arc<Gate>, Fault> {
        let gate = self.gate().await?;
        // The lapse is logged, since a guest may simply run without a variable or a folder and never cause a denial.
        if gate.grant().has_lapsed && !self.has_reported_lapse.swap(true, Ordering::Relaxed) {
            let text = "its code has changed, so its recorded grant does not hold until you run `greentic allow` again";
            self.grantee.holder.host.trace().notice(Notice::Log { source: &self.grantee.name, text });
        }
        Ok(gate)
    }

    fn gate_with(&self, settled: &Settled) -> Result<Arc<Gate>, Fault> {
        let Grantee { name, holder, recorded: at_load, .. } = &*self.grantee;
        self.gate.get(&holder.host, || {
            let recorded = holder.grant_for(&settled.code)?;
            // Fixed arguments shape the tools that clients were offered, so new ones cannot apply until the next load.
            if recorded.args.iter().any(|(argument, value)| at_load.args.get(argument) != Some(value)) {
                let message = format!("the recorded grant of `{name}` has fixed other arguments since it was loaded");
                return Err(Fault { code: "stale-grant", message, fix: Some("restart this command".to_owned()) });
            }
            let grant = self.grantee.grant(recorded, &settled.shared_secrets);
            Ok(Gate::new(holder.host.egress().clone(), name, grant, settled.declared.clone()))
        })
    }

    fn component(&self) -> Result<&Component, Fault> {
        Ok(self.grantee.component()?.expect("only a grantee with a component becomes a tool source"))
    }
}

#[async_trait]
impl ToolSource for Bound {
    async fn tools(&self) -> Result<Arc<ToolList>, Failure> {
        let tools = self.component()?.tools().await?;
        self.grantee.add_replies(&tools);
        Ok(tools)
    }

    async fn tool(&self, name: &str) -> Result<Option<Arc<Tool>>, Failure> {
        let tool = self.component()?.tool(name).await?;
        self.grantee.add_replies(tool.as_slice());
        Ok(tool)
    }

    async fn prepare(&self) -> Result<(), Failure> {
        // Every call checks the grant anyway. This finds a fault in the grant before the first call.
        if !self.is_prepared.load(Ordering::Relaxed) {
            self.gate_for_work().await?;
            self.is_prepared.store(true, Ordering::Relaxed);
        }
        Ok(self.component()?.prepare().await?)
    }

    async fn resolve(
        &self,
        tool: &Arc<Tool>,
        arguments: &Value,
        _: Option<&Answer>,
    ) -> Result<Option<(Arc<Tool>, Value)>, Failure> {
        if !Component::may_name_another(tool) {
            return Ok(None);
        }
        Box::pin(self.component()?.resolve(tool, arguments, self.gate().await?.grant())).await
    }

    /// Returns the base URL if the operator set one, and otherwise the origins that the component names and may reach.
    async fn origin(&self) -> Result<String, Failure> {
        let gate = self.gate().await?;
        let grant = gate.grant();
        if let Some(base_url) = grant.env.values().shift_remove(BASE_URL_VARIABLE) {
            return Ok(base_url);
        }
        let asks = self.grantee.asks().await?;
        let lacking = asks.beyond(grant).network;
        let mut origins: Vec<_> = asks.network.into_iter().filter(|origin| !lacking.contains(origin)).collect();
        if origins.is_empty() {
            origins.extend(grant.network.hosts().into_iter().map(ToString::to_string));
        }
        Ok(origins.join(", "))
    }

    async fn mask(&self, caller: &Caller) -> Option<Arc<dyn Mask>> {
        self.gate().await.ok()?.audit_mask(caller).await
    }

    async fn call(&self, tool: &Tool, arguments: &Value, attempt: &Attempt) -> Result<Outcome, Failure> {
        let session = self.gate_for_work().await?.open(attempt);
        let component = self.component()?;
        match CardCall::of(arguments) {
            Some(card) if component.world().await? == World::Node => {
                let assets = self.grantee.assets.clone();
                let read = tokio::task::spawn_blocking(move || card.with_files(&assets));
                let arguments = read.await.expect("reading a card does not panic")?;
                CardCall::conclude(Box::pin(component.call(tool, &arguments, session)).await?)
            }
            _ => component.call(tool, arguments, session).await,
        }
    }

    async fn query(&self, query: &Query, attempt: &Attempt) -> Result<Option<Value>, Failure> {
        let session = self.gate_for_work().await?.open(attempt);
        self.component()?.query(query, session).await
    }
}
