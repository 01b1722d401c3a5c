//! Everything that can be named as a source: pack folders, `.gtpack` archives, bundles, tool maps, lone files and OCI
//! references. Opening one reads what it declares. A component is read only when its bytes are asked for.

mod archive;
mod assets;
mod bundle;
mod cards;
mod component;
mod digest;
mod flows;
mod folder;
mod grantee;
mod lone;
mod lookup;
mod manifest;
mod oci;
mod root;
mod source;
mod toolmap;
mod trust;

pub use archive::{Archive, PublicKey, SigningKey, build};
pub use assets::Assets;
pub use cards::CardCall;
pub use component::Component;
pub use digest::Sha256;
pub use flows::FlowFile;
pub use oci::{Artifact, Progress, Reference, Upload, pull, push};
pub use source::{Kind, Source};
pub use toolmap::{MapItem, ToolMap};

type Result<T, E = greentic_document::Diagnostic> = std::result::Result<T, E>;
