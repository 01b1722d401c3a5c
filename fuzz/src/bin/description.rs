#![no_main]

use std::hint::black_box;

use greentic_fuzz::show;
use greentic_generator::{Description, Options};

// The default options fetch nothing, and the folder that `$ref`s start from does not exist.
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let description = Description::parse("api.yaml", bytes.to_vec(), "file:///absent/api.yaml".parse().unwrap());
    match description.and_then(|description| description.lower(&Options::default())) {
        Ok(api) => {
            api.warnings.iter().chain(&api.left_out).for_each(show);
            black_box(api.metadata());
        }
        Err(fault) => show(&fault),
    }
});
