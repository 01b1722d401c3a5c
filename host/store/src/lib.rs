//! What running calls share, in SQLite.
