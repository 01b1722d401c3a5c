use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use serde_json::Value;

/// A path in the repository, as text for a command line.
pub(crate) fn repo(path: &str) -> String {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().join(path).to_str().unwrap().to_owned()
}

/// A prebuilt component of `tests/guests`.
pub(crate) fn guest(name: &str) -> String {
    repo(&format!("tests/guests/{name}.wasm"))
}

/// A working folder and a `GREENTIC_HOME` of one test's own. Commands start with an otherwise empty environment.
pub(crate) struct Project {
    root: tempfile::TempDir,
    env: Vec<(String, String)>,
}

impl Project {
    /// Shares compiled code with other tests, which makes them many times quicker.
    pub(crate) fn new() -> Self {
        let project = Self::with_cold_cache();
        let shared = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("compiled-{}", build_id()));
        std::fs::create_dir_all(&shared).unwrap();
        std::fs::create_dir_all(project.home().join("cache")).unwrap();
        std::os::unix::fs::symlink(shared, project.home().join("cache/components")).unwrap();
        project
    }

    pub(crate) fn with_cold_cache() -> Self {
        let project = Self { root: tempfile::tempdir().unwrap(), env: Vec::new() };
        std::fs::create_dir(project.path("")).unwrap();
        project
    }

    pub(crate) fn env(mut self, name: &str, value: impl Into<String>) -> Self {
        self.env.push((name.to_owned(), value.into()));
        self
    }

    pub(crate) fn home(&self) -> PathBuf {
        self.root.path().join("home")
    }

    /// In the working folder.
    pub(crate) fn path(&self, path: &str) -> PathBuf {
        self.root.path().join("work").join(path)
    }

    pub(crate) fn write(&self, path: &str, contents: impl AsRef<[u8]>) -> &Self {
        std::fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        std::fs::write(self.path(path), contents).unwrap();
        self
    }

    pub(crate) fn copy(&self, from: impl AsRef<Path>, to: &str) -> &Self {
        self.write(to, std::fs::read(from).unwrap())
    }

    pub(crate) fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.path(path)).unwrap()
    }

    /// `program` is `greentic`, `greentic-dev` or `greentic-mcp-gen`, or the absolute path of another.
    pub(crate) fn command(&self, program: &str) -> Command {
        let mut command = Command::new(Path::new(env!("CARGO_BIN_EXE_greentic")).with_file_name(program));
        command.env_clear().env("GREENTIC_HOME", self.home()).envs(self.env.iter().cloned());
        command.current_dir(self.path("")).stdin(Stdio::null());
        command
    }

    pub(crate) fn greentic(&self, args: &[impl AsRef<OsStr>]) -> Run {
        Run::of(self.command("greentic").args(args))
    }

    /// `greentic call SOURCE TOOL --args ARGUMENTS FLAGS...`
    pub(crate) fn call(&self, source: &str, tool: &str, arguments: Value, flags: &[&str]) -> Run {
        self.greentic(&[&["call", source, tool, "--args", &arguments.to_string()], flags].concat())
    }
}

/// Tool lists are cached by release, and every build of a working tree has the same release number.
fn build_id() -> u64 {
    let built = std::fs::metadata(env!("CARGO_BIN_EXE_greentic")).unwrap().modified().unwrap();
    built.duration_since(std::time::UNIX_EPOCH).unwrap().as_secs()
}

/// A command that has ended. The checks return it, so that they chain.
#[derive(Debug)]
pub(crate) struct Run {
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Run {
    pub(crate) fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    pub(crate) fn with_stdin(command: &mut Command, input: impl AsRef<[u8]>) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref().to_vec());
        std::thread::spawn(move || stdin.write_all(&input));
        child.wait_with_output().unwrap().into()
    }

    #[track_caller]
    pub(crate) fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "stdout: {}\nstderr: {}", self.stdout, self.stderr);
        self
    }

    /// Stderr holds `text`.
    #[track_caller]
    pub(crate) fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "stderr lacks {text:?}:\n{}", self.stderr);
        self
    }

    /// Stdout holds `text`.
    #[track_caller]
    pub(crate) fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "stdout lacks {text:?}:\n{}\nstderr: {}", self.stdout, self.stderr);
        self
    }

    /// Neither stream holds `text`.
    #[track_caller]
    pub(crate) fn never_shows(self, text: &str) -> Self {
        assert!(!self.stdout.contains(text) && !self.stderr.contains(text), "{text:?} is shown: {self:#?}");
        self
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("stdout is not JSON ({error}): {self:#?}"))
    }
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code().unwrap_or(-1), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}
