//! The host's own types, read and written in place.

use std::collections::{BTreeMap, HashMap};

use trufa::ErrorKind::*;
use trufa::{Foreign, IntoValue, Result, Scope, Value};

use crate::hosting::{assert_fails, in_every_mode};

/// Runs `source` with `x` as a local.
pub fn with<'loan>(cx: &mut Scope, x: impl IntoValue<'loan>, source: &str) -> Result<()> {
    let chunk = cx.load("test", format!("local x = ... {source}"))?;
    cx.call(&chunk, x)
}

#[derive(Foreign, Clone, Copy, Debug, Default, PartialEq)]
pub struct Vec2 {
    pub x: f32,
    pub y: f32,
}

#[trufa::methods]
impl Vec2 {
    pub fn new(x: f32, y: f32) -> Self {
        Vec2 { x, y }
    }

    fn dot(&self, other: &Vec2) -> f32 {
        self.x * other.x + self.y * other.y
    }

    fn absorb(&mut self, other: &Self) {
        *self = self.plus(*other);
    }

    #[trufa(getter)]
    fn length(&self) -> f32 {
        self.dot(self).sqrt()
    }

    #[trufa(setter)]
    fn set_both(&mut self, value: f32) {
        *self = Vec2::new(value, value);
    }

    #[trufa(operator = "add")]
    fn plus(self, other: Vec2) -> Vec2 {
        Vec2::new(self.x + other.x, self.y + other.y)
    }

    #[trufa(operator = "tostring")]
    fn text(&self) -> String {
        format!("({}, {})", self.x, self.y)
    }
}

#[derive(Foreign, Clone, Copy, Debug, Default, PartialEq)]
pub enum Team {
    #[default]
    Red,
    #[trufa(rename = "blue")]
    Blue,
}

#[derive(Foreign, Clone, Debug, Default, PartialEq)]
pub enum Shape {
    #[default]
    Point,
    Circle {
        center: Vec2,
        radius: f64,
    },
    Path(Vec<Vec2>, String),
}

#[derive(Foreign, Clone, Debug, Default, PartialEq)]
pub struct Entity {
    #[trufa(readonly)]
    pub id: u32,
    #[trufa(rename = "label")]
    pub name: String,
    pub initial: char,
    pub alive: bool,
    pub team: Team,
    pub shape: Shape,
    pub grid: [[u8; 2]; 2],
    pub trail: Vec<Vec2>,
    #[trufa(readonly)]
    pub history: Vec<f64>,
    pub target: Option<Vec2>,
    pub next: Option<Box<Link>>,
    pub stats: HashMap<String, Vec2>,
    pub ranks: BTreeMap<u8, String>,
    #[trufa(skip)]
    pub skipped: std::cell::Cell<u8>,
    pub(crate) secret: u64,
}

#[derive(Foreign, Clone, Debug, Default, PartialEq)]
pub struct Link(pub i64, pub Option<Box<Link>>);

#[test]
fn every_kind_of_field_reads_and_writes() {
    in_every_mode(|cx| {
        let mut entity = Entity { id: 7, name: "ann".into(), trail: vec![Vec2::default(); 2], ..Entity::default() };
        let source = r#"
            assert(x.id == 7 and x.label == "ann" and x.team == "Red" and x.shape.variant == "Point")
            assert(x.target == nil and x.next == nil and #x.trail == 2 and #x.stats == 0 and x.stats.none == nil)
            x.label, x.initial, x.alive, x.team = x.label .. "e", "é", true, "blue"
            x.shape = { variant = "Circle", center = { x = 1, y = 2 }, radius = 3 }
            x.shape.center.y, x.shape.radius = 5, x.shape.radius * 2
            x.grid[1][0] = 9
            for i, point in ipairs(x.trail) do point.x = i + 1 end
            x.target = x.trail[1]
            x.target.y = 4
            x.next = { _0 = 1, _1 = { _0 = 2 } }
            x.next._1._0 = 3
            x.stats.speed = { x = 1, y = 1 }
            x.stats.speed.y = 8
            x.ranks[1], x.ranks[2], x.ranks[3] = "a", "b", "c"
            local seen = ""
            for rank, name in pairs(x.ranks) do seen = seen .. rank .. name x.ranks[2] = nil end
            assert(seen == "1a3c" and x.ranks.text == nil and x.initial == "é")"#;
        with(cx, &mut entity, source)?;
        let expected = Entity {
            id: 7,
            name: "anne".into(),
            initial: 'é',
            alive: true,
            team: Team::Blue,
            shape: Shape::Circle { center: Vec2::new(1.0, 5.0), radius: 6.0 },
            grid: [[0, 0], [9, 0]],
            trail: vec![Vec2::new(1.0, 0.0), Vec2::new(2.0, 0.0)],
            target: Some(Vec2::new(2.0, 4.0)),
            next: Some(Box::new(Link(1, Some(Box::new(Link(3, None)))))),
            stats: HashMap::from([("speed".into(), Vec2::new(1.0, 8.0))]),
            ranks: BTreeMap::from([(1, "a".into()), (3, "c".into())]),
            ..Entity::default()
        };
        assert_eq!(entity, expected);
        Ok(())
    });
}

#[test]
fn what_is_hidden_read_only_or_invalid_is_refused() {
    in_every_mode(|cx| {
        let before = Entity { history: vec![1.0], ..Entity::default() };
        let mut entity = before.clone();
        for (source, kind, part) in [
            ("return x.secret", UnknownIdentifier, "struct Entity has no member 'secret'"),
            ("return x.skipped", UnknownIdentifier, "no member 'skipped'"),
            ("return x.name", UnknownIdentifier, "no member 'name'"),
            ("x.id = 1", UnsupportedMessage, "read-only member 'id'"),
            ("x.history[0] = 2", UnsupportedMessage, "read-only"),
            ("require 'ffi'.cast('double *', x.history)[0] = 2", UnsupportedMessage, "read-only"),
            ("x.alive = 2", UnsupportedType, "cannot convert"),
            ("x.initial = 0xd800", UnsupportedType, "string expected"),
            ("x.initial = 'ab'", UnsupportedType, "one character"),
            (r"x.label = '\xff'", UnsupportedType, "not UTF-8"),
            ("x.team = 'Green'", UnsupportedType, "no variant 'Green' (it has Red, blue)"),
            ("x.grid[0][2] = 1", InvalidIndex, "index 2"),
            ("x.grid[0][0] = 256", UnsupportedType, "256 does not fit in 'u8'"),
            ("return x.trail[0]", InvalidIndex, "no elements"),
            ("x.trail = { { x = 1 } }", UnsupportedType, "element 1: member 'y': number expected, got nil"),
            ("return x.shape.radius", UnknownIdentifier, "Shape::Point has no member 'radius'"),
            ("x.shape.variant = 'Circle'", UnsupportedMessage, "read-only member 'variant'"),
            ("local t = { _0 = 1 } t._1 = t x.next = t", UnsupportedType, "nested too deeply"),
            ("require 'ffi'.fill(x, 8, 255)", UnsupportedType, "not plain data"),
            ("require 'ffi'.cast('uint8_t *', x)", UnsupportedType, "not plain data"),
            ("require 'ffi'.new(require 'ffi'.typeof(x))", UnsupportedMessage, "only the host"),
        ] {
            assert_fails(with(cx, &mut entity, source), kind, part);
        }
        assert_eq!(entity, before);
        assert_fails(with(cx, &mut [before.clone(), before][..], "x[0] = x[1]"), UnsupportedType, "only the host");
        assert_fails(with(cx, &[Vec2::default()][..], "x[0].x = 1"), UnsupportedMessage, "read-only");
        assert_fails(with(cx, &vec![Vec2::default()], "x[0]:absorb(x[0] + x[0])"), UnsupportedMessage, "read-only");
        Ok(())
    });
}

#[derive(Foreign, Clone, Copy)]
#[repr(C, packed)]
struct Packed {
    flag: u8,
    wide: u64,
    point: Vec2,
}

#[derive(Foreign)]
#[repr(align(64))]
struct Aligned<T, const N: usize> {
    items: [T; N],
}

#[derive(Foreign)]
struct Empty;

#[test]
fn any_repr_and_generics_will_do() {
    in_every_mode(|cx| {
        let mut packed = [Packed { flag: 1, wide: 0, point: Vec2::default() }; 2];
        with(cx, &mut packed, "for i = 0, 1 do x[i].wide, x[i].point.y = -1, i end")?;
        assert_eq!(({ packed[1].wide }, { packed[1].point.y }, packed[1].flag), (u64::MAX, 1.0, 1));
        assert_fails(
            with(cx, &mut packed, "return x[0].point.length + x[1].point.length"),
            UnsupportedType,
            "not aligned",
        );

        let (bytes, texts) = (cx.wrap(Aligned { items: [1_u8; 3] })?, cx.wrap(Aligned { items: [String::new()] })?);
        with(cx, &bytes, "x.items[2] = 5").and_then(|()| with(cx, &texts, "x.items[0] = 'text'"))?;
        assert_eq!((cx.borrow::<Aligned<u8, 3>>(&bytes)?.items, cx.address_of(&bytes)? % 64), ([1, 1, 5], 0));
        assert_eq!(cx.borrow::<Aligned<String, 1>>(&texts)?.items, ["text"]);
        assert_fails(
            cx.borrow::<Aligned<u8, 3>>(&texts),
            UnsupportedType,
            "Aligned<u8, 3> expected, got struct Aligned<String, 1>",
        );
        with(cx, &mut [Empty, Empty][..], "assert(#x == 2 and x[1])")
    });
}

#[test]
fn methods_getters_and_operators() {
    in_every_mode(|cx| {
        let class = cx.class::<Vec2>()?;
        cx.set_global("Vec2", &class)?;
        let source = "
            local sum = Vec2.new(0, 0)
            for _ = 1, 300 do sum:absorb(Vec2.new(1, 0) + { x = 2, y = 4 }) end
            assert(sum.length == 1500 and sum:dot(sum) == Vec2.dot(sum, sum) and tostring(sum) == '(900, 1200)')
            assert(type(getmetatable(sum)) ~= 'table')
            sum.both = 2
            return sum";
        assert_eq!(cx.eval::<Vec2>("m", source)?, Vec2::new(2.0, 2.0));
        let made: Value = cx.instantiate(&class, (3, 4))?;
        assert_eq!(
            (cx.get_member::<f32>(&made, "length")?, cx.invoke_member::<f32>(&made, "dot", &made)?),
            (5.0, 25.0)
        );
        assert_fails(with(cx, &made, "x.length = 1"), UnsupportedMessage, "read-only member 'length'");
        assert_fails(with(cx, &made, "x:dott(x)"), UnknownIdentifier, "nearest: 'dot'");
        assert_fails(
            with(cx, &made, "x:dot(1)"),
            UnsupportedType,
            "bad argument #1 to 'dot' (Vec2 expected, got number)",
        );
        Ok(())
    });
}

/// An object whose members are known only at run time.
#[derive(Foreign, Default)]
struct Row {
    number: u32,
    #[trufa(skip)]
    cells: BTreeMap<String, f64>,
}

#[trufa::methods]
impl Row {
    fn total(&self) -> f64 {
        self.cells.values().sum()
    }

    #[trufa(operator = "index")]
    fn cell(&self, name: &str) -> Option<f64> {
        self.cells.get(name).copied()
    }

    #[trufa(operator = "newindex")]
    fn set_cell(&mut self, name: String, value: Option<f64>) {
        match value {
            Some(value) => self.cells.insert(name, value),
            None => self.cells.remove(&name),
        };
    }

    #[trufa(operator = "keys")]
    fn names(&self) -> Vec<String> {
        self.cells.keys().cloned().collect()
    }

    #[trufa(operator = "call")]
    fn scaled(&self, factor: f64) -> f64 {
        self.total() * factor
    }
}

#[test]
fn a_dynamic_object_speaks_the_whole_protocol() {
    in_every_mode(|cx| {
        let row = cx.wrap(Row::default())?;
        with(cx, &row, "x.number, x.a, x.b = 1, 2, 3 for _ = 1, 300 do x.a = x.a + x.number end")?;
        assert_eq!(cx.explain().sites.len(), 0);
        cx.set_member(&row, "c", 5)?;
        cx.remove_member(&row, "b")?;
        assert_eq!(cx.member_names(&row)?, ["number", "a", "c"]);
        assert!(cx.has_member(&row, "c")? && !cx.has_member(&row, "b")?);
        assert_fails(cx.get_member::<f64>(&row, "b"), UnknownIdentifier, "struct Row has no member 'b'");
        assert_eq!((cx.invoke_member::<f64>(&row, "total", ())?, cx.call::<f64>(&row, 2)?), (307.0, 614.0));
        Ok(())
    });
}

#[test]
fn several_slices_are_lent_to_one_call() {
    in_every_mode(|cx| {
        let (mut positions, velocities) = (vec![Vec2::default(); 1000], vec![Vec2::new(1.0, 2.0); 1000]);
        let step: Value =
            cx.eval("s", "return function(p, v, w) for i = 0, #p - 1 do p[i].x = p[i].x + v[i].x + w[i].y end end")?;
        for _ in 0..20 {
            cx.call::<()>(&step, (&mut positions[..], &velocities[..], &velocities))?;
        }
        assert!(positions.iter().all(|position| *position == Vec2::new(60.0, 0.0)));

        let fill = cx.function(|out: &mut [f64], value: f64| out.fill(value))?;
        with(cx, &fill, "local a = require 'ffi'.new('double[?]', 3) x(a, 2) assert(a[2] == 2)")
    });
}

#[test]
fn a_loan_can_span_calls() {
    in_every_mode(|cx| {
        let mut point = Vec2::default();
        let kept = cx.lend(&mut point, |cx, point| {
            cx.set_global("point", point)?;
            cx.eval::<()>("a", "point.x = 1").and_then(|()| cx.eval::<()>("b", "point.y = point.x + 1"))?;
            Ok(point.clone())
        })?;
        assert_eq!(point, Vec2::new(1.0, 2.0));
        assert_fails(cx.eval::<f32>("c", "return point.x"), Expired, "expired");
        assert_fails(cx.get_member::<f32>(&kept, "x"), Expired, "expired");
        assert_fails(cx.borrow::<Vec2>(&kept), Expired, "expired");
        Ok(())
    });
}
