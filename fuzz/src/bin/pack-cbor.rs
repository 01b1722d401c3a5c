#![no_main]

// The inventory vouches for whatever the manifest holds, as that of a hostile archive would.
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let inventory = format!(r#"[{{"path": "manifest.cbor", "hash_blake3": "{}"}}]"#, blake3::hash(bytes));
    greentic_fuzz::read_pack(&[("manifest.cbor", bytes), ("sbom.json", inventory.as_bytes())]);
});
