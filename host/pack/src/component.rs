use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use greentic_catalog::{Retry, Tool};
use greentic_document::{Diagnostic, Document, name_list};
use greentic_policy::Hints;
use greentic_storage::Home;

use crate::root::{Root, read_file};
use crate::{Archive, Reference, Result, Sha256, manifest, oci};

/// A component as its source declares it. Its bytes have not been read yet.
#[derive(Clone)]
pub struct Component {
    pub name: String,
    /// The permissions that the component's manifest asks for. See also [`Self::with_manifest`].
    pub hints: Hints,
    /// The operations that its manifest lists, for a world that cannot list its own.
    pub operations: Vec<Tool>,
    /// The export that a tool map names.
    pub entry: Option<String>,
    pub timeout: Option<Duration>,
    pub retry: Option<Retry>,
    pub(crate) origin: Origin,
    pub(crate) pins: Vec<Pin>,
    pub(crate) declared: Option<Declared>,
}

/// What reading a component gives.
pub enum Contents {
    Wasm(Vec<u8>),
    /// What an API description generates.
    Generated(greentic_generator::Parts),
}

#[derive(Clone)]
pub(crate) enum Origin {
    /// One or more candidate paths. If there are several, the most recently modified file is used.
    Files {
        root: Arc<Root>,
        paths: Vec<String>,
    },
    Description {
        root: Arc<Root>,
        path: String,
    },
    Archived {
        archive: Arc<Archive>,
        entry: String,
    },
    /// An OCI reference. It is looked up only in the cache, because only the operator chooses what is downloaded.
    Pulled(String),
}

/// A digest that the component's bytes must have.
#[derive(Clone)]
pub(crate) struct Pin {
    pub(crate) digest: Sha256,
    pub(crate) set_by: &'static str,
}

/// The list item that declares a component, and the keys in it that hold the component's name and path.
#[derive(Clone)]
pub(crate) struct Declared {
    pub(crate) document: Arc<Document>,
    pub(crate) pointer: String,
    pub(crate) name_key: &'static str,
    pub(crate) path_key: &'static str,
}

impl Origin {
    /// Decides from the form of `path` whether it is an OCI reference, an API description or a component file.
    pub(crate) fn of(root: &Arc<Root>, path: String) -> Self {
        if path.starts_with(oci::SCHEME) {
            Self::Pulled(path)
        } else if [".yaml", ".yml", ".json"].iter().any(|extension| path.ends_with(extension)) {
            Self::Description { root: root.clone(), path }
        } else {
            Self::Files { root: root.clone(), paths: vec![path] }
        }
    }
}

impl Component {
    pub(crate) fn new(name: String, origin: Origin) -> Self {
        Self {
            name,
            hints: Hints::default(),
            operations: Vec::new(),
            entry: None,
            timeout: None,
            retry: None,
            origin,
            pins: Vec::new(),
            declared: None,
        }
    }

    /// Returns where the component's bytes come from, for messages.
    pub fn location(&self) -> String {
        match &self.origin {
            Origin::Files { root, paths } => root.shown(newest(root, paths).unwrap_or(&paths[0])).display().to_string(),
            Origin::Description { root, path } => root.shown(path).display().to_string(),
            Origin::Archived { archive, entry } => archive.shown(entry),
            Origin::Pulled(reference) => reference.clone(),
        }
    }

    /// Returns the absolute form of [`Self::location`], and the file's size if it exists.
    pub fn stat(&self, home: &Home) -> (String, Option<u64>) {
        let of_file = |path: PathBuf| {
            let size = path.metadata().ok().filter(|file| file.is_file()).map(|file| file.len());
            (path.canonicalize().unwrap_or(path).display().to_string(), size)
        };
        match &self.origin {
            Origin::Files { root, paths } => of_file(root.absolute(newest(root, paths).unwrap_or(&paths[0]))),
            Origin::Description { root, path } => of_file(root.absolute(path)),
            Origin::Archived { archive, entry } => archive.stat(entry),
            Origin::Pulled(reference) => match Reference::parse(reference).and_then(|at| oci::cached(&at, home)) {
                Ok(artifact) => of_file(artifact.path),
                Err(_) => (reference.clone(), None),
            },
        }
    }

    /// Returns the component's bytes, checked against every pinned digest. This blocks, and generating them can be
    /// slow.
    pub fn wasm(&self, home: &Home) -> anyhow::Result<Vec<u8>> {
        Ok(match self.contents(home, |_| {})? {
            Contents::Wasm(wasm) => wasm,
            Contents::Generated(parts) => parts.component(),
        })
    }

    /// Like [`Self::wasm`], but does not build a description's parts into a component. It calls `warn` for each
    /// operation of a description that is left out.
    pub fn contents(&self, home: &Home, warn: impl Fn(&str)) -> anyhow::Result<Contents> {
        let wasm = match &self.origin {
            Origin::Files { root, paths } => read_file(&self.resolve(root, paths)?)?,
            Origin::Description { root, path } => {
                let description = self.resolve(root, std::slice::from_ref(path))?;
                let (parts, warnings) = greentic_generator::parts_and_warnings(&description, home)?;
                warnings.iter().for_each(|warning| warn(warning));
                self.check_pins(|| Sha256::of(&parts.component()))?;
                return Ok(Contents::Generated(parts));
            }
            Origin::Archived { archive, entry } => archive.read(entry)?,
            Origin::Pulled(reference) => read_file(&oci::cached(&Reference::parse(reference)?, home)?.path)?,
        };
        if wasm.starts_with(b"\x7fELF") {
            let message = format!("`{}` is precompiled native code, which could leave the sandbox", self.name);
            return Err(self.fault("native-code", message).fix("use the .wasm that it was compiled from").into());
        }
        self.check_pins(|| Sha256::of(&wasm))?;
        Ok(Contents::Wasm(wasm))
    }

    /// `digest` is called only if there is a pin.
    fn check_pins(&self, digest: impl FnOnce() -> Sha256) -> Result<()> {
        let digest = std::cell::LazyCell::new(digest);
        let Some(pin) = self.pins.iter().find(|pin| pin.digest != *digest) else { return Ok(()) };
        let message = format!("`{}` has digest {}, but {} says {}", self.name, *digest, pin.set_by, pin.digest);
        let fix = "get the expected file again or, if you trust this one, update the digest";
        Err(self.fault("digest-mismatch", message).fix(fix))
    }

    /// Returns a copy whose `hints` and `operations` include those of the manifest file next to the component. Call
    /// this for the components that are about to be used.
    pub fn with_manifest(&self) -> Result<Self> {
        let mut component = self.clone();
        if let Origin::Files { root, paths } = &self.origin
            && let Some(path) = newest(root, paths)
        {
            manifest::read_beside(&mut component, root, Path::new(path))?;
        }
        Ok(component)
    }

    /// Returns an error that points at the line which names the component's file.
    pub fn fault(&self, code: &'static str, message: impl Into<String>) -> Diagnostic {
        self.fault_at(|declared| declared.path_key, code, message.into())
    }

    /// Returns an error that points at the component's `entry` in a tool map.
    pub fn entry_fault(&self, code: &'static str, message: impl Into<String>) -> Diagnostic {
        self.fault_at(|_| "entry", code, message.into())
    }

    pub(crate) fn name_fault(&self, code: &'static str, message: String) -> Diagnostic {
        self.fault_at(|declared| declared.name_key, code, message)
    }

    fn fault_at(&self, key: fn(&Declared) -> &'static str, code: &'static str, message: String) -> Diagnostic {
        match &self.declared {
            Some(at) => at.document.error(code, &format!("{}/{}", at.pointer, key(at)), message),
            None => Diagnostic::new(code, self.location(), message),
        }
    }

    pub(crate) fn files(&self) -> Vec<PathBuf> {
        match &self.origin {
            Origin::Files { root, paths } => paths.iter().map(|path| root.absolute(path)).collect(),
            Origin::Description { root, path } => vec![root.absolute(path)],
            Origin::Archived { .. } | Origin::Pulled(_) => Vec::new(),
        }
    }

    fn resolve(&self, root: &Root, paths: &[String]) -> Result<PathBuf> {
        let found = newest(root, paths).map(|path| root.resolve(path)).transpose();
        let found = found.map_err(|fault| Diagnostic { fix: fault.fix, ..self.fault(fault.code, fault.message) })?;
        found.flatten().ok_or_else(|| {
            let places = name_list(paths.iter().map(String::as_str));
            let fix = if root.absolute("Cargo.toml").is_file() {
                "build it with `cargo build --release --target wasm32-wasip2`".to_owned()
            } else {
                format!("build it or correct the path, which is relative to {}", root.absolute("").display())
            };
            self.fault("missing-file", format!("the file of `{}` is missing: looked for {places}", self.name)).fix(fix)
        })
    }
}

fn newest<'a>(root: &Root, paths: &'a [String]) -> Option<&'a String> {
    if let [only] = paths {
        return Some(only);
    }
    let changed = |path| Some((root.absolute(path).metadata().and_then(|file| file.modified()).ok()?, path));
    // Of equals, `max_by_key` takes the last, and the first listed should win.
    paths.iter().rev().filter_map(changed).max_by_key(|(time, _)| *time).map(|(_, path)| path)
}
