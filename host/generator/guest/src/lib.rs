//! The one component behind every generated one. It is built twice: `stamped` and `shared` say how the builds differ.

// The standard library would add a third to the code, and imports for a terminal to every instance.
#![no_std]

extern crate alloc;

#[cfg(not(feature = "shared"))]
mod http;
mod reply;
mod router;
mod runtime;
#[cfg_attr(not(feature = "shared"), path = "stamped.rs")]
#[cfg_attr(feature = "shared", path = "shared.rs")]
mod variant;

use router::Router;

#[cfg(not(feature = "shared"))]
wit_bindgen::generate!({ path: "../../../wit", world: "tools", generate_all });
#[cfg(feature = "shared")]
wit_bindgen::generate!({ path: ["../../../wit", "shared.wit"], world: "greentic:generated/shared", generate_all });

export!(Router);
