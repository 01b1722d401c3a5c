//! Network grants that name methods and paths.
