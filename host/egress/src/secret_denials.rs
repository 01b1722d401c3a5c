//! What a component is told when it may not have a secret, or may not send one where it tried to.

use greentic_catalog::Denial;
use greentic_policy::{Origin, Place, SecretPermit, plain_name};

use crate::Gate;

impl Gate {
    pub(crate) fn unbound_denial(&self, name: &str) -> Denial {
        let name = plain_name(name);
        let wanted = format!("asked for the secret `{name}`, which is not granted to it");
        let fix = match self.grant().unassigned_secrets.iter().find(|secret| secret.matches(&name)) {
            Some(shared) => format!(
                "with several components, say whose it is: --secret {}:{name}={}, or under `components.{}.secrets`",
                self.component(),
                shared.source,
                self.component()
            ),
            None => format!("grant it with --secret {name}=env:VAR (or file:PATH, store:NAME)"),
        };
        self.denial(wanted, fix)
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
}

fn listed(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(" or ")
}
