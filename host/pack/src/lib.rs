//! Opens everything that can be named as a source: pack folders, `.gtpack` archives, bundles, tool maps, single files
//! and OCI references. It also builds, signs and pushes packs.
//!
//! Start with [`Source::open`], which reads only what a source declares. A [`Component`] is read when its bytes are
//! asked for. `lookup` detects the kind of source, and `folder`, `archive`, `toolmap` and `oci` read the main kinds.

mod archive;
mod assets;
mod bundle;
mod cards;
mod component;
mod digest;
mod flows;
mod folder;
mod grantee;
mod lookup;
mod manifest;
mod oci;
mod root;
mod single_file;
mod source;
mod toolmap;
mod trust;

pub use archive::{Archive, PublicKey, SigningKey, build};
pub use assets::Assets;
pub use cards::CardCall;
pub use component::{Component, Contents};
pub use digest::Sha256;
pub use flows::FlowFile;
pub use oci::{Artifact, Progress, Reference, Upload, pull, push};
pub use source::{Kind, Source};
pub use toolmap::{MapItem, ToolMap};

type Result<T, E = greentic_document::Diagnostic> = std::result::Result<T, E>;
