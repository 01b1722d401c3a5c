//! Questions at the terminal. They are asked on another thread, so that Ctrl-C is noticed meanwhile.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use greentic_document::Problem;
use indicatif::ProgressBar;

use crate::output;

pub(crate) struct Dialogue {
    /// False under `--yes`.
    pub(crate) is_asking: bool,
}

impl Dialogue {
    /// `done` is what the command does, as in "nothing was added".
    pub(crate) fn new(is_agreed: bool, done: &str) -> anyhow::Result<Self> {
        if !is_agreed && !output::is_interactive() {
            let problem = Problem::new(format!("nothing was {done}, since there is no terminal to ask on"));
            bail!(problem.fix("add --yes"));
        }
        Ok(Self { is_asking: !is_agreed })
    }

    /// What was typed. `None` for an empty line, and under `--yes`.
    pub(crate) async fn ask(&self, question: impl Into<String>) -> anyhow::Result<Option<String>> {
        if !self.is_asking {
            return Ok(None);
        }
        let question = question.into();
        let typed = tokio::task::spawn_blocking(move || output::ask(question)).await??;
        Ok(Some(typed.context("the input has ended")?).filter(|typed| !typed.is_empty()))
    }

    /// As [`Self::ask`], without showing what is typed.
    pub(crate) async fn ask_hidden(&self, question: &str) -> anyhow::Result<Option<String>> {
        if !self.is_asking {
            return Ok(None);
        }
        let question = format!("{} ", output::printable(question));
        let typed = tokio::task::spawn_blocking(move || rpassword::prompt_password(question)).await??;
        Ok(Some(typed.trim().to_owned()).filter(|typed| !typed.is_empty()))
    }

    /// Fails unless the person says yes, or has with `--yes`.
    pub(crate) async fn require_yes(&self, question: &str) -> anyhow::Result<()> {
        let answer = self.ask(format!("{question} [y/N]")).await?;
        ensure!(!self.is_asking || answer.is_some_and(|typed| crate::approval::is_yes(&typed)), "nothing was changed");
        Ok(())
    }
}

/// Shows that `work` is going on, if stderr is a terminal.
pub(crate) async fn with_spinner<T>(what: String, work: impl Future<Output = T>) -> T {
    let spinner = ProgressBar::new_spinner().with_message(output::printable(&what).into_owned());
    let spinner = spinner.with_finish(indicatif::ProgressFinish::AndClear);
    spinner.enable_steady_tick(Duration::from_millis(100));
    work.await
}
