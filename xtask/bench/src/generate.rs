//! From a description to a component.

use anyhow::Result;

use crate::report::{Report, Unit, alternate, seconds};
use crate::setup::{Setup, checked, time_and_peak};

/// Ours is the whole command. FastMCP's is the call to `from_openapi` alone, on a document that is already parsed.
pub fn run(setup: &Setup, report: &mut Report) -> Result<()> {
    let generate = |file: &str| setup.greentic(&["gen", "--spec", file, "--output-dir", "out"]);
    for spec in setup.specs.iter().chain([&setup.path("large.json")]) {
        let file = &*spec.to_string_lossy();
        let [[ours], [theirs]] =
            alternate(3, |side| match side {
                0 => Ok([seconds(|| checked(&mut generate(file)?, ""))?]),
                _ => Ok([checked(&mut setup.fastmcp(&["time", file]), "")
                    .map_or(Ok(f64::NAN), |time| time.trim().parse())?]),
            })?;
        let what = format!("Generate {}", spec.file_name().unwrap_or_default().display());
        match theirs.is_nan() {
            false => report.beside_peer(&what, Unit::Seconds, ours, "FastMCP", theirs),
            true => report.alone(&format!("{what}, which FastMCP cannot load"), Unit::Seconds, ours),
        }
    }
    let [huge, large] = alternate(3, |side| time_and_peak(generate(["huge.json", "large.json"][side])?))?;
    report.beside_baseline("Generate 10,000 operations", Unit::Seconds, huge[0], "1,000", large[0]);
    report.beside_baseline("Its peak memory", Unit::Mebibytes, huge[1], "1,000", large[1]);
    Ok(())
}
