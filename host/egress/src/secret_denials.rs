//! What a component is told when it may not have a secret, or may not send one where it tried to.

use greentic_catalog::Denial;
use greentic_document::{Problem, closest, name_list};
use greentic_policy::{Origin, Place, SecretGrant, SecretPermit, SecretSource, plain_name};

use crate::Gate;
use crate::mask::MIN_MASKED_BYTES;

impl Gate {
    pub(crate) fn unbound_denial(&self, name: &str) -> Denial {
        let name = plain_name(name);
        let mut wanted = format!("asked for the secret `{name}`, which is not granted to it");
        let unused = name_list(self.undeclared_secrets());
        if !unused.is_empty() {
            wanted += &format!(" (the grant names {unused}, which it does not declare)");
        }
        let fix = match self.unassigned_secret(&name) {
            Some(shared) => format!(
                "with several components, say whose it is: --secret {0}:{name}={1}, or under `components.{0}.secrets`",
                self.component(),
                shown(&shared.source)
            ),
            None => format!("grant it with --secret {name}=env:VAR (or file:PATH, store:NAME)"),
        };
        self.denial(wanted, fix)
    }

    /// The denial for an unbound secret, if the operator plainly meant to grant it and got its name or owner wrong.
    pub(crate) fn mistake_denial(&self, name: &str) -> Option<Denial> {
        let is_declared = self.declared.iter().any(|secret| secret.name == name);
        if is_declared && self.unassigned_secret(name).is_some() {
            return Some(self.unbound_denial(name));
        }
        let misspelt = closest(name, self.undeclared_secrets()).filter(|_| is_declared);
        let (name, places) = (plain_name(name), "in --secret, the bindings file or `greentic allow`");
        let (given, fix) = match (misspelt, self.grant().misnamed_secrets(&self.declared)) {
            (Some(misspelt), _) => {
                (format!("`{misspelt}`"), format!("did you mean `{name}`? Correct the name {places}"))
            }
            (None, misnamed) if misnamed.is_empty() => return None,
            (None, misnamed) => (
                name_list(misnamed),
                format!("rename it to `{name}` {places}, or grant it under `components.NAME` if it is another's"),
            ),
        };
        let wanted = format!("asked for the secret `{name}`, but the grant names {given}, which it does not declare");
        Some(self.denial(wanted, fix))
    }

    pub(crate) fn look_alike_denial(&self, name: &str, granted: &SecretGrant) -> Denial {
        let placed = self.declared.iter().filter(|secret| !secret.places.is_empty());
        let choices: Vec<_> = placed
            .take(8)
            .map(|secret| format!("`{}` ({})", plain_name(&secret.name), listed(&secret.places)))
            .collect();
        let wanted = format!(
            "has no secret named exactly `{}`, and taking it for `{}` would put the key in the URL",
            granted.name,
            plain_name(name)
        );
        self.denial(wanted, format!("grant it under the exact name of the one that you mean: {}", choices.join(", ")))
    }

    pub(crate) fn unavailable_denial(&self, name: &str, source: &SecretSource, cause: Problem) -> Denial {
        let wanted = format!("cannot get the secret `{}`", plain_name(name));
        // No flag can bind a fixed header's secret.
        let how = if self.grant().secret(name).is_some() { "with --secret" } else { "in the bindings" };
        let fix = cause.fix.unwrap_or_else(|| format!("give {source} a value, or name another source {how}"));
        let denial = self.denial(format_args!("{wanted}: {}", cause.message), fix);
        match source {
            SecretSource::Env(_) => denial,
            // For any other source, the cause may name a file or a token endpoint, so clients do not see it.
            _ => denial.publicly(format!("`{}` {wanted}", self.component())),
        }
    }

    pub(crate) fn too_short_denial(&self, name: &str) -> Denial {
        let name = plain_name(name);
        let line = self.bindings_line(format_args!("secrets: {{{name}: {{env: VAR, mask: false}}}}"));
        self.denial(
            format_args!("cannot use the secret `{name}`: a value under {MIN_MASKED_BYTES} bytes cannot be masked"),
            format!("use a longer value, or accept that a reply may show it with {line}"),
        )
    }

    pub(crate) fn secret_origin_denial(&self, name: &str, permit: &SecretPermit, origin: &Origin) -> Denial {
        let name = plain_name(name);
        let reason = match &permit.origins[..] {
            [] => "it may reach several origins and none was chosen for that secret".to_owned(),
            origins => format!("that secret is for {}", listed(origins)),
        };
        let line = self.bindings_line(format_args!("secrets: {{{name}: {{env: VAR, origins: [\"{origin}\"]}}}}"));
        let fix = format!("if it belongs there, use --secret {name}=env:VAR@{origin}, or {line}");
        self.denial(format_args!("may not send the secret `{name}` to {origin}: {reason}"), fix)
    }

    pub(crate) fn secret_place_denial(&self, name: &str, permit: &SecretPermit, place: Option<&Place>) -> Denial {
        let (name, allowed) = (plain_name(name), listed(&permit.places));
        let Some(place) = place else {
            let wanted = format!("may not put the secret `{name}` in a name, or beside a separator");
            return self.denial(wanted, format!("the tool must send it as the value of {allowed}"));
        };
        let line = self.bindings_line(format_args!("secrets: {{{name}: {{env: VAR, in: \"{place}\"}}}}"));
        let wanted = format!("may not put the secret `{name}` in {place}: its place is {allowed}");
        self.denial(wanted, format!("if it belongs there, put {line}"))
    }

    fn undeclared_secrets(&self) -> impl Iterator<Item = &str> {
        self.grant().undeclared_secrets(&self.declared).map(|secret| secret.name.as_str())
    }

    fn unassigned_secret(&self, name: &str) -> Option<&SecretGrant> {
        self.grant().unassigned_secrets.iter().find(|secret| secret.matches(name))
    }
}

fn shown(source: &SecretSource) -> String {
    source.public_name().unwrap_or_else(|| "SOURCE".to_owned())
}

fn listed(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(" or ")
}
