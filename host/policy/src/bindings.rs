//! Bindings are the settings that the operator gives in bindings files and flags.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use greentic_catalog::RuleList;
use greentic_document::{Diagnostic, Document, child};

use crate::grant_format::Reader;
use crate::{AuditSettings, Grant, ListedCaller, ScriptLimits, SecretGrant, ServerBinding, Trigger};

const FORMAT_VERSION: u64 = 1;
/// The keys of our format that impose restrictions. They are refused in files of other formats, since ignoring one
/// would lift its restriction.
const RESTRICTING_KEYS: [&str; 6] = ["callers", "rules", "components", "args", "limits", "trust"];

/// What the operator gave in files and flags, in the order given.
#[derive(Clone, Debug, Default)]
pub struct Bindings {
    /// Each grant with the component that it names, if it names one. Later ones win.
    pub grants: Vec<(Option<String>, Grant)>,
    pub servers: Vec<ServerBinding>,
    pub trust: Trust,
    /// One list for each file or flag. Each list is judged alone, and the strictest answer wins.
    pub rules: Vec<RuleList>,
    /// The audit settings of each file that has some.
    pub audit: Vec<AuditSettings>,
    pub scripts: ScriptLimits,
    /// This is `Some` if any file has the key `callers`, even with an empty list. Only `serve --http` reads the tokens.
    pub callers: Option<Vec<ListedCaller>>,
    /// Only `serve` starts these triggers.
    pub triggers: Vec<Trigger>,
    /// Folders in which a flow's component `x` is looked for as `x.wasm`.
    pub component_folders: Vec<PathBuf>,
    /// The secrets that must have a value before anything starts.
    pub required_secrets: Vec<String>,
    /// Warnings about keys that were accepted but have no effect here.
    pub notes: Vec<Diagnostic>,
    pub files: Files,
}

/// The files that bindings were read from, kept so that a later error can point at its line.
#[derive(Clone, Default)]
pub struct Files(pub(crate) Vec<Arc<Document>>);

impl Files {
    /// Whether a file has the key `pointer`. If none has, that setting came from a flag.
    pub fn has(&self, pointer: &str) -> bool {
        self.0.iter().any(|file| file.value.pointer(pointer).is_some())
    }

    /// Returns an error that points at the key `pointer` in the last file that has it.
    pub fn error(&self, code: &'static str, pointer: &str, message: String) -> Diagnostic {
        match self.0.iter().rev().find(|file| file.value.pointer(pointer).is_some()) {
            Some(file) => file.key_error(code, pointer, message),
            None => Diagnostic::new(code, "bindings", message),
        }
    }
}

impl std::fmt::Debug for Files {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.0.iter().map(|file| file.file())).finish()
    }
}

/// What a source must prove before it is loaded.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trust {
    pub require_signature: bool,
    /// Public keys, or the absolute paths of files that hold one.
    pub signers: Vec<String>,
    /// The required digest of each component, keyed by its name.
    pub digests: BTreeMap<String, String>,
}

impl Bindings {
    pub fn read(path: &Path) -> Result<Self, Diagnostic> {
        let absolute = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        let document = Document::read(path).or_else(|fault| ServerBinding::commented_client_file(path).ok_or(fault))?;
        let bindings = Self::from_document(&document, absolute.parent().unwrap_or(&absolute))?;
        Ok(Self { files: Files(vec![Arc::new(document)]), ..bindings })
    }

    /// Reads bindings in our own format, one of Greentic's, or an MCP client's. Paths are relative to `folder`.
    pub fn from_document(document: &Document, folder: &Path) -> Result<Self, Diagnostic> {
        let reader = Reader { document, folder };
        if document.value.get("tenant").is_some() {
            reader.refuse_own_keys(&["callers", "rules", "args", "triggers"], "Greentic's")?;
            return reader.upstream_bindings();
        }
        if let Some(at) = ServerBinding::place_in_client_file(document) {
            reader.refuse_own_keys(&[&RESTRICTING_KEYS[..], &["triggers"]].concat(), "an MCP client's")?;
            return reader.client_file(at);
        }
        let shared = reader.grant(
            "",
            &["version", "components", "mcp", "trust", "rules", "audit", "scripts", "triggers", "callers"],
        )?;
        if document.typed_at::<Option<u64>>("/version")?.is_some_and(|version| version != FORMAT_VERSION) {
            return Err(reader.invalid("/version", format!("this release reads bindings of version {FORMAT_VERSION}")));
        }
        let named = reader.each_key("/components", |name, at| Ok((Some(name.to_owned()), reader.grant(at, &[])?)))?;
        reader.only_keys("/mcp", &["servers"])?;
        reader.only_keys("/trust", &["require_signature", "signers", "digests"])?;
        Ok(Self {
            grants: [(None, shared)].into_iter().chain(named).collect(),
            servers: reader.servers("/mcp/servers")?,
            trust: reader.trust("/trust/require_signature", "/trust/signers", "/trust/digests")?,
            rules: reader.rules("/rules")?.into_iter().collect(),
            audit: reader.audit("/audit")?.into_iter().collect(),
            scripts: reader.script_limits("/scripts")?,
            triggers: reader.triggers("/triggers")?,
            callers: reader.callers("/callers")?,
            ..Self::default()
        })
    }

    pub fn add(&mut self, more: Self) {
        self.grants.extend(more.grants);
        self.servers.retain(|old| !more.servers.iter().any(|new| new.name == old.name));
        self.servers.extend(more.servers);
        self.trust.require_signature |= more.trust.require_signature;
        self.trust.signers.extend(more.trust.signers);
        self.trust.digests.extend(more.trust.digests);
        self.rules.extend(more.rules);
        self.audit.extend(more.audit);
        self.scripts.add(more.scripts);
        self.triggers.extend(more.triggers);
        if let Some(callers) = more.callers {
            self.callers.get_or_insert_default().extend(callers);
        }
        self.component_folders.extend(more.component_folders);
        self.required_secrets.extend(more.required_secrets);
        self.notes.extend(more.notes);
        self.files.0.extend(more.files.0);
    }

    pub fn calls_per_minute(&self) -> Option<u32> {
        self.grants.iter().rev().find_map(|(_, grant)| grant.limits.calls_per_minute)
    }

    /// The components that some grant names.
    pub fn components(&self) -> impl Iterator<Item = &str> {
        self.grants.iter().filter_map(|(component, _)| component.as_deref())
    }

    /// The secrets that are bound without naming a component.
    pub fn shared_secrets(&self) -> impl Iterator<Item = &SecretGrant> {
        self.grants.iter().filter(|(component, _)| component.is_none()).flat_map(|(_, grant)| &grant.secrets)
    }

    /// Merges all the grants that apply to `component`. It gets a shared secret only if `is_its_own` returns true.
    pub fn grant_for(&self, component: &str, is_its_own: impl Fn(&SecretGrant) -> bool) -> Grant {
        let mut total = Grant::default();
        for (named, grant) in
            self.grants.iter().filter(|(named, _)| named.as_ref().is_none_or(|name| name == component))
        {
            let mut grant = grant.clone();
            if named.is_none() {
                (grant.secrets, grant.unassigned_secrets) = grant.secrets.into_iter().partition(&is_its_own);
            }
            total.add(grant);
        }
        total
    }
}

impl Reader<'_> {
    fn refuse_own_keys(&self, keys: &[&str], format: &str) -> Result<(), Diagnostic> {
        let Some(key) = keys.iter().find(|key| self.document.value.get(**key).is_some()) else { return Ok(()) };
        let message = format!("`{key}` has no effect in a file of {format} format");
        let mut fault = self.document.key_error("unknown-key", &child("", key), message);
        // A client's file may have an API key on the same line, so the line is not quoted.
        fault.place.iter_mut().for_each(|place| place.hide_quote());
        Err(fault.fix("move it to a bindings file of its own, and pass both with --bindings"))
    }

    pub(crate) fn trust(&self, required: &str, signers: &str, digests: &str) -> Result<Trust, Diagnostic> {
        let key_or_file = |signer: String| match self.path(signer.as_ref()) {
            file if file.is_file() => file.to_string_lossy().into_owned(),
            _ => signer,
        };
        let signers: Vec<_> = self.list(signers)?.into_iter().map(key_or_file).collect();
        Ok(Trust {
            // An operator who lists signers expects signatures to be checked.
            require_signature: self.document.typed_at::<Option<bool>>(required)?.unwrap_or(!signers.is_empty()),
            signers,
            digests: self.document.typed_at(digests)?,
        })
    }
}
