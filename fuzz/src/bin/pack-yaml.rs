#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| greentic_fuzz::read_pack(&[
    ("pack.yaml", bytes),
    ("flows/main.ygtc", b"nodes: {done: {emit.response: {text: Done}}}"),
]));
