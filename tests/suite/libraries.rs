//! The standard libraries under a sandbox's limits, and where they reach outside the context.

use crate::command::{Ran, run, trufa};

fn execute(options: &[&str], source: &str) -> Ran {
    run(trufa().args(options).args(["-e", source]), "")
}

#[test]
fn a_sandbox_lacks_what_was_not_granted() {
    let absent = "io, debug.getinfo, dofile, loadfile, string.dump, package.path, package.searchpath, package.loadlib, \
        package.searchers[2], os.execute, os.exit, os.getenv, os.remove, os.rename, os.tmpname";
    let ran = execute(&["--sandbox"], &format!("print(next {{ {absent} }}) print(load '\\27Trufa')"));
    assert_eq!(ran.stdout, "nil\nnil\tattempt to load a binary chunk (mode is 't')\n");
}

#[test]
fn a_deadline_ends_endless_library_calls() {
    for endless in [
        "string.find, ('a'):rep(100), ('a*'):rep(30) .. 'b'",
        "string.gsub, ('('):rep(1e7), '%b()', ''",
        "table.move, {}, 1, 1 << 60, 2",
        "table.concat, setmetatable({}, { __index = function() return '' end }), '', 1, 1 << 60",
        "table.insert, setmetatable({}, { __len = function() return 1 << 60 end }), 1, 0",
        "table.sort, setmetatable({}, { __len = function() return 1 << 30 end }), rawequal",
    ] {
        let ran = execute(&["--timeout", "0.2"], &format!("pcall({endless}) print 'swallowed'"));
        assert!(ran.code == Some(1) && ran.stdout.is_empty(), "{endless}: {ran:?}");
    }
}

#[test]
fn the_memory_limit_refuses_large_results() {
    for greedy in [
        "string.rep, 'x', 1e9",
        "string.gsub, big, '.', big",
        "string.pack, 'c1000000000', ''",
        "string.match, big, ('('):rep(32) .. '.*' .. (')'):rep(32)",
        "table.concat, setmetatable({}, { __index = function() return big end }), '', 1, 1e6",
        "function() return assert(load(function() return big end)) end",
    ] {
        let ran = execute(&["--max-memory", "16M"], &format!("big = ('x'):rep(1e6) print(pcall({greedy}))"));
        assert!(ran.stdout.starts_with("false\t") && ran.stdout.ends_with("not enough memory\n"), "{greedy}: {ran:?}");
    }
}

#[test]
fn exit_closes_variables_and_finalizes_only_when_asked() {
    let setup = "local kept <close> = setmetatable({}, { __close = function() io.write 'closed ' end, \
        __gc = function() io.write 'finalized' end }) io.write 'buffered '";
    let ran = execute(&[], &format!("{setup} coroutine.wrap(os.exit)(3, true)"));
    assert_eq!((ran.code, &*ran.stdout), (Some(3), "buffered closed finalized"));
    let ran = execute(&[], &format!("{setup} os.exit(false)"));
    assert_eq!((ran.code, &*ran.stdout), (Some(1), "buffered "));
}

#[test]
fn warnings_show_once_they_are_on() {
    let failing = "setmetatable({}, { __gc = function() error('late', 0) end }) collectgarbage()";
    let ran = execute(&[], &format!("warn 'unseen' warn '@on' warn('a', 'b') {failing} warn '@off' warn 'unseen'"));
    assert_eq!(ran.stderr, "Lua warning: ab\nLua warning: error in __gc (late)\n");
}

#[test]
fn the_debug_console_runs_lines_until_cont() {
    let ran = run(trufa().args(["-e", "debug.debug() print(x)"]), "x = 1\nerror('no', 0)\ncont\nx = 2\n");
    assert_eq!((&*ran.stdout, &*ran.stderr), ("1\n", "lua_debug> lua_debug> no\nlua_debug> "));
}
