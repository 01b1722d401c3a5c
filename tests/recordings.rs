//! A recording replays what happened, survives a slip, and is safe to commit.
