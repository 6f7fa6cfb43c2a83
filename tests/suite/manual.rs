//! The examples in the README and the manual. Each is run here or by the script that its language names, or is listed
//! with the reason that it is not.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::command::{in_repository, run};
use crate::tools::empty_folder;

/// How each command that is not run here starts, after any variables that it sets, and why it is not.
const NOT_RUN: &[(&str, &str)] = &[
    ("cargo ", "it builds, tests or times the crate, as `.ci/run` and the benchmarks do"),
    ("benches/", "it is a benchmark"),
    ("target/release/trufa ", "it is a long search"),
    ("pip install ", "`bindings/python/tests/run` installs the package in both ways"),
    ("trufa --gpu auto ", "it takes minutes without a GPU"),
    ("aarch64-linux-gnu-gcc ", "it needs the reader's `main.c`; `.ci/cross` calls the same loop"),
    ("perf ", "few containers allow it"),
];

/// The block of commands that `bindings/c/tests/run` runs starts with this.
const INSTALLING_C: &str = "bindings/c/install ";

fn starts_with(command: &str, start: &str) -> bool {
    match command.split_once(' ') {
        Some((variable, rest)) if variable.contains('=') => starts_with(rest, start),
        _ => command.starts_with(start),
    }
}

struct Block {
    page: String,
    language: String,
    text: String,
}

/// The files in a folder of the repository that have this extension.
fn files(folder: &str, extension: &str) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(in_repository(folder)).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|it| it == extension)).collect()
}

fn blocks() -> Vec<Block> {
    let mut blocks = Vec::new();
    for path in [files(".", "md"), files("docs", "md")].concat() {
        let page = path.strip_prefix(in_repository("")).unwrap().to_str().unwrap().trim_start_matches("./");
        for fenced in std::fs::read_to_string(&path).unwrap().split("```").skip(1).step_by(2) {
            let (language, text) = fenced.split_once('\n').unwrap();
            blocks.push(Block { page: page.into(), language: language.into(), text: text.into() });
        }
    }
    blocks
}

impl Block {
    /// The commands that it gives, each with the lines that it is shown to print.
    fn commands(&self) -> Vec<(&str, Vec<&str>)> {
        let mut commands = Vec::new();
        for line in self.text.lines() {
            match (&*self.language, line.strip_prefix("$ ")) {
                ("sh", _) if !self.text.starts_with(INSTALLING_C) => commands.push((line, Vec::new())),
                ("console", Some(command)) => commands.push((command, Vec::new())),
                ("console", None) => commands.last_mut().expect("a command comes first").1.push(line),
                _ => {}
            }
        }
        commands
    }
}

#[test]
fn each_example_is_run_somewhere() {
    let read = |path| std::fs::read_to_string(in_repository(path)).unwrap();
    let blocks = blocks();
    for Block { page, language, text } in &blocks {
        let is_covered = match &**language {
            "lua" | "sh" | "console" => true,
            // `.ci/examples` gives these to the bindings' scripts, from every page.
            "c" | "python" => true,
            "rust" => read("src/lib.rs").contains(&format!("include_str!(\"../{page}\")")),
            "text" => words(&read("src/optimizer/tests.rs")).contains(&words(text)),
            _ => false,
        };
        assert!(is_covered, "nothing runs this '{language}' block of {page}:\n{text}");
    }
    let commands: Vec<_> = blocks.iter().flat_map(Block::commands).collect();
    for (start, reason) in NOT_RUN {
        assert!(commands.iter().any(|command| starts_with(command.0, start)), "no page has '{start}' ({reason})");
    }
}

fn words(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The part of a line of output that depends on neither the time nor the processor.
fn settled(line: &str) -> String {
    let line = line.split_once(" [").filter(|(_, rest)| rest.ends_with(" ms]")).map_or(line, |(start, _)| start);
    // Whether a kernel stays in lanes is decided by timing it.
    match line.split_once(" vector: ") {
        Some((place, _)) => words(place),
        None if line.contains('%') || line.contains(" ms ") || line.trim() == "..." => String::new(),
        None => words(line),
    }
}

/// Whether `--explain` may have given the loop at `place` a single line, since by chance it got almost no samples.
fn is_brief(printed: &str, place: &str) -> bool {
    let mut lines = printed.lines().filter(|line| line.starts_with(&format!("  {place}: ")));
    lines.any(|line| line.contains(" [0%, ") || line.contains(" [1%, "))
}

/// Runs a command line in `folder`, and gives whether it succeeded and all that it printed.
fn shell(folder: &Path, line: &str) -> (bool, String) {
    let command = Path::new(env!("CARGO_BIN_EXE_trufa")).parent().unwrap();
    let path = format!("{}:{}", command.display(), std::env::var("PATH").unwrap());
    let ran = run(Command::new("sh").args(["-c", line]).current_dir(folder).env_clear().env("PATH", path), "");
    (ran.code == Some(0), ran.stdout + &ran.stderr)
}

/// A folder with the files that the examples name.
fn folder_for(name: &str) -> PathBuf {
    let folder = empty_folder(Path::new(env!("CARGO_TARGET_TMPDIR")), name);
    for path in [files("docs/profiling", "lua"), files("benches/workloads", "lua"), files("tests/c", "c")].concat() {
        std::fs::copy(&path, folder.join(path.file_name().unwrap())).unwrap();
    }
    for script in ["script.lua", "untrusted.lua"] {
        std::fs::write(folder.join(script), "print(...)").unwrap();
    }
    folder
}

/// An example marks each line of its output with `-->`, and an error that ends it with `--> error:`.
#[test]
#[ignore = "needs cc and zlib's header"]
fn lua_examples_print_what_they_show() {
    let folder = folder_for("manual-lua");
    assert_eq!(shell(&folder, "cc -g -shared -fPIC inventory.c -o libinventory.so"), (true, String::new()));
    for Block { page, text, .. } in blocks().iter().filter(|block| block.language == "lua") {
        std::fs::write(folder.join("example.lua"), text).unwrap();
        let (has_succeeded, printed) = shell(&folder, "trufa example.lua");
        let mut lines = printed.lines().map(words);
        for shown in text.lines().filter_map(|line| Some(words(line.split_once("-->")?.1))) {
            let line = lines.next().unwrap_or_default();
            let is_right = shown.strip_prefix("error: ").map_or(line == shown, |message| line.ends_with(message));
            assert!(is_right, "{page} shows '{shown}', and the example prints:\n{printed}");
        }
        assert_eq!(has_succeeded, !text.contains("--> error: "), "{page}:\n{text}\n{printed}");
    }
}

#[test]
#[ignore = "needs llc and AVX2, and is slow"]
fn commands_print_what_they_show() {
    let folder = folder_for("manual-commands");
    for block in blocks() {
        for (command, shown) in block.commands() {
            if NOT_RUN.iter().any(|(start, _)| starts_with(command, start)) {
                continue;
            }
            let (has_succeeded, printed) = shell(&folder, command);
            assert!(has_succeeded, "{}: {command}\n{printed}", block.page);
            let mut has_details = true;
            for line in shown {
                match line.strip_prefix("  ").and_then(|line| line.split_once(": ")) {
                    Some((place, _)) if !place.starts_with(' ') => has_details = !is_brief(&printed, place),
                    _ if !has_details && line.starts_with("    ") => continue,
                    _ => {}
                }
                assert!(words(&printed).contains(&settled(line)), "{} shows '{line}':\n{printed}", block.page);
            }
        }
    }
}
