//! What the targets share. A target fails by panicking, hanging or taking too much memory.

use std::hint::black_box;
use std::sync::{Arc, LazyLock};

use greentic_document::{Diagnostic, Document};
use greentic_flow::Flows;
use greentic_pack::Source;
use greentic_policy::Trust;
use greentic_storage::Home;

static SCRATCH: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());

/// Quoting the line at fault slices text, so it is part of reading.
pub fn show(fault: &Diagnostic) {
    black_box(fault.render(false));
}

pub fn read_flow(document: Arc<Document>) {
    let flows = Flows::new([("main".to_owned(), Vec::new(), document)]);
    black_box(flows.uses(None));
    if let Err(faults) = flows.graph("main") {
        faults.0.iter().for_each(show);
    }
}

/// Reads a folder of these files. A target must give the same names every time.
pub fn read_pack(files: &[(&str, &[u8])]) {
    let folder = SCRATCH.path().join("pack");
    for (name, bytes) in files {
        let path = folder.join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }
    let home = Home::under(SCRATCH.path().join("home"));
    let source = match Source::inspect(folder.to_str().unwrap(), &home, &Trust::default()) {
        Ok(source) => source,
        Err(fault) => return show(&fault),
    };
    source.findings.iter().for_each(show);
    for flow in &source.flows {
        flow.document().map_or_else(|fault| show(&fault), read_flow);
    }
}
