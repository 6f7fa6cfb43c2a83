//! Running the `trufa` command.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// A path in the repository.
pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// An emulator to run the command in, with its options.
fn runner() -> String {
    std::env::var("TRUFA_RUNNER").unwrap_or_default()
}

/// The command as a shell takes it.
pub fn trufa_in_shell() -> String {
    format!("{} '{}'", runner(), env!("CARGO_BIN_EXE_trufa").replace('\'', r"'\''"))
}

/// The command, clear of the user's own Lua settings.
pub fn trufa() -> Command {
    let runner = runner();
    let mut words = runner.split_whitespace().chain([env!("CARGO_BIN_EXE_trufa")]);
    let mut command = Command::new(words.next().expect("there is the command itself"));
    command.args(words);
    for variable in ["LUA_INIT", "LUA_PATH", "LUA_CPATH"] {
        command.env_remove(variable).env_remove(format!("{variable}_5_4"));
    }
    command
}

/// How a command ended.
#[derive(Debug, PartialEq, Eq)]
pub struct Ran {
    /// None after a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// Runs a command to its end, with a short `input`.
pub fn run(command: &mut Command, input: &str) -> Ran {
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = piped.spawn().expect("the command starts");
    // The command may end without reading it.
    _ = child.stdin.take().expect("it is piped").write_all(input.as_bytes());
    let output = child.wait_with_output().expect("the command ends");
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Ran { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}
