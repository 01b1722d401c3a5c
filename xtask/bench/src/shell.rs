//! Whole commands, from start to exit.

use anyhow::Result;

use crate::report::{Report, Unit, alternate, seconds};
use crate::setup::{Setup, checked, repo};
use crate::upstream::LAST_WORD;

const ECHO: [&str; 3] = ["echo", "--args", r#"{"text":"hello"}"#];

pub fn commands(setup: &Setup, report: &mut Report) -> Result<()> {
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

    let get = |file: &str| {
        let grants = ["--allow-net", &setup.upstream.origin, "--secret", "key=env:API_KEY"];
        ours(&[&["call", file, "get_data", "--args", r#"{"size":1000}"#], &grants[..]].concat(), LAST_WORD)
    };
    let [[large], [small]] = alternate(30, |side| get(["large.json", "small.json"][side]))?;
    report.beside_baseline("`call` on a description of 1,000 operations", Unit::Seconds, large, "5 operations", small);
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

/// Ours is the whole command. FastMCP's is the call to `from_openapi` alone, on a document that is already parsed.
pub fn generation(setup: &Setup, report: &mut Report) -> Result<()> {
    let generate = |file: &str| setup.greentic(&["gen", "--spec", file, "--output-dir", "out"]);
    for spec in setup.specs.iter().chain([&setup.path("large.json")]) {
        let file = &*spec.to_string_lossy();
        let [[ours]] = alternate(7, |_| Ok([seconds(|| checked(&mut generate(file)?, ""))?]))?;
        let what = format!("Generate {}", spec.file_name().unwrap_or_default().display());
        match checked(&mut setup.fastmcp(&["time", file]), "") {
            Ok(theirs) => report.beside_peer(&what, Unit::Seconds, ours, "FastMCP", theirs.trim().parse()?),
            Err(_) => report.alone(&format!("{what}, which FastMCP cannot load"), Unit::Seconds, ours),
        }
    }
    let [huge, large] = alternate(3, |side| {
        let (mut child, mut peak) = (generate(["huge.json", "large.json"][side])?, 0.0);
        let time = seconds(|| {
            let mut child = child.stdout(std::process::Stdio::null()).stderr(std::process::Stdio::null()).spawn()?;
            while let Ok(now) = crate::setup::memory(child.id(), "VmHWM") {
                peak = now;
                std::thread::sleep(std::time::Duration::from_micros(500));
            }
            anyhow::ensure!(child.wait()?.success(), "generation failed");
            Ok(())
        })?;
        Ok([time, peak])
    })?;
    report.beside_baseline("Generate 10,000 operations", Unit::Seconds, huge[0], "1,000", large[0]);
    report.beside_baseline("Its peak memory", Unit::Mebibytes, huge[1], "1,000", large[1]);
    Ok(())
}
