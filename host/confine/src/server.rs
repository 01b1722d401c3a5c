//! The server that is to be confined.

use std::path::{Path, PathBuf};

use greentic_catalog::{Failure, MAX_NAME_LENGTH, safe_name};
use greentic_document::Problem;
use greentic_storage::Home;

/// How the server would be started if it were not confined.
pub struct Launch<'a> {
    /// A path, or a name to look up on our PATH.
    pub program: &'a Path,
    pub args: &'a [String],
    /// Without one, it starts in its home folder.
    pub cwd: Option<&'a Path>,
    pub variables: Vec<(String, String)>,
}

/// The home folder of a confined server, which is kept between its starts.
pub fn home_of(home: &Home, server: &str) -> PathBuf {
    home.data.join("confined").join(safe_name(server, MAX_NAME_LENGTH))
}

pub(crate) fn not_started(server: &str, cause: Problem) -> Failure {
    let what = format!("the MCP server `{server}` cannot be confined, so it was not started");
    Failure::unavailable(Problem { message: format!("{what}: {}", cause.message), ..cause }).publicly(what)
}
