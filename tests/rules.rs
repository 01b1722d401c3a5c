//! Rules: allow, ask and deny, at every depth.
