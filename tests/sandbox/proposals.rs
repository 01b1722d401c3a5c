//! Components that use WebAssembly's exceptions and garbage collection, as newer toolchains emit.

use futures::future::join_all;
use greentic_catalog::CallContext;
use greentic_runtime::{Home, Host, HostOptions};
use serde_json::json;

use crate::support::Project;

/// `recover(n)` throws `n` and catches it, and `fail()` catches nothing. `litter(n)` drops each of `n` arrays of 64 KiB
/// that it makes, and `hoard(n)` keeps them.
const COMPONENT: &str = r#"(component
  (core module $code
    (memory 1)
    (tag $failed (param i32))
    (type $bytes (array i8))
    (type $link (struct (field (ref $bytes)) (field (ref null $link))))
    (func (export "recover") (param i32) (result i32)
      (block $caught (result i32) (try_table (catch $failed $caught) (throw $failed (local.get 0))) (i32.const 0)))
    (func (export "fail") (throw $failed (i32.const 1)))
    (func $make (param $count i32) (param $keeps i32) (result i32) (local $made i32) (local $list (ref null $link))
      (loop $again
        (local.set $list (struct.new $link
          (array.new_default $bytes (i32.const 65536))
          (select (result (ref null $link)) (local.get $list) (ref.null $link) (local.get $keeps))))
        (br_if $again (i32.lt_u (local.tee $made (i32.add (local.get $made) (i32.const 1))) (local.get $count))))
      (local.get $made))
    (func (export "litter") (param i32) (result i32) (call $make (local.get 0) (i32.const 0)))
    (func (export "hoard") (param i32) (result i32) (call $make (local.get 0) (i32.const 1))))
  (core instance $it (instantiate $code))
  (func (export "recover") (param "n" u32) (result u32) (canon lift (core func $it "recover")))
  (func (export "fail") (canon lift (core func $it "fail")))
  (func (export "litter") (param "n" u32) (result u32) (canon lift (core func $it "litter")))
  (func (export "hoard") (param "n" u32) (result u32) (canon lift (core func $it "hoard"))))"#;

fn project() -> Project {
    let project = Project::new();
    project.write("new.wasm", wat::parse_str(COMPONENT).unwrap()).write("b.yaml", "limits: {memory_mb: 8}");
    project
}

#[test]
fn an_exception_is_caught_inside_or_fails_the_call() {
    let project = project();
    project.call("new.wasm", "recover", json!({"n": 1843}), &[]).ok().prints("1843");
    project.call("new.wasm", "fail", json!({}), &[]).exits(1).says("`new` crashed").says("exception");
}

#[test]
fn garbage_is_collected_and_live_objects_count_against_the_memory_limit() {
    let project = project();
    let call = |tool, n| project.call("new.wasm", tool, json!({"n": n}), &["--bindings", "b.yaml"]);
    call("litter", 1000).ok().prints("1000");
    call("hoard", 20).ok().prints("20");
    call("hoard", 1000).exits(1).says("`new` ran out of memory at its limit of 8 MiB");
}

#[tokio::test]
async fn the_object_heap_has_its_place_in_a_full_pool() {
    let project = project();
    let host = Host::new(HostOptions { slots: 4, ..HostOptions::new(Home::under(project.home())) });
    // The copy has other bytes, so each of the two has its own share, and together they fill the pool.
    project.write("copy.wasm", wat::parse_str(COMPONENT.replace("$code", "$copy")).unwrap());
    let sources = ["new.wasm", "copy.wasm"].map(|file| project.path(file).display().to_string());
    let catalog = host.load_references(&sources).await.unwrap().catalog;
    let (arguments, context) = (json!({"n": 300}), CallContext::default());
    let calls =
        ["new__litter", "copy__litter"].repeat(8).into_iter().map(|tool| catalog.call(tool, &arguments, &context));
    for outcome in join_all(calls).await {
        assert_eq!(outcome.unwrap().into_payload(), 300);
    }
}
