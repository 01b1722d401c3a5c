//! The prebuilt guests are committed, so that building and testing need no wasm target.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use walkdir::WalkDir;

use crate::shell::{self, root};

const TARGET: &str = "wasm32-wasip2";
/// Beside each built guest, holding the hash of the sources that it was built from.
const STAMP: &str = "sources";
/// The script engine. It has C sources, and its start-up is run at build time.
const ENGINE: &str = "host/script/guest";

#[derive(clap::Args)]
pub struct Args {
    /// Only guests whose folder ends in one of these, such as `probe` or `script/guest`
    names: Vec<String>,
    /// Check formatting and lints and build them, but leave the committed files alone
    #[arg(long)]
    check: bool,
}

/// A guest's crate folder, and a feature to build it with. It is built to that path with `.FEATURE.wasm` or `.wasm` added.
struct Guest(PathBuf, Option<&'static str>);

pub fn run(args: &Args) -> Result<()> {
    let template = args.check.then(|| Guest(root().join("guest-template"), None));
    for guest in all()?.into_iter().chain(template) {
        if !args.names.is_empty() && !args.names.iter().any(|name| guest.0.ends_with(name)) {
            continue;
        }
        if args.check {
            shell::run(guest.cargo()?.args(["fmt", "--check"]))?;
            shell::run(guest.cargo()?.arg("clippy").args(guest.selection()).args(["--", "-D", "warnings"]))?;
        }
        let built = guest.build()?;
        if !args.check {
            fs_err::write(guest.wasm_path(), &built)?;
            if guest.0.ends_with(ENGINE) {
                snapshot(&guest.wasm_path())?;
            }
            fs_err::write(guest.0.with_extension(STAMP), guest.source_hash()?)?;
        }
        println!("{}: {} bytes", guest.wasm_path().strip_prefix(root())?.display(), built.len());
    }
    Ok(())
}

fn snapshot(wasm: &Path) -> Result<()> {
    // With the whole workspace chosen, wasmtime has the features that it has been built with already.
    shell::run(shell::cargo().args(["build", "--quiet", "--workspace", "--bin", "xtask-snapshot"]))?;
    shell::run(Command::new(shell::target_dir().join("debug/xtask-snapshot")).args([wasm, wasm]))
}

fn all() -> Result<Vec<Guest>> {
    let generator = root().join("host/generator/guest");
    let mut folders = vec![generator.clone(), root().join(ENGINE)];
    for entry in fs_err::read_dir(root().join("tests/guests"))? {
        folders.extend(Some(entry?.path()).filter(|folder| folder.join("Cargo.toml").is_file()));
    }
    folders.sort();
    Ok(folders.into_iter().map(|folder| Guest(folder, None)).chain([Guest(generator, Some("shared"))]).collect())
}

impl Guest {
    fn wasm_path(&self) -> PathBuf {
        self.0.with_extension(self.1.map_or("wasm".to_owned(), |feature| format!("{feature}.wasm")))
    }

    fn selection(&self) -> [&str; 5] {
        ["--quiet", "--target", TARGET, "--features", self.1.unwrap_or_default()]
    }

    fn cargo(&self) -> Result<Command> {
        // Panic messages hold source paths, which must not depend on who built the guest, or where.
        let cargo_home =
            std::env::var_os("CARGO_HOME").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".cargo")));
        let registries = fs_err::read_dir(cargo_home.context("no CARGO_HOME")?.join("registry/src"))?;
        let mut prefixes = vec![(root().to_owned(), "/greentic")];
        prefixes.extend(registries.flatten().map(|registry| (registry.path(), "/crates")));
        let flags: Vec<_> =
            prefixes.iter().map(|(from, to)| format!("--remap-path-prefix={}={to}", from.display())).collect();
        let mut command = shell::cargo();
        command.current_dir(&self.0).env("CARGO_TARGET_DIR", shell::target_dir().join("guests"));
        command.env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
        // QuickJS is built with Debian's clang-16, llvm-16 and wasi-libc. Otherwise its crate downloads a compiler.
        command.envs([
            ("RQUICKJS_SYS_NO_WASI_SDK", "1"),
            ("CC_wasm32_wasip2", "clang-16"),
            ("AR_wasm32_wasip2", "llvm-ar-16"),
            ("CFLAGS_wasm32_wasip2", "--target=wasm32-wasi --sysroot=/usr -isystem /usr/include/wasm32-wasi -mbulk-memory -mnontrapping-fptoint"),
        ]);
        Ok(command)
    }

    fn build(&self) -> Result<Vec<u8>> {
        let arguments = ["build", "--release", "--message-format=json-render-diagnostics"];
        let messages = shell::output(self.cargo()?.args(arguments).args(self.selection()))?;
        let messages = messages.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
        let files = messages.filter_map(|message| message["filenames"][0].as_str().map(str::to_owned));
        Ok(fs_err::read(files.rev().find(|file| file.ends_with(".wasm")).context("the build made no .wasm file")?)?)
    }

    /// Covers its own folder, and whatever its files reach with a relative `path`.
    fn source_hash(&self) -> Result<String> {
        let mut folders = vec![self.0.clone()];
        let mut files = std::collections::BTreeMap::new();
        while let Some(folder) = folders.pop() {
            for entry in WalkDir::new(&folder).into_iter().filter_entry(|entry| entry.file_name() != "target") {
                let path = entry?.into_path();
                let name = path.strip_prefix(root())?.to_string_lossy().replace('\\', "/");
                if path
                    .extension()
                    .is_some_and(|end| ["rs", "js", "wit", "toml", "lock"].iter().any(|known| end == *known))
                    && !files.contains_key(&name)
                {
                    let text = fs_err::read_to_string(&path)?.replace("\r\n", "\n");
                    folders.extend(referenced_folders(&path, &text));
                    files.insert(name, text);
                }
            }
        }
        Ok(format!("{}\n", blake3::hash(&serde_json::to_vec(&files)?)))
    }
}

/// Paths that start `"../`, which are relative to their own file or to its crate.
fn referenced_folders(file: &Path, text: &str) -> Vec<PathBuf> {
    let crate_folder = file.ancestors().find(|folder| folder.join("Cargo.toml").is_file());
    let paths = text.split("\"../").skip(1).filter_map(|rest| Some(format!("../{}", rest.split_once('"')?.0)));
    let found = paths.filter_map(|path| {
        file.parent().into_iter().chain(crate_folder).find_map(|base| base.join(&path).canonicalize().ok())
    });
    found.map(|path| if path.is_file() { path.with_file_name("") } else { path }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_committed_guest_is_older_than_its_sources() {
        for guest in all().unwrap() {
            let stamp = fs_err::read_to_string(guest.0.with_extension(STAMP)).unwrap();
            assert_eq!(
                stamp.trim(),
                guest.source_hash().unwrap().trim(),
                "run `cargo xtask guests` for {}",
                guest.0.display()
            );
        }
    }

    #[test]
    fn no_committed_guest_holds_a_path_of_its_builder() {
        for guest in all().unwrap() {
            let bytes = fs_err::read(guest.wasm_path()).unwrap();
            let text = String::from_utf8_lossy(&bytes);
            assert!(!text.contains("/.cargo/") && !text.contains("/.rustup/"), "{}", guest.0.display());
        }
    }
}
