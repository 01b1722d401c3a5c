//! The audit log: who called what, with which arguments, and how it ended.
