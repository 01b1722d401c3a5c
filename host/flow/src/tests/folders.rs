//! The folders of this crate depend one way.

use std::path::Path;

const FOLDERS: [&str; 4] = ["model", "read", "check", "run"];

/// The name and the code, without comments, of each file under `folder`.
fn files(folder: &str) -> Vec<(String, String)> {
    let entries = walkdir::WalkDir::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(folder));
    let files = entries.into_iter().map(Result::unwrap).filter(|entry| entry.file_type().is_file());
    let code = |text: String| text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    files.map(|file| (file.path().display().to_string(), code(std::fs::read_to_string(file.path()).unwrap()))).collect()
}

#[test]
fn each_folder_uses_only_those_before_it() {
    for (rank, folder) in FOLDERS.into_iter().enumerate() {
        for (name, code) in files(folder) {
            // A path through the crate's own exports could lead anywhere, so it is refused too.
            for path in code.split("crate::").skip(1) {
                let used: String = path.chars().take_while(|c| c.is_alphanumeric()).collect();
                assert!(FOLDERS[..=rank].contains(&used.as_str()), "{name} uses `crate::{used}`");
            }
            assert!(!code.contains("super::super"), "{name} may leave its folder by `super::super`");
        }
    }
}

#[test]
fn the_machine_leaves_waiting_clocks_and_randomness_to_the_driver() {
    for (name, code) in ["run/machine", "run/evaluate"].into_iter().flat_map(files) {
        for banned in ["async ", "tokio", "::now(", "rand::", "std::fs", "driver::", "Catalog", "CallContext"] {
            assert!(!code.contains(banned), "{name} has `{banned}`");
        }
    }
}
