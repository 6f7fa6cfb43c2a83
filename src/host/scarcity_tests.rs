//! Refuses memory at each point in turn. The work must then fail with a memory error or come out right, and the same
//! context must do it right afterwards and hold no more than one that was never refused.

use std::collections::HashMap;
use std::future::ready;
use std::sync::Arc;

use crate::scarcity::{Point, refusing};
use crate::{Context, Engine, ErrorKind, Foreign, Result, Scope, Stress, Tier, Value, Variadic};

/// Checks its own results. It gives the token to whatever of the host's it leaves in the context.
type Work<'a> = &'a dyn Fn(&mut Context, &Arc<()>) -> Result<()>;

const EVERY_POINT: &[Point] = &[Point::Limit, Point::Stack, Point::Region];

fn context(engine: &Engine) -> Context {
    engine.context().allow_binary_chunks().memory_limit(1 << 30).build()
}

/// What the context holds after doing the work once more.
fn held_after(cx: &mut Context, work: Work, token: &Arc<()>) -> (usize, usize) {
    work(cx, token).unwrap();
    // The first may leave what it has just finalized.
    (0..2).for_each(|_| cx.collect_garbage().unwrap());
    (cx.used_memory(), Arc::strong_count(token))
}

/// Returns how many refusals became errors. A `lasting` one goes on until the work has ended.
fn refuse_in_turn(engine: &Engine, points: &'static [Point], is_lasting: bool, work: Work) -> usize {
    let (mut spared, token) = (context(engine), Arc::new(()));
    work(&mut spared, &token).unwrap();
    let (bytes, tokens) = held_after(&mut spared, work, &token);
    drop(spared);
    let mut errors = 0;
    for first in 0.. {
        let mut cx = context(engine);
        let refused = first..if is_lasting { usize::MAX } else { first + 1 };
        let (outcome, passed) = refusing(points, refused.clone(), || work(&mut cx, &token));
        if passed <= first {
            outcome.unwrap();
            break;
        }
        if let Err(error) = outcome {
            assert!(error.kind() == ErrorKind::Memory, "refusing {refused:?} gave {error:?}");
            errors += 1;
        }
        let held = held_after(&mut cx, work, &token);
        // How much is compiled depends on how much has run.
        let is_no_larger = held.0 <= bytes || engine.tier() != Tier::Interpreter;
        assert!(is_no_larger && held.1 <= tokens, "refusing {refused:?} left {held:?}, not {:?}", (bytes, tokens));
        drop(cx);
        assert_eq!(Arc::strong_count(&token), 1);
    }
    errors
}

fn survives(work: Work) {
    let engine = |gc| Engine::builder().tier(Tier::Interpreter).stress(Stress { gc, ..Stress::default() }).build();
    // Under that stress nearly every poll checks the limit.
    let modes = [(false, false), (false, true), (true, false)];
    let errors = modes.map(|(gc, is_lasting)| refuse_in_turn(&engine(gc), EVERY_POINT, is_lasting, work));
    println!("errors: {errors:?}");
    assert!(errors.iter().all(|&count| count > 4));
}

macro_rules! scripts {
    ($($name:ident $source:literal)*) => {$(
        #[test]
        fn $name() {
            survives(&|cx, _| cx.eval("script", $source));
        }
    )*};
}

scripts! {
    tables_that_outlive_the_failure "
        kept = kept or {}
        for key, value in pairs(kept) do assert(value == key and kept[key] == key) end
        for i = 1, 70 do kept[i], kept[-i], kept[200 - i] = i, -i, 200 - i end
        local count = 0
        for _ in pairs(kept) do count = count + 1 end
        assert(count == 210)
        kept = nil"
    the_table_library "
        local list = { ('x'):rep(50):byte(1, -1) }
        for i = 1, 20 do table.insert(list, 1, i) end
        local copy = table.move(list, 1, #list, 1, {})
        table.sort(copy)
        assert(table.concat(copy, ',', 1, 3) == '1,2,3' and table.pack(table.unpack(copy)).n == 70)
        local doubles = setmetatable({}, { __index = function(_, k) return { 2 * k } end })
        assert(select(80, table.unpack(doubles, 1, 80))[1] == 160)"
    strings "
        local text = ('word '):rep(4000)
        assert(#(text .. text:upper()):reverse() == 40000 and #('%s %q'):format(text, text) == 40003)
        assert(('a=1, b=2'):gsub('(%w)=(%w)', function(k, v) return v:rep(50) .. k end):sub(50, 54) == '1a, 2')
        for key in ('a b'):gmatch '%a' do assert(#key == 1) end
        assert(select(2, ('i4s'):unpack(('i4s'):pack(7, text))) == text)
        assert(utf8.char(utf8.codepoint('añ', 1, -1)) == 'añ')
        assert(os.date('!%Y', 0) == '1970' and os.date('!*t', 0).day == 1)"
    coroutines "
        local function down(n) if n == 0 then return coroutine.yield(('x'):rep(99)) end return down(n - 1) + 0 end
        local outer = coroutine.wrap(function()
          local inner = coroutine.create(down)
          local _, text = assert(coroutine.resume(inner, 40))
          coroutine.yield(#text)
          return select(2, assert(coroutine.resume(inner, 5)))
        end)
        assert(outer() == 99 and outer() == 5)"
    errors_and_closing "
        local closed = 0
        local closing = setmetatable({}, { __close = function() closed = closed + #('x'):rep(50) end })
        local function fail() local _ <close> = closing error { ('y'):rep(60) } end
        local _, problem = xpcall(fail, function(raised) return { raised[1] .. '!' } end)
        assert(type(problem) == 'table', problem)
        local suspended = coroutine.create(function() local _ <close> = closing coroutine.yield() end)
        assert(coroutine.resume(suspended))
        assert(coroutine.close(suspended))
        local function many() local _ <close> = closing return problem[1]:rep(2):byte(1, -1) end
        assert(select('#', many()) == 122 and closed == 150)"
    finalizers_and_weak_tables "
        local weak = setmetatable({}, { __mode = 'k' })
        for i = 1, 5 do weak[setmetatable({}, { __gc = function() return ('x'):rep(50 + i) end })] = { i } end
        collectgarbage() collectgarbage()
        assert(next(weak) == nil)"
    loading "
        local pieces = { 'local a = ... ', 'return function() return a, \"' .. ('x'):rep(50) .. '\" end' }
        local chunk = assert(load(function() return table.remove(pieces, 1) end))
        assert(assert(load(string.dump(chunk)))(7)() == 7)
        assert(#assert(load('return {' .. ('{ a = 1, [9] = 2 },' .. (' '):rep(99)):rep(40) .. '}'))() == 40)
        package.loaded.module = nil
        package.preload.module = function() return { ('m'):rep(50) } end
        assert(#require('module')[1] == 50)"
    native_data "
        local ffi = require 'ffi'
        local is_new, problem = pcall(ffi.cdef, 'struct P { double x; int v[4]; };')
        assert(is_new or problem:find 'redefine', problem)
        local all = ffi.new('struct P[?]', 30, { { 1.5, { 1, 2, 3, 4 } } })
        local one, second = ffi.gc(ffi.new('struct P', all[0]), type), all[0].v + 1
        local bytes = ffi.new('char[300]', ('x'):rep(99))
        assert(one.x == 1.5 and second[0] == 2 and #ffi.string(bytes) == 99 and #ffi.layout 'struct P' > 50)"
}

#[derive(Foreign, Clone, Debug, Default, PartialEq)]
struct Ship {
    pub name: String,
    pub cargo: Vec<f64>,
    pub crew: HashMap<String, Vec<i32>>,
    pub tender: Option<Box<Ship>>,
    #[trufa(skip)]
    token: Option<Arc<()>>,
}

#[trufa::methods]
impl Ship {
    fn new(name: String) -> Ship {
        Ship { name, ..Ship::default() }
    }

    fn load(&mut self, cargo: Vec<f64>) {
        self.cargo.extend(cargo);
    }

    #[trufa(getter)]
    fn weight(&self) -> f64 {
        self.cargo.iter().sum()
    }
}

#[test]
fn the_hosts_types() {
    const SOURCE: &str = "local Ship, lent, given = ...
        lent.name, lent.cargo, lent.crew.cook = ('n'):rep(50), { 1, 2 }, { 3 }
        lent:load { 4 }
        given:load(lent.cargo)
        for _, ages in pairs(lent.crew) do assert(ages[0] == 3) end
        assert(#Ship.new(lent.name).name == 50 and lent.tender.name == '')
        return given.weight";
    survives(&|cx, token| {
        let ship = || Ship { token: Some(token.clone()), ..Ship::default() };
        let (chunk, class, given) = (cx.load("ships", SOURCE)?, cx.class::<Ship>()?, cx.wrap(ship())?);
        let mut lent = Ship { tender: Some(ship().into()), ..ship() };
        assert_eq!(cx.call::<f64>(&chunk, (class, &mut lent, &given))?, 7.0);
        assert_eq!((&lent.cargo, &lent.crew["cook"]), (&cx.borrow::<Ship>(&given)?.cargo, &vec![3]));
        assert!(cx.has_member(&given, "weight")? && cx.member_names(&given)?.len() == 4);
        let cargo = cx.get_member(&given, "cargo")?;
        assert_eq!(cx.convert::<Vec<f64>>(&cargo)?, lent.cargo);
        Ok(())
    });
}

#[test]
fn conversions_and_messages() {
    survives(&|cx, _| {
        let lists = HashMap::from([("k".repeat(50), vec![1_i64; 40]), ("short".into(), vec![2])]);
        let table = cx.value(lists.clone())?;
        assert_eq!(cx.convert::<HashMap<String, Vec<i64>>>(&table)?, lists);
        cx.set_member(&table, "text", "t".repeat(60))?;
        cx.set_entry(&table, 1.5, true)?;
        assert!(cx.get_entry::<bool>(&table, 1.5)? && cx.member_names(&table)?.len() == 3);
        let ty = cx.find_type("int[3]")?;
        let array: Value = cx.instantiate(&ty, 9)?;
        assert!(cx.buffer(&array)?.len() == 12 && cx.to_string(&array)?.starts_with("cdata"));
        Ok(())
    });
}

#[test]
fn host_functions_and_modules() {
    survives(&|cx, token| {
        let token = token.clone();
        let apply = cx.function(move |cx: &mut Scope, function: Value, rest: Variadic| {
            let _held = &token;
            cx.call::<String>(&function, rest)
        })?;
        let bound = cx.bind(&apply, ())?;
        cx.add_module("apply", bound)?;
        let source = "return coroutine.wrap(require 'apply')(string.rep, 'ab', 30)";
        assert_eq!(cx.eval::<String>("apply", source)?, "ab".repeat(30));
        cx.eval("forget", "package.loaded.apply, package.preload.apply = nil")
    });
}

#[test]
fn async_calls() {
    survives(&|cx, _| {
        let fetch = cx.async_function(|count: usize| ready("x".repeat(count)))?;
        let chunk = cx.load("async", "local fetch, numbers = ... numbers[1] = #coroutine.wrap(fetch)(70)")?;
        let mut numbers = [0_i32; 2];
        pollster::block_on(cx.call_async::<()>(&chunk, (fetch, &mut numbers[..])))?;
        assert_eq!(numbers, [0, 70]);
        Ok(())
    });
}

/// Compiled code cannot raise while it makes a small struct, and so treats a refused region as Rust does a refused box.
#[cfg(feature = "jit")]
#[test]
fn compiling_and_compiled_code() {
    const SOURCE: &str = "local t, text = {}, ('x'):rep(50)
        for i = 1, 6 do t[i], t[-i] = { (text .. i):sub(2), x = i }, i end
        assert(#t[6][1] == 50 and t[6].x == t[-6])";
    let engine = Engine::builder().stress(Stress { compile: true, ..Stress::default() }).build();
    for is_lasting in [false, true] {
        let errors =
            refuse_in_turn(&engine, &[Point::Limit, Point::Stack], is_lasting, &|cx, _| cx.eval("hot", SOURCE));
        println!("errors: {errors}");
        assert!(errors > 4);
    }
}
