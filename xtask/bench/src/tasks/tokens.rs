//! Counts tokens in OpenAI's `o200k_base` encoding.
//!
//! The tokenizer is an npm package. A crate would turn on features of dependencies that the host shares, and so change
//! the program that is measured and shipped.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, ChildStdout, Stdio};

use anyhow::{Context, Result};
use serde_json::json;

use crate::setup::Setup;
use crate::stdio::Server;

/// Answers each line, which is a JSON string, with its count.
const COUNTER: &str = "const {countTokens} = require('gpt-tokenizer/encoding/o200k_base');
    require('readline').createInterface(process.stdin).on('line', line => console.log('%d', countTokens(JSON.parse(line))));";

pub struct Tokenizer {
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    _node: Server,
}

impl Tokenizer {
    pub fn start(setup: &Setup) -> Result<Self> {
        let node = setup.node(COUNTER).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut node = Server(node.context("cannot start Node")?);
        let (input, output) = (node.0.stdin.take().context("stdin")?, node.0.stdout.take().context("stdout")?);
        Ok(Self { input, output: BufReader::new(output), _node: node })
    }

    pub fn count(&mut self, text: &str) -> Result<usize> {
        self.input.write_all(format!("{}\n", json!(text)).as_bytes())?;
        let mut line = String::new();
        self.output.read_line(&mut line)?;
        line.trim().parse().context("the tokenizer gave no count")
    }
}
