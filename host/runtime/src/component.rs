use std::sync::Arc;

use greentic_catalog::{
    Answer, Attempt, CallPolicy, Entry, Failure, FixedArguments, Mask, Outcome, Provenance, Query, Retry, Tool,
    ToolList, ToolSource, async_trait,
};
use greentic_egress::Gate;
use greentic_generator::BASE_URL_VARIABLE;
use greentic_policy::{Grant, Hints};
use greentic_sandbox::{Component, Fault, World};
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::party::Party;

/// What a source may give itself. Only the operator can go further.
const MAX_DECLARED_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(600);
const MAX_DECLARED_RETRIES: u32 = 20;

/// A component under its grant or, where a source's flows use them, the built-in tools (`local`) or the agent.
#[derive(Clone)]
pub struct LoadedComponent(Arc<Bound>);

struct Bound {
    party: Arc<Party>,
    everyone: Arc<[Arc<Party>]>,
    gate: OnceCell<Arc<Gate>>,
}

impl LoadedComponent {
    pub(crate) fn new(party: Arc<Party>, everyone: Arc<[Arc<Party>]>) -> Self {
        Self(Arc::new(Bound { party, everyone, gate: OnceCell::new() }))
    }

    pub fn name(&self) -> &str {
        &self.0.party.name
    }

    /// How its source declares it. `None` for `local` and `agent`.
    pub fn declaration(&self) -> Option<&greentic_pack::Component> {
        self.0.party.declaration.as_ref()
    }

    /// Fails for a component that does not compile, link, list its tools or have its entry. `None` for `local` and `agent`.
    pub async fn world(&self) -> Result<Option<World>, Fault> {
        match self.0.party.component()? {
            Some(component) => component.world().await.map(Some),
            None => Ok(None),
        }
    }

    /// What it asks for itself. [`crate::LoadedSource::asks`] adds its part of the source's hints.
    pub async fn asks(&self) -> Result<Hints, Fault> {
        self.0.party.asks().await
    }

    /// The grant that is really in force.
    pub async fn grant(&self) -> Result<&Grant, Fault> {
        Ok(self.gate().await?.grant())
    }

    pub(crate) async fn gate(&self) -> Result<&Arc<Gate>, Fault> {
        self.0.gate().await
    }

    pub(crate) fn party(&self) -> &Party {
        &self.0.party
    }

    /// `source` under this component's name, fixed arguments, time limit and retries. By default, the component itself.
    pub(crate) fn entry(
        &self,
        prefix: &str,
        provenance: Provenance,
        source: Option<Arc<dyn ToolSource>>,
    ) -> Arc<Entry> {
        let grant = self.0.party.grant(|_| false);
        let (timeout, retry) =
            self.declaration().map(|declared| (declared.timeout, declared.retry)).unwrap_or_default();
        let usual = CallPolicy::default();
        let timeout = timeout.map(|asked| asked.min(MAX_DECLARED_TIMEOUT));
        let retry = retry.map(|asked| Retry { max_retries: asked.max_retries.min(MAX_DECLARED_RETRIES), ..asked });
        let policy = grant.call_policy(CallPolicy { timeout: timeout.unwrap_or(usual.timeout), retry, ..usual });
        let source = FixedArguments::wrap(source.unwrap_or_else(|| self.0.clone()), &grant.args);
        let checkpoint =
            self.0.party.host.dispatcher().checkpoint(Provenance { read_only: grant.read_only, ..provenance });
        Arc::new(Entry::new(self.name(), source).with_prefix(prefix).with_policy(policy).behind(checkpoint))
    }
}

impl Bound {
    async fn gate(&self) -> Result<&Arc<Gate>, Fault> {
        if let Some(gate) = self.gate.get() {
            return Ok(gate);
        }
        let open = async {
            let party = &self.party;
            let own = party.own_shared_secrets(&self.everyone).await;
            let (grant, asks) = (party.grant(|secret| own.contains(secret)), party.asks().await?);
            Ok(Gate::new(party.host.egress().clone(), &party.name, grant, asks.secrets))
        };
        self.gate.get_or_try_init(|| Box::pin(open)).await
    }

    fn component(&self) -> Result<&Component, Fault> {
        Ok(self.party.component()?.expect("only a party with a component becomes a tool source"))
    }
}

#[async_trait]
impl ToolSource for Bound {
    async fn tools(&self) -> Result<Arc<ToolList>, Failure> {
        Ok(self.component()?.tools().await?)
    }

    async fn tool(&self, name: &str) -> Result<Option<Arc<Tool>>, Failure> {
        Ok(self.component()?.tool(name).await?)
    }

    async fn prepare(&self) -> Result<(), Failure> {
        self.gate().await?;
        Ok(self.component()?.prepare().await?)
    }

    async fn resolve(
        &self,
        tool: &Arc<Tool>,
        arguments: &Value,
        _: Option<&Answer>,
    ) -> Result<Option<(Arc<Tool>, Value)>, Failure> {
        self.component()?.resolve(tool, arguments, self.gate().await?.grant()).await
    }

    /// The base URL if the operator set one, and otherwise the origins that it names and may reach.
    async fn origin(&self) -> Result<String, Failure> {
        let grant = self.gate().await?.grant();
        if let Some(base_url) = grant.env.values().shift_remove(BASE_URL_VARIABLE) {
            return Ok(base_url);
        }
        let asks = self.party.asks().await?;
        let lacking = asks.beyond(grant).network;
        let mut origins: Vec<_> = asks.network.into_iter().filter(|origin| !lacking.contains(origin)).collect();
        if origins.is_empty() {
            origins.extend(grant.network.allow.iter().map(ToString::to_string));
        }
        Ok(origins.join(", "))
    }

    async fn mask(&self) -> Option<Arc<dyn Mask>> {
        self.gate().await.ok()?.audit_mask().await
    }

    async fn call(&self, tool: &Tool, arguments: &Value, attempt: &Attempt) -> Result<Outcome, Failure> {
        let session = self.gate().await?.open(attempt);
        self.component()?.call(tool, arguments, session).await
    }

    async fn query(&self, query: &Query, attempt: &Attempt) -> Result<Option<Value>, Failure> {
        let session = self.gate().await?.open(attempt);
        self.component()?.query(query, session).await
    }
}
