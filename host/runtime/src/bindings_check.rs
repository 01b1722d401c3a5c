//! Finds mistakes in the bindings that would lift a restriction, such as a fixed argument that no tool takes.
//!
//! A restriction that applies to nothing is an error. A grant that applies to nothing is at most a warning, since one
//! file may grant to many packs.

use std::collections::BTreeSet;
use std::sync::Arc;

use greentic_builtin::LOCAL;
use greentic_catalog::{AGENT, SourceKind, Tool, ToolList, qualified_name};
use greentic_document::{Diagnostic, child, closest, did_you_mean, name_list};
use greentic_policy::{Grant, Limits};
use greentic_sandbox::DEFAULT_MEMORY_MB;

use crate::grantee::Grantee;
use crate::{Host, Workspace};

pub(crate) struct BindingsCheck<'a> {
    pub(crate) host: &'a Host,
    pub(crate) workspace: &'a Workspace,
    pub(crate) everyone: &'a [Arc<Grantee>],
}

impl BindingsCheck<'_> {
    /// Fails on the first error, and otherwise returns the warnings.
    pub(crate) async fn check(&self) -> Result<Vec<Diagnostic>, Diagnostic> {
        let mut warnings = self.host.bindings().notes.clone();
        for (name, grant) in &self.host.bindings().grants {
            let name = name.as_deref();
            let at = name.map_or(String::new(), |name| child("/components", name));
            let grantees: Vec<_> =
                self.everyone.iter().filter(|grantee| name.is_none_or(|name| grantee.name == name)).collect();
            self.check_servers(name, grant, &at)?;
            match name {
                Some(name) if grantees.is_empty() => warnings.extend(self.check_absent(name, grant, &at).await?),
                _ => {
                    name.iter().try_for_each(|name| self.check_unique(name, &grantees, &at))?;
                    self.check_arguments(grant, &grantees, &at).await?;
                    self.check_read_only(grant, &grantees, &at).await?;
                    warnings.extend(self.check_routes(grant, &grantees, &at)?);
                }
            }
        }
        self.check_recorded_arguments().await?;
        warnings.extend(self.everyone.iter().flat_map(|grantee| recorded_route_warnings(grantee)));
        warnings.extend(self.idle_flags());
        let mut seen = BTreeSet::new();
        warnings.retain(|warning| seen.insert(warning.to_string()));
        Ok(warnings)
    }

    fn error(&self, code: &'static str, at: &str, message: String) -> Diagnostic {
        self.host.bindings().files.error(code, at, message)
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.everyone.iter().map(|grantee| grantee.name.as_str())
    }

    fn packs(&self) -> impl Iterator<Item = &str> {
        self.workspace.sources.iter().map(|loaded| loaded.source.name.as_str())
    }

    fn servers(&self) -> impl Iterator<Item = &str> {
        self.workspace.servers.iter().map(|server| server.name.as_str())
    }

    fn check_unique(&self, name: &str, grantees: &[&Arc<Grantee>], at: &str) -> Result<(), Diagnostic> {
        let sources: BTreeSet<_> = grantees.iter().map(|grantee| grantee.holder.source.as_str()).collect();
        if sources.len() == 1 {
            return Ok(());
        }
        let message = format!("the bindings name the component `{name}`, which is in {}", name_list(sources));
        Err(self.error("ambiguous-component", at, message).fix("grant each source its own with `greentic allow`"))
    }

    fn check_servers(&self, name: Option<&str>, grant: &Grant, at: &str) -> Result<(), Diagnostic> {
        let at = child(at, "servers");
        if let Some(name) = name.filter(|name| self.packs().all(|pack| pack != *name)) {
            let is_loaded = self.names().chain([LOCAL, AGENT]).any(|known| known == name);
            if is_loaded && !grant.servers.is_empty() {
                let message = format!("`servers` is granted to a pack's flows, and `{name}` is a component");
                let fix = format!("put it under the pack's name: {}", name_list(self.packs()));
                return Err(self.error("misplaced-key", &at, message).fix(fix));
            }
            return Ok(());
        }
        let is_unknown = |server: &&String| self.servers().all(|known| known != *server);
        grant.servers.iter().find(is_unknown).map_or(Ok(()), |server| {
            let fix = format!("{}; `greentic server add` registers one", did_you_mean(server, self.servers()));
            Err(self.error("unknown-server", &at, format!("no MCP server `{server}` is registered")).fix(fix))
        })
    }

    /// Checks the grant for a name under `components` that no loaded component has.
    async fn check_absent(&self, name: &str, grant: &Grant, at: &str) -> Result<Option<Diagnostic>, Diagnostic> {
        let pack = self.workspace.sources.iter().find(|loaded| loaded.source.name == name);
        // No loaded flow uses `local` or `agent` here, so nothing escapes their restrictions.
        if [LOCAL, AGENT].contains(&name)
            || *grant == (Grant { servers: grant.servers.clone(), ..Grant::default() }) && pack.is_some()
        {
            return Ok(None);
        }
        let meant = closest(name, self.names().chain(self.packs()).chain(self.servers()));
        let (message, fix) = match (pack, meant) {
            (Some(pack), _) => {
                let components = name_list(pack.grantees().into_iter().map(|component| component.name()));
                (format!("`{name}` is a pack, which takes only `servers`"), format!("put the rest under {components}"))
            }
            (_, Some(server)) if self.servers().any(|known| known == server) && self.names().all(|it| it != server) => {
                (
                    format!("there is no component `{name}`, and `{server}` is an MCP server"),
                    "a server takes `fixed_args` and `limits` in its own entry under `mcp.servers`".to_owned(),
                )
            }
            (_, Some(meant)) => (format!("there is no component `{name}`"), format!("did you mean `{meant}`?")),
            (_, None) => (
                format!("there is no component `{name}`"),
                format!(
                    "{}; or keep the restrictions of another pack in a file of its own",
                    did_you_mean(name, self.names())
                ),
            ),
        };
        // A file may also grant to sources that are not loaded, but a flag is always meant for this command.
        let is_in_file = self.host.bindings().files.has(at);
        let candidates: Vec<_> = match pack {
            Some(pack) => pack.grantees().into_iter().map(|component| component.name()).collect(),
            None if is_in_file => meant.into_iter().collect(),
            None => self.names().collect(),
        };
        for component in candidates {
            if let Some(secret) = self.secret_lacked_by(component, grant).await {
                let message = format!("{message}, so `{component}` would send requests without the secret `{secret}`");
                let mut fix = format!("grant it to `{component}`");
                fix.extend(is_in_file.then_some(", or keep another source's secret in a file of its own"));
                return Err(self.error("unknown-component", at, message).fix(fix));
            }
        }
        let is_suspect = meant.is_some();
        let is_defeated = |route| {
            self.everyone
                .iter()
                .any(|grantee| grantee.whole_grant().network.allow.iter().any(|rule| rule.defeats(route)))
        };
        let lost = match () {
            () if !is_suspect && self.workspace.sources.is_empty() => None,
            () if !grant.args.is_empty() => Some("`args`"),
            () if is_suspect && grant.limits != Limits::default() || self.tightens(grant.limits) => Some("`limits`"),
            () if grant.network.routes().any(is_defeated) => Some("methods and paths"),
            () => None,
        };
        match lost {
            Some(lost) => Err(self
                .error("unknown-component", at, format!("{message}, so its {lost} would restrict nothing"))
                .fix(fix)),
            None => Ok(is_suspect.then(|| self.error("unknown-component", at, message).fix(fix).warning())),
        }
    }

    /// Returns the name of a secret in `grant` that the component `name` declares, if that component is granted none.
    async fn secret_lacked_by<'g>(&self, name: &str, grant: &'g Grant) -> Option<&'g str> {
        // A replay sends nothing.
        if self.host.egress().is_replaying() {
            return None;
        }
        let grantee = self.everyone.iter().find(|grantee| grantee.name == name)?;
        for secret in &grant.secrets {
            if grantee.declares(secret).await == Some(true) {
                let own = grantee.grant(grantee.recorded.clone(), &grantee.shared_secrets(self.everyone).await);
                return own.request_secrets().next().is_none().then_some(&secret.name);
            }
        }
        None
    }

    /// Whether any of `limits` is stricter than the limit that would otherwise apply.
    fn tightens(&self, limits: Limits) -> bool {
        let shared = self.host.bindings().grant_for("", |_| false);
        let policy = shared.call_policy(Default::default());
        let message_mb = shared.limits.message_mb.unwrap_or((greentic_catalog::MAX_MESSAGE_BYTES >> 20) as u32);
        let retry = policy.retry.unwrap_or_default();
        limits.timeout_ms.is_some_and(|limit| u128::from(limit) < policy.timeout.as_millis())
            || limits.memory_mb.is_some_and(|limit| limit < shared.limits.memory_mb.unwrap_or(DEFAULT_MEMORY_MB))
            || limits.message_mb.is_some_and(|limit| limit < message_mb)
            || limits.max_in_flight.is_some_and(|limit| policy.max_in_flight.is_none_or(|shared| limit < shared))
            || limits.max_retries.is_some_and(|limit| limit < retry.max_retries)
            || limits.retry_backoff_ms.is_some_and(|pause| u128::from(pause) > retry.backoff.as_millis())
    }

    async fn check_arguments(&self, grant: &Grant, grantees: &[&Arc<Grantee>], at: &str) -> Result<(), Diagnostic> {
        for name in grant.args.keys() {
            if let Some(known) = lacking_argument(name, grantees).await {
                let serves_servers =
                    self.workspace.catalog.entries().any(|it| it.checkpoint().provenance().kind == SourceKind::Server);
                let for_servers =
                    if serves_servers { "; an MCP server takes `fixed_args` in its own entry" } else { "" };
                let message = format!("the argument `{name}` is fixed, but no tool{} takes it", of(grantees));
                let fault = self.error("unknown-argument", &child(&child(at, "args"), name), message);
                return Err(fault.fix(known.suggestion(name) + for_servers));
            }
        }
        Ok(())
    }

    /// An edited description keeps its grant, and may have renamed an argument that the grant fixes.
    async fn check_recorded_arguments(&self) -> Result<(), Diagnostic> {
        let fixed = self
            .everyone
            .iter()
            .flat_map(|grantee| grantee.recorded.args.keys().map(|name| (&grantee.holder.source, name)));
        for (source, name) in fixed.collect::<BTreeSet<_>>() {
            let fixes_it =
                |grantee: &&Arc<Grantee>| grantee.holder.source == *source && grantee.recorded.args.contains_key(name);
            let grantees: Vec<_> = self.everyone.iter().filter(fixes_it).collect();
            if lacking_argument(name, &grantees).await.is_some() {
                let message =
                    format!("its recorded grant fixes the argument `{name}`, but no tool{} takes it", of(&grantees));
                let fix = "run `greentic allow` with --revoke, and then with the argument's right name";
                return Err(Diagnostic::new("unknown-argument", source, message).fix(fix));
            }
        }
        Ok(())
    }

    async fn check_read_only(&self, grant: &Grant, grantees: &[&Arc<Grantee>], at: &str) -> Result<(), Diagnostic> {
        'names: for name in &grant.read_only {
            let mut known = Vec::new();
            for grantee in grantees {
                let Some(tools) = grantee.tools().await else { continue 'names };
                let is_named = |tool: &Arc<Tool>| {
                    let id = tool.operation.as_ref().and_then(|operation| operation.id.as_ref());
                    let prefixes = self.packs().chain([grantee.name.as_str()]);
                    [Some(&tool.name), tool.alias_of.as_ref(), id].contains(&Some(name))
                        || prefixes
                            .into_iter()
                            .any(|it| qualified_name(it, &tool.name) == qualified_name(it, "") + name)
                };
                if tools.iter().any(is_named) || grantee.takes_any_tool_name().await {
                    continue 'names;
                }
                known.extend(tools.iter().map(|tool| tool.name.clone()));
            }
            let message = format!("`read_only` lists `{name}`, but no tool{} has that name", of(grantees));
            let fix = did_you_mean(name, known.iter().map(String::as_str));
            return Err(self.error("unknown-tool", &child(at, "read_only"), message).fix(fix));
        }
        Ok(())
    }

    /// Finds routes that a wider rule makes pointless. That is an error, unless the route still limits another
    /// component.
    fn check_routes(&self, grant: &Grant, grantees: &[&Arc<Grantee>], at: &str) -> Result<Vec<Diagnostic>, Diagnostic> {
        let mut warnings = Vec::new();
        for route in grant.network.routes() {
            let defeat = |grantee: &&Arc<Grantee>| {
                let given = self.host.bindings().grant_for(&grantee.name, |_| false).network.allow;
                // Overlapping routes in one list are not reported, since their author can see them and has limited them
                // all.
                let is_beside_it = |rule| grant.network.routes().any(|own| own == rule);
                let wider = given.iter().find(|rule| rule.defeats(route) && !is_beside_it(*rule))?;
                let message = format!("`{route}` does not limit `{}`, which is also granted `{wider}`", grantee.name);
                let fault = self.error("pointless-route", &child(&child(at, "network"), "allow"), message);
                Some(fault.fix(format!("remove `{wider}` from --allow-net or the bindings, or remove the route")))
            };
            let mut faults: Vec<_> = grantees.iter().filter_map(defeat).collect();
            if !faults.is_empty() && faults.len() == grantees.len() {
                return Err(faults.swap_remove(0));
            }
            warnings.extend(faults.into_iter().map(Diagnostic::warning));
        }
        Ok(warnings)
    }

    fn idle_flags(&self) -> Vec<Diagnostic> {
        let warn = |code, message: String| Diagnostic::new(code, "bindings", message).warning();
        let unused = self.host.supplied_components().iter().filter(|(name, _)| self.names().all(|known| known != name));
        let unused = unused.map(|(name, _)| {
            warn("unknown-component", format!("no flow uses the component `{name}` that --component supplies"))
        });
        let passed = self.host.bindings().grants.iter().flat_map(|(_, grant)| &grant.env.passthrough);
        let hidden = passed.filter(|name| self.host.holds_secret(name)).map(|name| {
            warn("secret-variable", format!("{name} holds a secret, so it is not passed through"))
                .fix("for a component that must see the value, bind the secret with `reveal: true`")
        });
        unused.chain(hidden).collect()
    }
}

/// Warns where a recorded rule and one of this command's disagree about how much is allowed. This command's rule wins.
fn recorded_route_warnings(grantee: &Grantee) -> Vec<Diagnostic> {
    let (name, recorded) = (&grantee.name, &grantee.recorded.network.allow);
    if recorded.is_empty() {
        return Vec::new();
    }
    let given = grantee.holder.host.bindings().grant_for(name, |_| false).network.allow;
    let disagreement = |old| {
        let (message, fix) = match (
            given.iter().find(|new| new.defeats(old)),
            given.iter().find(|new| greentic_policy::AllowRule::defeats(old, new)),
        ) {
            (_, Some(route)) => (
                format!("`{name}` has the recorded grant `{old}`, which is set aside so that `{route}` limits it"),
                "a command without that route has the wider grant, until `greentic allow` records the route",
            ),
            (Some(wider), _) => (
                format!("the recorded grant `{old}` does not limit `{name}`, which is also granted `{wider}`"),
                "to keep the limit, remove the wider rule from --allow-net or the bindings",
            ),
            (None, None) => return None,
        };
        Some(Diagnostic::new("pointless-route", &grantee.holder.source, message).fix(fix).warning())
    };
    recorded.iter().filter(|old| !given.contains(old)).filter_map(disagreement).collect()
}

fn of(grantees: &[&Arc<Grantee>]) -> String {
    if grantees.is_empty() {
        String::new()
    } else {
        format!(" of {}", name_list(grantees.iter().map(|it| it.name.as_str())))
    }
}

/// If no tool of `grantees` would take `name`, returns the arguments that they do take. Components after the first that
/// takes it are not read.
async fn lacking_argument(name: &str, grantees: &[&Arc<Grantee>]) -> Option<ArgumentNames> {
    let mut known = ArgumentNames::default();
    for grantee in grantees {
        // A component that does not load may be the one that is meant. Its own fault is reported when it is used.
        let tools = grantee.tools().await?;
        if known.find(name, &tools) {
            return None;
        }
        known.takes_any |= grantee.takes_any_tool_name().await;
    }
    (!known.would_pass_on(name)).then_some(known)
}

/// The arguments that some tools take.
#[derive(Default)]
pub(crate) struct ArgumentNames {
    declared: BTreeSet<String>,
    /// Some tool says that it takes arguments which it does not declare.
    takes_any: bool,
    /// Some tool's schema says nothing about undeclared arguments. Many servers also describe a tool with no arguments
    /// that way.
    may_take_any: bool,
}

impl ArgumentNames {
    /// Whether one of `tools` declares `name`. If none does, their arguments are added to these.
    pub(crate) fn find(&mut self, name: &str, tools: &ToolList) -> bool {
        // Parsing every schema of a large API takes milliseconds, so the likely ones are tried first.
        let (likely, others): (Vec<_>, Vec<_>) = tools.iter().partition(|tool| tool.input_schema.text().contains(name));
        likely.into_iter().chain(others).any(|tool| {
            let (schema, closed) = (tool.input_schema.value(), tool.input_schema.argument_names());
            self.may_take_any |= closed.is_none();
            self.takes_any |= closed.is_none() && schema.get("additionalProperties").is_some_and(|more| *more != false);
            let properties = schema["properties"].as_object().into_iter().flatten().map(|(name, _)| name.as_str());
            self.declared.extend(closed.into_iter().flatten().chain(properties).map(str::to_owned));
            self.declared.contains(name)
        })
    }

    /// Whether `name`, which no tool declares, is more likely meant for a tool that takes any argument than misspelt.
    pub(crate) fn would_pass_on(&self, name: &str) -> bool {
        (self.takes_any || self.may_take_any && self.declared.is_empty()) && self.meant(name).is_none()
    }

    fn meant(&self, name: &str) -> Option<&str> {
        /// A shorter prefix, such as `id`, may be shared by chance.
        const MIN_SHARED_BYTES: usize = 4;
        let starts = |short: &str, long: &str| short.len() >= MIN_SHARED_BYTES && long.starts_with(short);
        let mut declared = self.declared.iter().map(String::as_str);
        closest(name, declared.clone()).or_else(|| declared.find(|known| starts(known, name) || starts(name, known)))
    }

    pub(crate) fn suggestion(&self, name: &str) -> String {
        did_you_mean(self.meant(name).unwrap_or(name), self.declared.iter().map(String::as_str))
    }
}
