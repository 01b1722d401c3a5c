#![no_main]

use std::hint::black_box;

use greentic_chat::{Assembly, fenced_blocks};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (mut assembly, mut shown) = (Assembly::default(), String::new());
    for event in text.lines().filter_map(|line| serde_json::from_str(line).ok()) {
        let Ok(piece) = assembly.add(&event) else { return };
        shown += piece;
    }
    if let Ok(reply) = assembly.finish() {
        assert!(shown.is_empty() || shown == reply.text);
        black_box((reply.to_message(), fenced_blocks(&reply.text)));
    }
});
