//! Whole commands, from start to exit.

use anyhow::Result;

use crate::report::{Report, Unit, alternate, seconds};
use crate::setup::{Setup, checked, repo};
use crate::upstream::LAST_WORD;

const ECHO: [&str; 3] = ["echo", "--args", r#"{"text":"hello"}"#];

pub fn run(setup: &Setup, report: &mut Report) -> Result<()> {
    let ours =
        |args: &[&str], expected: &str| seconds(|| checked(&mut setup.greentic(args)?, expected)).map(|time| [time]);
    let wassette =
        |components| checked(&mut setup.wassette(components, &[&["tool", "invoke"], &ECHO[..]].concat())?, "hello");
    let call = [&["call", "probe.wasm"], &ECHO[..]].concat();

    let [[warm], [peer]] =
        alternate(60, |side| if side == 0 { ours(&call, "hello") } else { Ok([seconds(|| wassette("components"))?]) })?;
    report.beside_peer("`call`, warm cache", Unit::Seconds, warm, "Wassette", peer);
    let [[cold], [peer]] = alternate(7, |side| {
        ["home/cache", "cold"].iter().for_each(|folder| drop(std::fs::remove_dir_all(setup.path(folder))));
        if side == 0 {
            ours(&call, "hello")
        } else {
            Ok([seconds(|| setup.load_into_wassette("cold").and_then(|()| wassette("cold")))?])
        }
    })?;
    report.beside_peer("`call`, cold compile", Unit::Seconds, cold, "Wassette", peer);

    let (weather, samples) = (repo("packs/weather"), repo("packs/weather/samples.yaml"));
    let [[run]] = alternate(30, |_| {
        ours(&["run", &weather, "--input", r#"{"q_location":"Oslo"}"#, "--replay", &samples], "Oslo")
    })?;
    report.alone("`run` of the weather pack, replayed", Unit::Seconds, run);

    let get = |file: &str, size: usize| {
        let arguments = format!(r#"{{"size":{size}}}"#);
        let grants = ["--allow-net", &setup.upstream.origin, "--secret", "key=env:API_KEY"];
        ours(&[&["call", file, "get_data", "--args", &arguments], &grants[..]].concat(), LAST_WORD)
    };
    let [[large], [small]] = alternate(30, |side| get(["large.json", "small.json"][side], 1_000))?;
    report.beside_baseline("`call` on a description of 1,000 operations", Unit::Seconds, large, "5 operations", small);
    for (name, size) in [("100 KB", 100_000), ("10 MB", 10_000_000)] {
        let [[time]] = alternate(10, |_| get("small.json", size))?;
        report.alone(&format!("`call` with an API reply of {name}"), Unit::Seconds, time);
    }
    let [[listing]] = alternate(20, |_| ours(&["tools", "large.json", "--json"], "update_record_999"))?;
    report.alone("`tools --json`, 1,000 tools", Unit::Seconds, listing);

    write_pack(setup, "one", 1)?;
    write_pack(setup, "hundred", 100)?;
    let [[hundred], [one]] = alternate(30, |side| ours(&["run", ["hundred", "one"][side]], "hello"))?;
    report.beside_baseline("`run` of one component in a pack of 100", Unit::Seconds, hundred, "a pack of 1", one);
    let [[doctor]] = alternate(10, |_| ours(&["doctor", "hundred", "--json"], "c99"))?;
    report.alone("`doctor` on that pack, warm", Unit::Seconds, doctor);
    Ok(())
}

/// The components differ by a custom section, so that none shares another's cache entry.
fn write_pack(setup: &Setup, name: &str, components: usize) -> Result<()> {
    let (wasm, mut manifest) = (fs_err::read(setup.path("probe.wasm"))?, format!("pack_id: {name}\ncomponents:\n"));
    for n in 0..components {
        setup.write(&format!("{name}/c{n}.wasm"), [&wasm[..], &[0, 3, 1, b'n', n as u8]].concat())?;
        manifest += &format!("  - {{id: c{n}, wasm: c{n}.wasm}}\n");
    }
    setup.write(&format!("{name}/pack.yaml"), manifest + "flows: [{id: main, file: main.ygtc}]")?;
    setup.write(
        &format!("{name}/main.ygtc"),
        "id: main\nnodes: {a: {mcp.exec: {component: c0, action: echo, args: {text: hello}}}}",
    )
}
