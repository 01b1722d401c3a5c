//! Adding from a web page. Whoever has the page may not be the operator, so it can grant far less than a terminal can.
//!
//! It adds an API description or a hosted MCP server from the operator's indexes. The source may reach its own origins, if
//! they are public or the operator has allowed them whole, and is sent only the keys that are typed for it.

use std::rc::Rc;

use anyhow::{bail, ensure};
use greentic_document::Problem;
use greentic_market::Index;
use greentic_policy::{AllowRule, Bindings, Grant, Network, Origin};
use greentic_runtime::Host;

use crate::{Adding, Addition, Dialogue, Wishes};

/// Whether [`enable`] takes a marketplace listing of this kind.
pub fn can_be_enabled(kind: &str) -> bool {
    matches!(kind, "api" | "remote")
}

/// Adds the marketplace's entry `entry`, as `name` if that is given. It gets none of the `taken` names.
pub async fn enable(
    host: &Host,
    indexes: &[String],
    entry: &str,
    name: Option<String>,
    taken: Vec<String>,
    dialogue: Rc<dyn Dialogue>,
) -> anyhow::Result<Addition> {
    let host = host.with_bindings(only_the_way_out(host.bindings()));
    let indexes = Index::all(indexes, &host.downloader(), host.home())?;
    let mut adding = Adding::new(host, Wishes { name, taken, ..Wishes::default() }, dialogue);
    adding.is_from_page = true;
    adding.add_from_marketplace(entry, indexes).await
}

/// The proxy, the trusted CA, the private ranges and the origins that are allowed whole, with no secret, variable or folder.
fn only_the_way_out(bindings: &Bindings) -> Bindings {
    let mut network = Network { client_certificate: None, ..bindings.grant_for("", |_| false).network };
    network.allow.retain(|rule| matches!(rule, AllowRule::Exact(_)));
    Bindings { grants: vec![(None, Grant { network, ..Grant::default() })], ..Bindings::default() }
}

/// `what` is what the entry is, or does.
pub(crate) fn needs_terminal(what: &str) -> Problem {
    Problem::new(format!("{what}, which the console cannot add")).fix("add it in a terminal, with `greentic add`")
}

impl Adding {
    /// Refuses a private address that the operator has not typed.
    pub(crate) fn check_reach(&self, url: &str) -> anyhow::Result<Origin> {
        let origin = Origin::of_url(url).map_err(anyhow::Error::msg)?;
        let how = if self.is_from_page { "start the console with" } else { "pass" };
        let problem = Problem::new(format!("{origin} is a private address"));
        ensure!(self.downloader.may_reach(url), problem.fix(format!("if you mean it, {how} --allow-net {origin}")));
        Ok(origin)
    }

    /// Cuts a proposed grant down to what was `settled` with the person, whatever else the description asks for.
    pub(crate) fn narrow_for_page(&self, proposed: &mut Grant, settled: &Grant) -> anyhow::Result<()> {
        if let Some(wider) = proposed.network.allow.iter().find(|rule| !settled.network.allow.contains(rule)) {
            bail!(needs_terminal(&format!("it asks to reach {wider} too")));
        }
        let Grant { network, secrets, .. } = std::mem::take(proposed);
        *proposed = Grant { network, secrets, env: settled.env.clone(), ..Grant::default() };
        Ok(())
    }
}
