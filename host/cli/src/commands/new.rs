use std::path::PathBuf;

use anyhow::{Context, ensure};

use crate::{Exit, output};

/// Start a tool project in Rust
#[derive(clap::Args)]
#[command(after_help = "Example:\n  greentic new my-tool")]
pub(crate) struct Args {
    /// The folder to create, whose name becomes the project's
    name: PathBuf,
}

macro_rules! files {
    ($($path:literal from $source:literal),* $(,)?) => {
        [$(($path, include_str!(concat!("../../../../", $source)))),*]
    };
}

const FILES: [(&str, &str); 13] = files![
    ".gitignore" from "guest-template/.gitignore",
    "Cargo.toml" from "guest-template/Cargo.toml",
    "README.md" from "guest-template/README.md",
    "bindings.hints.yaml" from "guest-template/bindings.hints.yaml",
    "flows/main.ygtc" from "guest-template/flows/main.ygtc",
    "pack.yaml" from "guest-template/pack.yaml",
    "src/lib.rs" from "guest-template/src/lib.rs",
    "src/sdk/http.rs" from "guest-template/src/sdk/http.rs",
    "src/sdk/mod.rs" from "guest-template/src/sdk/mod.rs",
    "interfaces/worlds.wit" from "wit/worlds.wit",
    "interfaces/deps/component/node.wit" from "wit/deps/component/node.wit",
    "interfaces/deps/secrets-store/secrets-store.wit" from "wit/deps/secrets-store/secrets-store.wit",
    "interfaces/deps/wasix-mcp/router.wit" from "wit/deps/wasix-mcp/router.wit",
];

pub(crate) fn run(args: &Args) -> anyhow::Result<Exit> {
    let folder = &args.name;
    let name = folder.file_name().and_then(|name| name.to_str()).context("the project needs a name")?;
    ensure!(
        name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)),
        "`{name}` cannot be a crate's name\nhint: use letters, digits, `-` and `_`, starting with a letter"
    );
    let is_free = !folder.exists() || fs_err::read_dir(folder)?.next().is_none();
    ensure!(is_free, "{} already exists and is not empty\nhint: choose another name", folder.display());

    for (path, text) in FILES {
        let text = text.replace("guest-template", name).replace("guest_template", &name.replace('-', "_"));
        // In the repository the template shares the host's interface files. A project gets its own copy.
        greentic_storage::write_public(&folder.join(path), text.replace("\"../wit\"", "\"interfaces\"").as_bytes())?;
    }
    output::note(format_args!(
        "Created {0}. Next:\n  cd {0}\n  cargo build --release --target wasm32-wasip2\n  greentic allow . --dev\n  \
         greentic run . --input '{{\"owner\":\"rust-lang\",\"name\":\"rust\"}}'",
        folder.display()
    ));
    Ok(Exit::Success)
}
