//! The `tracing` subscriber of the commands, which prints what `RUST_LOG` selects on stderr.

use greentic_document::Problem;
use tracing_subscriber::filter::{LevelFilter, Targets, filter_fn};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

/// The crates whose lines hold no secret at the debug level. No other crate's lines are shown, since some do: the OCI
/// client logs signed URLs and what a registry says about a refused password, and WASI logs the bytes that guests write.
const SHOWN_CRATES: [&str; 9] = [
    "greentic",
    "hyper",
    "hyper_rustls",
    "hyper_util",
    "rustls",
    "wasmtime",
    "wasmtime_environ",
    "wasmtime_internal_cranelift",
    "wasmtime_internal_unwinder",
];

/// Installs the process's subscriber if `RUST_LOG` is set, and returns what is wrong with the variable.
pub fn follow_rust_log() -> Vec<Problem> {
    let Some(setting) = std::env::var_os("RUST_LOG") else { return Vec::new() };
    let (targets, problems) = parse(&setting.to_string_lossy());
    if let Some(targets) = targets {
        let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).log_internal_errors(false);
        let only_safe_crates = filter_fn(|metadata| is_shown(metadata.target()));
        // This fails only if the process has a subscriber already, and that one then gets the events.
        tracing_subscriber::registry().with(lines).with(only_safe_crates).with(targets).try_init().ok();
    }
    problems
}

fn is_shown(target: &str) -> bool {
    SHOWN_CRATES.contains(&target.split("::").next().unwrap_or_default())
}

/// Keeps the directives that can be read. There is no filter if none of them is about a crate that is shown.
fn parse(setting: &str) -> (Option<Targets>, Vec<Problem>) {
    let (mut readable, mut problems) = (Vec::new(), Vec::new());
    for directive in setting.split(',').map(str::trim).filter(|directive| !directive.is_empty()) {
        if directive.parse::<Targets>().is_ok() && !directive.contains('[') {
            readable.push(directive);
        } else {
            let problem = Problem::new(format!("RUST_LOG: `{directive}` cannot be read, and is ignored"));
            problems.push(problem.fix("write LEVEL or CRATE=LEVEL, where LEVEL is error, warn, info, debug or off"));
        }
    }
    if readable.is_empty() {
        return (None, problems);
    }
    let setting = readable.join(",");
    let selects_a_crate =
        |(target, _): (&str, LevelFilter)| is_shown(target) || SHOWN_CRATES.iter().any(|name| name.starts_with(target));
    let targets = setting.parse::<Targets>().ok();
    let targets = targets.filter(|all| all.default_level().is_some() || all.iter().any(selects_a_crate));
    if targets.is_none() {
        let problem = Problem::new(format!("RUST_LOG: `{setting}` names no level, and no crate whose lines are shown"));
        problems.push(problem.fix("write a level such as debug, or name greentic, hyper, rustls or wasmtime"));
    }
    (targets, problems)
}
