#![no_main]

use greentic_document::Document;
use greentic_fuzz::{read_flow, show};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| match Document::from_bytes("main.ygtc", bytes) {
    Ok(document) => read_flow(document.into()),
    Err(fault) => show(&fault),
});
