//! The command line and the prompt.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::Stdio;

use crate::command::{Ran, run, trufa};

fn file(name: &str, contents: &str) -> PathBuf {
    let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("cli");
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join(name), contents).unwrap();
    folder.join(name)
}

#[track_caller]
fn assert_prints(ran: Ran, stdout: &str) {
    assert_eq!(ran, Ran { code: Some(0), stdout: stdout.into(), stderr: String::new() });
}

/// The message follows the program's name.
#[track_caller]
fn assert_complains(arguments: &[&str], start: &str) -> Ran {
    let ran = run(trufa().args(arguments), "");
    let message = ran.stderr.split_once("trufa: ").map_or("", |(_, message)| message);
    assert!(ran.code == Some(1) && message.starts_with(start), "{arguments:?}: {ran:?}");
    ran
}

#[test]
fn the_script_gets_its_arguments() {
    let script = file(
        "arguments.lua",
        "\u{feff}#!/usr/bin/env trufa\nprint(#arg, arg[-2], arg[-1], debug.getinfo(1).currentline, ...)",
    );
    let ran = run(trufa().args(["-e", "x=1"]).arg(script).args(["-e", "--", "--tier", ""]), "");
    assert_prints(ran, "4\t-e\tx=1\t2\t-e\t--\t--tier\t\n");
    assert_prints(run(trufa().args(["-", "a"]), "print(arg[0], ...)"), "-\ta\n");
    assert_prints(run(&mut trufa(), "print(#arg)"), "0\n");
    assert_prints(run(trufa().arg("-eprint(arg[1])"), "error 'not run'"), "-eprint(arg[1])\n");
    assert_complains(&["--", "-"], "cannot open -");
}

#[test]
fn options_run_in_order() {
    let module = file("counter-v2.lua", "count = (count or 0) + 1 return 'module'");
    let path = module.with_file_name("?.lua");
    let options = ["-e", "count = 10", "-lcounter-v2", "-l", "m=counter-v2", "-e", "print(count, counter, m)"];
    assert_prints(run(trufa().env("LUA_PATH", path).args(options), ""), "11\tmodule\tmodule\n");
    let warned = run(trufa().args(["-e", "warn 'one'", "-W", "-e", "warn 'two'"]), "");
    assert_eq!(warned.stderr, "Lua warning: two\n");
    assert!(run(trufa().arg("-v"), "error 'not run'").stdout.starts_with("Lua 5.4 (Trufa "));
}

#[test]
fn the_environment_counts_unless_ignored() {
    let show = ["-e", "print(x, package.path == 'mine')"];
    assert_prints(run(trufa().env("LUA_INIT", "x = 1").env("LUA_PATH", "mine").args(show), ""), "1\ttrue\n");
    assert_prints(
        run(trufa().env("LUA_INIT", "x = 1").env("LUA_PATH", "mine").arg("-E").args(show), ""),
        "nil\tfalse\n",
    );
    let init = format!("@{}", file("init.lua", "x = 2").display());
    assert_prints(run(trufa().env("LUA_INIT", "x = 1").env("LUA_INIT_5_4", init).args(show), ""), "2\tfalse\n");
}

#[test]
fn failures_exit_with_one() {
    let traceback = "stack traceback:\n\t[C]: in function 'error'\n\t(command line):1: in main chunk\n\t[C]: in ?\n";
    assert_complains(&["-e", "error 'no'"], &format!("(command line):1: no\n{traceback}"));
    assert_complains(&["-e", "error {}"], "(error object is a table value)\nstack");
    let custom = "error(setmetatable({}, { __tostring = function() return 'custom' end }))";
    assert!(assert_complains(&["-e", custom], "custom").stderr.ends_with("custom\n"));
    assert!(assert_complains(&["-e", "x ="], "(command line):1: unexpected symbol").stderr.ends_with("<eof>\n"));
    assert_complains(&["missing.lua"], "cannot open missing.lua");
    assert_complains(&["-x"], "unrecognized option '-x'");
    assert_complains(&["-l"], "'-l' needs argument");
    assert_complains(&["--tier", "fast"], "invalid value 'fast'");
    assert_complains(&["--max-memory", "64X"], "invalid value '64X'");
    assert_complains(&["--timeout", "nan"], "invalid value 'nan'");
    assert_eq!(
        run(trufa().args(["-e", "io.write 'a' os.exit(7)"]), ""),
        Ran { code: Some(7), stdout: "a".into(), stderr: "".into() }
    );
}

#[test]
fn finalizers_run_and_files_are_flushed_at_exit() {
    let written = file("unclosed.txt", "");
    let source =
        "f = io.open(arg[1], 'w') f:write 'kept' t = setmetatable({}, { __gc = function() print 'last' end }) error()";
    assert_eq!(run(trufa().arg("-").arg(&written), source).stdout, "last\n");
    assert_eq!(std::fs::read_to_string(written).unwrap(), "kept");
}

#[test]
fn limits_stop_the_program() {
    assert_prints(run(trufa().args(["--sandbox", "-e", "print(io, debug.getinfo, os.exit)"]), ""), "nil\tnil\tnil\n");
    // A busy machine or an emulator takes a while to reach the script.
    assert_complains(
        &["--timeout", "2", "-e", "while true do pcall(function() while true do end end) end"],
        "(command line):1: deadline",
    );
    assert_complains(
        &["--timeout", "0.05", "-e", "t = setmetatable({}, { __gc = function() while true do end end })"],
        "",
    );
    assert_complains(
        &["--max-memory", "2M", "-e", "local t = {} for i = 1, 1e9 do t[i] = {} end"],
        "not enough memory",
    );
}

#[test]
fn the_prompt_reads_expressions_and_statements() {
    let input =
        "x = 20\nx + 1, nil\n=x\nfunction f()\nreturn io.read()\nend\nerror 'no'\nf()\nread\n_PROMPT = '$'\nx = = 1\n";
    let ran = run(trufa().arg("-i"), input);
    assert_eq!(ran.stdout.split_once('\n').unwrap().1, "> > 21\tnil\n> 20\n> >> >> > > read\n> $$\n");
    assert!(ran.stderr.starts_with("stdin:1: no\nstack traceback:") && ran.stderr.ends_with("near '='\n"), "{ran:?}");
    assert_eq!(ran.code, Some(0));
}

#[test]
fn ctrl_c_is_an_error_that_only_a_trusted_script_can_catch() {
    let spin = "local function spin() print(('ready\\n'):rep(1e4)) while true do end end ";
    let catch = "local _ <close> = setmetatable({}, { __close = function() error('closed') end }) \
                 error('caught ' .. select(2, pcall(spin)))";
    assert!(after_ctrl_c(&["-e", &format!("{spin} spin()")]).contains("interrupted!"));
    assert!(after_ctrl_c(&["-e", &format!("{spin} {catch}")]).contains("closed"));
    assert!(after_ctrl_c(&["-e", &format!("{spin} error('caught ' .. select(2, pcall(spin)))")]).contains("caught"));
    let sandboxed = after_ctrl_c(&["--sandbox", "-e", &format!("{spin} {catch}")]);
    assert!(sandboxed.contains("interrupted!") && !sandboxed.contains("caught"), "{sandboxed}");
}

/// What a script that fails writes to the standard error, if it gets Ctrl-C once it has written something.
fn after_ctrl_c(arguments: &[&str]) -> String {
    let mut child = trufa().args(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    // SAFETY: this only signals the child, which has not been waited for.
    unsafe { libc::kill(child.id() as libc::pid_t, libc::SIGINT) };
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    String::from_utf8_lossy(&output.stderr).into()
}
