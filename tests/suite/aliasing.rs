//! Ways in which a script could come to hold a dangling or a conflicting reference, and does not.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use trufa::ErrorKind::*;
use trufa::{Context, Foreign, Result, Scope, Value};

use crate::foreign::{Entity, Shape, Vec2, with};
use crate::hosting::{assert_fails, in_every_mode};

#[derive(Foreign, Default)]
struct World {
    origin: Vec2,
    corner: Vec2,
    points: Vec<Vec2>,
    rows: Vec<Vec<u8>>,
}

#[trufa::methods]
impl World {
    fn grow(&mut self) {
        self.points = vec![Vec2::default(); self.points.len() * 2];
    }

    fn count(&self) -> usize {
        self.points.len()
    }

    fn changing(&mut self, cx: &mut Scope, body: Value) -> Result<()> {
        cx.call(&body, ())
    }

    fn reading(&self, cx: &mut Scope, body: Value) -> Result<()> {
        cx.call(&body, ())
    }
}

fn world() -> World {
    World { points: vec![Vec2::default(); 4], rows: vec![vec![1]], ..World::default() }
}

#[test]
fn a_view_dies_with_its_loan() {
    in_every_mode(|cx| {
        let source = "kept = { x, x.origin, x.points, x.points[1], x.rows[0], x.points + 1 }
                      waiting = coroutine.wrap(function(p) for i = 1, 1000 do p.x = i if i == 900 then coroutine.yield() end end end)
                      waiting(x.origin)";
        let mut world = world();
        with(cx, &mut world, source)?;
        for access in ["[1].origin", "[2].x", "[3][0]", "[4].x", "[5][0]", "[6].x", "[1]:count()"] {
            assert_fails(cx.eval::<()>("k", format!("return kept{access}")), Expired, "expired");
        }
        assert_fails(with(cx, &mut self::world(), "return kept[2].x"), Expired, "expired");
        assert_eq!(world.origin.x, 900.0);
        // It works again while the same root is lent.
        with(cx, &mut world, "waiting()")?;
        assert_eq!(world.origin.x, 1000.0);
        Ok(())
    });
}

#[test]
fn an_error_or_a_panic_ends_the_loan() {
    in_every_mode(|cx| {
        assert_fails(with(cx, &mut world(), "kept = x error 'stop'"), Runtime, "stop");
        assert_fails(cx.eval::<()>("k", "return kept.origin.x"), Expired, "expired");
        let lend = || cx.lend(&mut world(), |cx, world| cx.set_global("kept", world).map(|()| panic!("boom")));
        assert!(catch_unwind(AssertUnwindSafe(lend)).is_err());
        assert_fails(cx.eval::<()>("k", "return kept.origin.x"), Expired, "expired");
        Ok(())
    });
}

#[test]
fn a_view_follows_its_path_and_expires_with_it() {
    in_every_mode(|cx| {
        for source in [
            "local p = x.points[0] x:grow() p.x = 1 assert(x.points[0].x == 1)",
            "local p = x.points for i = 1, 1000 do p[0].x = i if i == 900 then x:grow() end end
             assert(x.points[0].x == 1000 and #p == 8)",
            "local p = x.points x.points = {} assert(#p == 0)",
            "local row = x.rows[0] x.rows[0] = { 3, 4 } assert(row[1] == 4)",
            "local ffi = require 'ffi'
             local row = ffi.cast(ffi.typeof('const $ *', ffi.typeof(x)), x).rows[0] x.rows[0] = {} assert(#row == 0)",
        ] {
            with(cx, &mut world(), source)?;
        }
        for source in [
            "local p = x.points[0] x.points = {} p.x = 1",
            "local p = x.points[3] for i = 1, 1000 do p.x = i if i == 900 then table.remove(x.points) end end",
            "local row = x.rows[0] x.rows = {} return row[0]",
        ] {
            assert_fails(with(cx, &mut world(), source), Expired, "no longer exists");
        }

        let mut entity = Entity { shape: Shape::Path(vec![Vec2::default()], "p".into()), ..Entity::default() };
        for source in [
            "local p = x.shape._0[0] x.shape = 'Point' p.x = 1",
            "x.shape = { variant = 'Circle', center = { x = 0, y = 0 }, radius = 1 }
             local c = x.shape.center x.shape = { variant = 'Path', _0 = {}, _1 = 'text' } c.x = 1",
            "x.target = { x = 1, y = 1 } local t = x.target x.target = nil t.x = 1",
            "x.next = { _0 = 1 } local n = x.next x.next = nil n._0 = 2",
            "x.stats.a = { x = 1, y = 1 } local a = x.stats.a x.stats.a = nil a.x = 2",
            // The place goes away while the value for it is being made.
            "x.next = { _0 = 1 } x.next._1 = setmetatable({}, { __index = function(_, k) x.next = nil return k == '_0' and 1 or nil end })",
        ] {
            assert_fails(with(cx, &mut entity, source), Expired, "expired");
        }

        let wrapped = cx.wrap(world())?;
        let points: Value = cx.get_member(&wrapped, "points")?;
        let first: Value = cx.get_element(&points, 0)?;
        cx.borrow_mut::<World>(&wrapped)?.points.clear();
        assert_eq!(cx.borrow::<[Vec2]>(&points)?, []);
        assert_fails(cx.borrow::<Vec2>(&first), Expired, "expired");
        Ok(())
    });
}

#[test]
fn a_reference_locks_its_bytes() {
    in_every_mode(|cx| {
        let each = cx.function(|cx: &mut Scope, _: &mut Vec2, body: Value| cx.call::<()>(&body, ()))?;
        cx.set_global("holding", each)?;
        for source in [
            "x:changing(function() return x.origin.x end)",
            "x:changing(function() x:count() end)",
            "x:reading(function() x:grow() end)",
            "x:reading(function() x.origin.x = 1 end)",
            "x:reading(function() x.points[0].x = 1 end)",
            "local p = x.points x:reading(function() p[0].x = 1 end)",
            "x.origin:absorb(x.origin)",
            "holding(x.points[0], function() x:grow() end)",
            "holding(x.points[0], function() x.points = {} end)",
            "local bytes = require 'ffi'.cast('uint8_t *', x.origin) holding(x.origin, function() return bytes[0] end)",
        ] {
            assert_fails(with(cx, &mut world(), source), Borrowed, "borrowed");
        }
        let allowed = "x.origin:absorb(x.corner) x.points[0]:absorb(x.points[1]) x.origin:dot(x.origin)
                       x:reading(function() return x.points[0].x + x:count() end)
                       holding(x.origin, function() x.corner.x = 1 end)
                       pcall(x.changing, x, error) x.origin.x = 1";
        with(cx, &mut world(), allowed)?;

        let peek = cx.function(|cx: &mut Scope, _: &mut Vec2, same: Value| cx.borrow::<Vec2>(&same).map(drop))?;
        let point = cx.wrap(Vec2::default())?;
        assert_fails(cx.call::<()>(&peek, (&point, &point)), Borrowed, "borrowed");
        Ok(())
    });
}

#[derive(Foreign)]
struct Resource {
    size: u8,
    #[trufa(skip)]
    witness: Arc<()>,
}

impl Drop for Resource {
    fn drop(&mut self) {
        assert!(self.size < 100 && Arc::strong_count(&self.witness) > 0, "too large to drop");
    }
}

#[test]
fn a_finalizer_that_resurrects_comes_before_drop() {
    in_every_mode(|cx| {
        let witness = Arc::new(());
        with(
            cx,
            Resource { size: 3, witness: witness.clone() },
            "setmetatable({ x }, { __gc = function(t) risen = t[1] end })",
        )?;
        cx.collect_garbage().and_then(|()| cx.collect_garbage())?;
        assert_eq!((cx.eval::<u8>("r", "return risen.size")?, Arc::strong_count(&witness)), (3, 2));
        // A `Drop` that panics takes nothing else with it.
        cx.eval::<()>("r", "risen.size = 200 risen = nil collectgarbage()")?;
        assert_eq!(Arc::strong_count(&witness), 1);
        Ok(())
    });
}

#[test]
fn a_deep_drop_has_a_large_stack_even_in_a_coroutine() {
    let mut list = None;
    (0..5_000).for_each(|index| list = Some(Box::new(crate::foreign::Link(index, list.take()))));
    let mut cx = Context::new();
    cx.set_global("list", *list.unwrap()).unwrap();
    let source = "local wait = coroutine.wrap(function() coroutine.yield() return 'intact' end) wait()
                  coroutine.wrap(function() list = nil collectgarbage() end)() return wait()";
    assert_eq!(cx.eval::<String>("d", source).unwrap(), "intact");
}

#[derive(Foreign, Default)]
struct Tree {
    name: String,
    next: Option<Box<Tree>>,
    list: Vec<Tree>,
    map: std::collections::BTreeMap<u8, Tree>,
}

/// Dropping such a value recurses once for each level.
#[test]
fn a_script_cannot_nest_the_hosts_data_until_its_drop_overflows() {
    for step in ["x.next = leaf x = x.next", "x.list = { leaf } x = x.list[0]", "x.map[1] = leaf x = x.map[1]"] {
        let (mut cx, mut tree) = (Context::new(), Tree::default());
        let grow =
            |levels| format!("local leaf = {{ name = '', list = {{}}, map = {{}} }} for _ = 1, {levels} do {step} end");
        with(&mut cx, &mut tree, &grow(200)).unwrap();
        assert_fails(with(&mut cx, &mut tree, &grow(200_000)), UnsupportedType, "nested too deeply (limit is 500)");
    }
    // What the host has made can be walked and changed at any depth.
    let mut tree = (0..1_000).fold(Tree::default(), |tree, _| Tree { next: Some(tree.into()), ..Tree::default() });
    let source = "while x.next.next do x = x.next end x.name, x.next = 'last', nil assert(x.name == 'last')";
    with(&mut Context::new(), &mut tree, source).unwrap();
}

#[test]
fn a_panic_passes_through_a_large_stack_and_the_context_goes_on() {
    let mut cx = Context::new();
    let fails = cx.function(|| -> () { panic!("inside") }).unwrap();
    assert!(catch_unwind(AssertUnwindSafe(|| cx.with_large_stack(|_| panic!("outside")))).is_err());
    assert!(catch_unwind(AssertUnwindSafe(|| cx.with_large_stack(|cx| cx.call::<()>(&fails, ())))).is_err());
    assert_eq!(cx.eval::<i64>("after", "return 1").unwrap(), 1);
    cx.interrupter().interrupt();
    assert_fails(cx.with_large_stack(|cx| cx.eval::<()>("stopped", "")).unwrap(), Interrupted, "interrupted");
    assert_eq!(cx.eval::<i64>("after", "return 2").unwrap(), 2);
}

/// A suspended coroutine may be dropped or move to another thread, which a host's frame could not bear.
#[test]
fn no_yield_passes_through_a_host_function() {
    type Message = fn(&mut Scope, &Value, &Value) -> Result<()>;
    let messages: [Message; 8] = [
        |cx, x, _| cx.get_member(x, "absent").map(|_: Value| ()),
        |cx, x, _| cx.set_member(x, "absent", 1),
        |cx, x, _| cx.invoke_member(x, "absent", ()),
        |cx, x, _| cx.call(x, ()),
        |cx, x, _| cx.element_indices(x).map(drop),
        |cx, x, _| cx.member_names(x).map(drop),
        |cx, x, _| cx.to_string(x).map(drop),
        |cx, x, other| cx.equals(x, other).map(drop),
    ];
    in_every_mode(|cx| {
        for message in messages {
            let send = cx.function(move |cx: &mut Scope, x: Value, other: Value| message(cx, &x, &other))?;
            let source = "local meta = {}
                for event in ('index newindex call len pairs tostring eq'):gmatch '%a+' do
                  meta['__' .. event] = function() coroutine.yield() end
                end
                coroutine.wrap(function() x(setmetatable({}, meta), setmetatable({}, meta)) end)()";
            assert_fails(with(cx, send, source), Runtime, "attempt to yield across a C-call boundary");
        }
        Ok(())
    });
}
