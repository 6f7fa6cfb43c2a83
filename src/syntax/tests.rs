use super::*;

fn parse(source: &[u8]) -> Result<Chunk, SyntaxError> {
    super::parse(source, Options { packs_tables: true, room: usize::MAX, is_stopping: &|| false })
}

fn error_of(source: &str) -> String {
    let error = parse(source.as_bytes()).err().expect(source);
    String::from_utf8(error.render(b"t")).unwrap()
}

fn local<'a>(chunk: &'a Chunk, name: &str) -> &'a Local {
    chunk.locals.iter().find(|local| &chunk[local.name] == name.as_bytes()).unwrap()
}

/// The first value that `source` returns.
fn returned(source: &str) -> (Chunk, Expr) {
    let chunk = parse(source.as_bytes()).unwrap();
    let last = *chunk[chunk[chunk.main()].body.stats].last().unwrap();
    let StatKind::Return { values, .. } = chunk[last].kind else { panic!("no return") };
    let expr = chunk[chunk[values][0]];
    (chunk, expr)
}

#[test]
fn locals_know_how_they_are_used() {
    let chunk = parse(b"local a, b, c; local function f() return function() b = a end end").unwrap();
    let uses = ["a", "b", "c", "f"].map(|name| local(&chunk, name)).map(|it| (it.slot, it.captured, it.assigned));
    assert_eq!(uses, [(0, true, false), (1, true, true), (2, false, false), (3, false, false)]);
    let innermost: Vec<_> = chunk[FunctionId(0)].upvalues.iter().map(|it| (it.source, it.assigned)).collect();
    assert_eq!(innermost, [(Capture::Upvalue(0), true), (Capture::Upvalue(1), false)]);
}

#[test]
fn constants_fold_and_take_no_slot() {
    let (chunk, expr) = returned("local k <const> = -(1 + 2); local x; return k * 2");
    assert!(matches!(expr.kind, ExprKind::Constant(Constant::Int(-6))));
    assert_eq!(local(&chunk, "x").slot, 0);
}

#[test]
fn a_concatenation_is_one_list() {
    let (chunk, expr) = returned("return 1 .. f(a, b) .. 3");
    let ExprKind::Concat(operands) = expr.kind else { panic!("not a concatenation") };
    let calls: Vec<_> = chunk[operands].iter().map(|&operand| chunk[operand].kind.is_call()).collect();
    assert_eq!(calls, [false, true, false]);
}

#[test]
fn escapes_and_long_brackets_decode() {
    for (source, expected) in
        [("return 'a\\x41\\65\\u{20AC}\\z \n b\\\r\n'", "aAA€b\n"), ("return [==[\r\na]]\n\r]=]]==]", "a]]\n]=]")]
    {
        let (chunk, expr) = returned(source);
        let ExprKind::Constant(Constant::String(name)) = expr.kind else { panic!("not a string") };
        assert_eq!(&chunk[name], expected.as_bytes());
    }
}

#[test]
fn long_chains_need_no_stack() {
    for (head, link, tail) in
        [("x = a", "+a", ""), ("x = a", ".b", ""), ("f", "()", ""), ("if a then", " elseif a then", " end")]
    {
        let chunk = parse([head, &link.repeat(100_000), tail].concat().as_bytes()).unwrap();
        assert!(chunk.exprs.len() > 100_000);
    }
}

#[test]
fn limits_are_errors() {
    assert_eq!(error_of(&format!("x = {}", "(".repeat(1000))), "t:1: C stack overflow");
    assert_eq!(
        error_of(&"local a ".repeat(201)),
        "t:1: too many local variables (limit is 200) in main function near <eof>"
    );
}

#[test]
fn a_long_long_suffix_gets_advice() {
    assert!(error_of("x = 0xffULL").contains("near '0xffULL' (Lua 5.4 integers have 64 bits"));
}

#[test]
fn errors_are_worded_as_in_lua() {
    for (source, expected) in [
        ("x =", "t:1: unexpected symbol near <eof>"),
        ("x = }", "t:1: unexpected symbol near '}'"),
        ("f(\n1", "t:2: ')' expected (to close '(' at line 1) near <eof>"),
        ("if x then\n\n", "t:3: 'end' expected (to close 'if' at line 1) near <eof>"),
        ("x = 'a\n", "t:1: unfinished string near ''a'"),
        ("x = 'a", "t:1: unfinished string near <eof>"),
        ("x = 'a\\qb'", "t:1: invalid escape sequence near ''a\\q'"),
        ("x = 'a\\x4g'", "t:1: hexadecimal digit expected near ''a\\x4g'"),
        ("x='\\256a'", "t:1: decimal escape too large near ''\\256a'"),
        ("x='\\u{110000000}'", "t:1: UTF-8 value too large near ''\\u{110000000'"),
        ("x='\\u11'", "t:1: missing '{' near ''\\u1'"),
        ("x='\\u{11'", "t:1: missing '}' near ''\\u{11''"),
        ("x = [[a\n", "t:2: unfinished long string (starting at line 1) near <eof>"),
        ("--[[", "t:1: unfinished long comment (starting at line 1) near <eof>"),
        ("x = [=a", "t:1: invalid long string delimiter near '[='"),
        ("x = 1e", "t:1: malformed number near '1e'"),
        ("x = 12xyz", "t:1: malformed number near '12x'"),
        ("x = 0x", "t:1: malformed number near '0x'"),
        ("x = 1..2", "t:1: malformed number near '1..2'"),
        ("x = 1 'a\\65'", "t:1: unexpected symbol near ''aA''"),
        ("x = 1 [=[a]=]", "t:1: unexpected symbol near '[=[a]=]'"),
        ("x = \x01", "t:1: unexpected symbol near '<\\1>'"),
        ("x = @", "t:1: unexpected symbol near '@'"),
        ("break", "t:1: break outside loop at line 1"),
        ("goto a\n", "t:2: no visible label 'a' for <goto> at line 1"),
        ("::a::\ndo ::a:: end", "t:2: label 'a' already defined on line 1"),
        ("goto a; local x; ::a:: f()", "t:1: <goto a> at line 1 jumps into the scope of local 'x'"),
        ("do goto a end local x ::a:: f()", "t:1: <goto a> at line 1 jumps into the scope of local 'x'"),
        ("repeat goto a; local x; ::a:: until x", "t:1: <goto a> at line 1 jumps into the scope of local 'x'"),
        ("local x <const> = 1; x = 2", "t:1: attempt to assign to const variable 'x'"),
        ("local x <close> = f(); function x() end", "t:1: attempt to assign to const variable 'x'"),
        ("local x <static>", "t:1: unknown attribute 'static'"),
        ("local a <close>, b <close>", "t:1: multiple to-be-closed variables in local list"),
        ("function f(1) end", "t:1: <name> or '...' expected near '1'"),
        ("function f() return ... end", "t:1: cannot use '...' outside a vararg function near '...'"),
        ("for i do end", "t:1: '=' or 'in' expected near 'do'"),
        ("a:b", "t:1: function arguments expected near <eof>"),
        ("a.b", "t:1: syntax error near <eof>"),
        ("(a) = 1", "t:1: syntax error near '='"),
        ("f() = 1", "t:1: syntax error near '='"),
        ("return 1 2", "t:1: <eof> expected near '2'"),
        ("local 1", "t:1: <name> expected near '1'"),
        ("x = {a = 1 b}", "t:1: '}' expected near 'b'"),
        ("for i = 1 do end", "t:1: ',' expected near 'do'"),
    ] {
        assert_eq!(error_of(source), expected);
    }
}

#[test]
fn a_stop_ends_parsing_early() {
    let (asked, source) = (std::cell::Cell::new(0), "a = b\n".repeat(100_000));
    let is_stopping = || asked.replace(asked.get() + 1) == 2;
    let error =
        super::parse(source.as_bytes(), Options { packs_tables: true, room: usize::MAX, is_stopping: &is_stopping })
            .err()
            .unwrap();
    assert!(error.line < 10_000, "{error:?}");
}

#[test]
fn searching_many_scopes_brings_the_next_look_for_a_stop_nearer() {
    let scopes = format!("local {}a function f() ", "a, ".repeat(190)).repeat(50);
    let (asked, source) = (std::cell::Cell::new(0), scopes + &"g() ".repeat(1000) + &"end ".repeat(50));
    let is_stopping = || asked.replace(asked.get() + 1) == usize::MAX;
    super::parse(source.as_bytes(), Options { packs_tables: true, room: usize::MAX, is_stopping: &is_stopping })
        .unwrap();
    assert!(source.len() < 40_000 && asked.get() > 30, "{asked:?}");
}
