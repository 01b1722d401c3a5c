//! Compares the access that a source asks for with what is granted, and finds secrets that have no value.

use greentic_document::{Diagnostic, Problem};
use greentic_policy::{AllowRule, Grant, Hints, LocalSecrets, SecretResolver, SecretSource};
use greentic_runtime::{Basis, Host, LoadedSource, Proposal, Workspace};
use serde::Serialize;

#[derive(Serialize)]
pub struct Access {
    /// A component, or the source itself for the MCP servers that it expects.
    pub component: String,
    pub permissions: Vec<Permission>,
}

#[derive(Serialize)]
pub struct Permission {
    /// The kind of permission: `network`, `private`, `secret`, `env`, `dir`, `state` or `server`.
    pub kind: &'static str,
    pub name: String,
    pub asked: bool,
    pub granted: bool,
    /// Where a granted secret comes from, and whether there is a value there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub set: Option<bool>,
}

impl Permission {
    fn new(kind: &'static str, name: impl ToString, asked: bool, granted: bool) -> Self {
        Self { kind, name: name.to_string(), asked, granted, source: None, set: None }
    }
}

pub(crate) async fn check(host: &Host, workspace: &Workspace, findings: &mut Vec<Diagnostic>) -> Vec<Access> {
    let mut all = Vec::new();
    for loaded in &workspace.sources {
        all.extend(access(host, loaded, findings).await);
    }
    all
}

/// Compares what one source asks for with its grants, and adds any problems to `findings`.
pub async fn access(host: &Host, loaded: &LoadedSource, findings: &mut Vec<Diagnostic>) -> Vec<Access> {
    let mut access = Vec::new();
    let file = &loaded.source.identity;
    for (component, asks) in loaded.asks().await {
        // The proposal's `asks` are used, since they reflect it if the operator has pointed a component at another
        // server.
        let (Ok(grant), Ok(Proposal { asks, .. })) =
            (component.grant().await, Proposal::new(component, asks, Basis::Command).await)
        else {
            continue;
        };
        let (name, grant) = (component.name(), &grant);
        findings.extend(grant.has_lapsed.then(|| code_changed(file, name)));
        let mut permissions = compare(&asks, grant);
        permissions.extend(secrets(host, (file, name), &asks, grant, findings).await);
        findings.extend(not_granted(file, name, &asks.beyond(grant)));
        access.push(Access { component: name.to_owned(), permissions });
    }
    access.push(servers(loaded, findings));
    access.retain(|access| !access.permissions.is_empty());
    access
}

fn compare(asks: &Hints, grant: &Grant) -> Vec<Permission> {
    let (lacking, mut rows) = (asks.beyond(grant), Vec::new());
    let rules = grant.network.hosts().into_iter().map(ToString::to_string).collect::<Vec<_>>();
    let variables = grant.env.passthrough.iter().chain(grant.env.set.keys()).cloned().collect();
    for (kind, asked, lacking, granted) in
        [("network", &asks.network, &lacking.network, rules), ("env", &asks.env, &lacking.env, variables)]
    {
        rows.extend(asked.iter().map(|name| Permission::new(kind, name, true, !lacking.contains(name))));
        let unasked = granted.iter().filter(|name| !asked.contains(name));
        rows.extend(unasked.map(|name| Permission::new(kind, name, false, true)));
    }
    // An origin has one row, which shows its routes if only those are granted.
    for row in rows.iter_mut().filter(|row| row.kind == "network") {
        let Ok(hosts) = AllowRule::from_hint(&row.name) else { continue };
        let routes = grant.network.routes().filter(|route| *route.hosts() == hosts).map(ToString::to_string);
        let routes: Vec<_> = routes.collect();
        if !routes.is_empty() && !grant.network.allow.iter().any(|rule| rule.covers(&hosts)) {
            row.name = routes.join("; ");
        }
    }
    rows.extend(grant.network.private.iter().map(|range| Permission::new("private", range, false, true)));
    rows.extend(grant.dirs.iter().map(|dir| {
        let mode = if dir.write { "writable" } else { "read-only" };
        Permission::new("dir", format!("{} as {}, {mode}", dir.host.display(), dir.guest), false, true)
    }));
    rows.extend(
        (asks.state || grant.state).then(|| Permission::new("state", "of its source", asks.state, grant.state)),
    );
    rows
}

async fn secrets(
    host: &Host,
    (file, component): (&str, &str),
    asks: &Hints,
    grant: &Grant,
    findings: &mut Vec<Diagnostic>,
) -> Vec<Permission> {
    let asked = asks.secrets.iter().map(|secret| (&secret.name, true, grant.secret(&secret.name)));
    let unasked = grant.secrets.iter().filter(|bound| !bound.is_among(&asks.secrets));
    let all: Vec<_> = asked.chain(unasked.map(|bound| (&bound.name, false, Some(bound)))).collect();
    let mut rows = Vec::new();
    for (name, asked, bound) in all {
        let mut row = Permission::new("secret", name, asked, bound.is_some());
        if let Some(bound) = bound {
            let fault = unset(host, file, &format!("the secret `{name}` of `{component}`"), &bound.source).await;
            (row.source, row.set) = (Some(bound.source.to_string()), Some(fault.is_none()));
            findings.extend(fault);
            if !bound.reveal && bound.permit(name, &grant.network, &asks.secrets).origins.is_empty() {
                let message = format!("the secret `{name}` of `{component}` has no origin that it may be sent to");
                let fix = "allow exactly one origin, or list the secret's `origins` in the bindings";
                findings.push(Diagnostic::new("secret-origin", file, message).fix(fix).warning());
            }
        }
        rows.push(row);
    }
    if let [misnamed, ..] = grant.misnamed_secrets(&asks.secrets)[..] {
        let message = format!("`{component}` does not declare the secret `{misnamed}`, so calls that want a key fail");
        let declared = greentic_document::name_list(asks.secrets.iter().map(|secret| secret.name.as_str()));
        let fix = format!(
            "use a name that it declares ({declared}), or grant this one under `components.NAME` if it is another's"
        );
        findings.push(Diagnostic::new("misnamed-secret", file, message).fix(fix).warning());
    }
    for (name, source) in grant.host_secrets() {
        findings.extend(unset(host, file, &format!("`{name}` of `{component}`"), source).await);
    }
    rows
}

/// Returns a warning if `source` has no value. This contacts no token endpoint and does not unlock the store.
pub(crate) async fn unset(host: &Host, file: &str, subject: &str, source: &SecretSource) -> Option<Diagnostic> {
    for part in source.parts() {
        let (cause, fix) = match &part {
            SecretSource::Store(name) => {
                let cause = match host.secrets().store().list() {
                    Ok(stored) if stored.iter().any(|secret| secret.name == *name) => None,
                    Ok(_) => Some(format!("the store has no `{name}`")),
                    Err(error) => Some(Problem::of(&error).message),
                };
                (cause, format!("run `greentic secret set {name}`"))
            }
            // Each caller adds their own secret when they first need it.
            SecretSource::Own(_) => continue,
            _ => (
                LocalSecrets.resolve(&part).await.err().map(|problem| problem.message),
                "give it a value, or bind the secret to another source".into(),
            ),
        };
        if let Some(cause) = cause {
            return Some(
                Diagnostic::new("unset-secret", file, format!("{subject} is unset: {cause}")).fix(fix).warning(),
            );
        }
    }
    None
}

fn not_granted(file: &str, component: &str, lacking: &Hints) -> Vec<Diagnostic> {
    let network = lacking.network.iter().map(|rule| (format!("to reach {rule}"), format!("--allow-net {rule}")));
    let env = lacking.env.iter().map(|name| (format!("for the variable {name}"), format!("--allow-env {name}")));
    let secrets = lacking.secrets.iter().filter(|secret| secret.required);
    let secrets = secrets
        .map(|secret| (format!("for the secret `{}`", secret.name), format!("--secret {}=env:VAR", secret.name)));
    let warn = |(what, flag): (String, String)| {
        Diagnostic::new("not-granted", file, format!("`{component}` asks {what}, which is not granted"))
            .fix(format!("record a grant with `greentic allow`, or pass {flag}"))
            .warning()
    };
    let state = lacking.state.then(|| ("to keep state".to_owned(), "--allow-state".to_owned()));
    network.chain(secrets).chain(env).chain(state).map(warn).collect()
}

fn code_changed(file: &str, holder: &str) -> Diagnostic {
    let message =
        format!("the code of `{holder}` has changed since its grant was recorded, so that grant does not hold");
    Diagnostic::new("code-changed", file, message)
        .fix("if you trust the new code, run `greentic allow` again")
        .warning()
}

fn servers(loaded: &LoadedSource, findings: &mut Vec<Diagnostic>) -> Access {
    let (pack, file) = (&loaded.source.name, &loaded.source.identity);
    findings.extend(loaded.has_server_grant_lapsed().then(|| code_changed(file, pack)));
    let mut permissions = Vec::new();
    for name in loaded.asked_servers() {
        let is_granted = loaded.may_use_server(&name);
        let (lack, fix) = match loaded.has_server(&name) {
            true => ("granted", format!("record a grant with `greentic allow`, or pass --allow-server {name}")),
            false => {
                ("bound", "add it with `greentic server add`, or under `mcp.servers` in a bindings file".to_owned())
            }
        };
        if !is_granted {
            let message = format!("`{pack}` expects the MCP server `{name}`, which is not {lack}");
            findings.push(Diagnostic::new("not-granted", file, message).fix(fix).warning());
        }
        permissions.push(Permission::new("server", name, true, is_granted));
    }
    Access { component: pack.clone(), permissions }
}
