//! The one HTTP server layer, with its Host, Origin, token and size checks.
