//! The console's page: linted, type-checked, and driven in headless Chromium.

use anyhow::Result;

use super::Bench;
use super::peers::Peers;
use crate::shell;

/// Leaves its screenshots in `target/console/screenshots`.
pub fn run(bench: &Bench) -> Result<()> {
    // A copy, since Node looks for packages beside the script that imports them.
    let folder = shell::target_dir().join("console");
    // Screenshots and files from an earlier run would pass for this one's.
    if folder.exists() {
        fs_err::remove_dir_all(&folder)?;
    }
    for (from, to) in [("browser", ""), ("browser/tests", "tests"), ("page", "page")] {
        fs_err::create_dir_all(folder.join(to))?;
        for entry in fs_err::read_dir(shell::root().join("host/console").join(from))? {
            let entry = entry?;
            if entry.file_type()?.is_file() {
                fs_err::copy(entry.path(), folder.join(to).join(entry.file_name()))?;
            }
        }
    }
    // The script engine's prelude is the only other JavaScript in the product, so it is checked here too.
    fs_err::create_dir_all(folder.join("engine"))?;
    fs_err::copy(shell::root().join("host/script/guest/src/prelude.js"), folder.join("engine/prelude.js"))?;
    let peers = Peers::install()?;
    let npm = |args: &[&str]| shell::run(peers.command("npm").current_dir(&folder).args(args));
    npm(&["ci", "--silent", "--ignore-scripts"])?;
    npm(&["run", "--silent", "check"])?;
    let mut drive = bench.inside(peers.command("node"));
    shell::run(
        drive.arg(folder.join("run.js")).arg("--screenshots").arg(folder.join("screenshots")).arg(bench.program()),
    )
}
