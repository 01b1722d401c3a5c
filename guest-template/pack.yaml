pack_id: guest-template
version: 0.1.0
kind: application
publisher: unknown
components:
  - id: guest_template
    # The newest of these is used: `cargo build` writes the first two, `cargo component build` the others.
    wasm:
      - target/wasm32-wasip2/release/guest_template.wasm
      - target/wasm32-wasip2/debug/guest_template.wasm
      - target/wasm32-wasip1/release/guest_template.wasm
      - target/wasm32-wasip1/debug/guest_template.wasm
flows:
  - id: main
    file: flows/main.ygtc
    tags: [default]
