//! The store's tests, for both engines. They run on SQLite, unless `GREENTIC_TEST_DATABASE` holds the URL of a PostgreSQL
//! server in which they may make databases. `cargo xtask interop postgres` starts one.

mod approvals;
mod audit;
mod fixture;
mod postgres;
mod runs;
mod state;
mod values;
