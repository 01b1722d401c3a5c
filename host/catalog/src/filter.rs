use globset::{Glob, GlobSet};

use crate::{Failure, FailureKind, Tool};

/// Which tools may be listed and called. The default lets all through.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    include: Option<GlobSet>,
    exclude: Option<GlobSet>,
    read_only: bool,
}

impl Filter {
    /// A glob may match a tool's qualified or plain name. No `include` glob means all tools.
    pub fn new(include: &[String], exclude: &[String], read_only: bool) -> Result<Self, Failure> {
        Ok(Self { include: compile(include)?, exclude: compile(exclude)?, read_only })
    }

    pub fn allows(&self, qualified: &str, tool: &Tool) -> bool {
        let matches = |globs: &GlobSet| globs.is_match(qualified) || globs.is_match(&tool.name);
        self.include.as_ref().is_none_or(matches)
            && !self.exclude.as_ref().is_some_and(matches)
            && (!self.read_only || tool.is_read_only())
    }
}

fn compile(patterns: &[String]) -> Result<Option<GlobSet>, Failure> {
    if patterns.is_empty() {
        return Ok(None);
    }
    let globs: Result<Vec<Glob>, _> = patterns.iter().map(|pattern| Glob::new(pattern)).collect();
    globs.and_then(GlobSet::new).map(Some).map_err(|error| {
        Failure::new(FailureKind::InvalidArguments, error.to_string()).hint("a glob looks like `github__list_*`")
    })
}
