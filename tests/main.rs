//! End-to-end tests. They drive the real commands, with real components and loopback servers.

mod support;

mod calls;
