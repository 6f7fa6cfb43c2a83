//! Ordinary code on the host's containers: views that survive changes, assignment, the `table` library and value semantics.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;

use trufa::Foreign;

use crate::hosting::{assert_outcomes, describe_outcome, in_every_mode};

#[derive(Foreign, Clone, Copy, Debug, Default, PartialEq)]
pub struct Point {
    pub x: f64,
    pub y: f64,
}

#[derive(Foreign, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Handle {
    pub index: u32,
    pub generation: u16,
}

impl fmt::Display for Handle {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "#{}v{}", self.index, self.generation)
    }
}

#[derive(Foreign, Clone, Debug, PartialEq)]
pub enum State {
    Idle,
    Walk { goal: Point, speed: f64 },
    Say(String),
}

#[derive(Foreign, Clone, Debug, PartialEq)]
pub struct Unit {
    pub name: String,
    pub hp: i32,
    pub position: Point,
    pub target: Option<Point>,
    pub state: State,
}

pub fn create_unit(name: &str, hp: i32) -> Unit {
    let state = State::Walk { goal: Point { x: 1.0, y: 2.0 }, speed: 3.0 };
    Unit { name: name.into(), hp, position: Point::default(), target: Some(Point { x: 5.0, y: 6.0 }), state }
}

/// It can be moved, but neither cloned nor built by a script.
#[derive(Foreign, Debug)]
pub struct Item {
    pub id: u8,
    #[trufa(skip)]
    pub secret: String,
}

#[trufa::methods]
impl Item {
    fn get_secret(&self) -> &str {
        &self.secret
    }
}

#[derive(Foreign)]
struct World {
    units: Vec<Unit>,
    numbers: Vec<i64>,
    names: Vec<String>,
    queue: VecDeque<i64>,
    points: Vec<Point>,
    corners: [i64; 3],
    items: Vec<Item>,
    stash: Vec<Item>,
    hand: Option<Box<Item>>,
    belt: Option<Box<Item>>,
    named: BTreeMap<String, Unit>,
    handles: Vec<Handle>,
    damage: Vec<i32>,
    #[trufa(readonly)]
    history: Vec<i64>,
}

#[trufa::methods]
impl World {
    /// Reallocates `units`.
    fn emit_damage(&mut self, amount: i32) {
        self.damage.push(amount);
        self.units = self.units.clone();
    }

    fn clear(&mut self) {
        self.units.clear();
    }

    fn copy_hp(&mut self, unit: &Unit) {
        self.damage.push(unit.hp);
    }

    fn add_unit(&mut self, unit: Unit) {
        self.units.push(unit);
    }
}

#[trufa::methods]
impl World {
    fn count_units(&self) -> usize {
        self.units.len()
    }
}

#[trufa::methods]
impl Unit {
    fn stop(&mut self) {
        (self.target, self.state) = (None, State::Idle);
    }

    fn absorb(&mut self, other: &Unit) {
        self.hp += other.hp;
    }
}

fn create_world() -> World {
    let create_item = |id| Item { id, secret: format!("secret{id}") };
    // The deque's elements wrap around the end of its buffer.
    let mut queue = VecDeque::from([1, 2]);
    queue.push_front(3);
    World {
        units: vec![create_unit("a", 30), create_unit("b", 10), create_unit("c", 20)],
        numbers: vec![3, 1, 2],
        names: vec!["b".into(), "c".into(), "a".into()],
        queue,
        points: vec![Point { x: 1.0, y: 2.0 }, Point { x: 3.0, y: 4.0 }],
        corners: [3, 1, 2],
        items: vec![create_item(2), create_item(1)],
        stash: vec![create_item(7)],
        hand: Some(create_item(8).into()),
        belt: Some(create_item(9).into()),
        named: BTreeMap::from([("boss".into(), create_unit("boss", 99)), ("pet".into(), create_unit("pet", 5))]),
        handles: [(1, 2), (3, 4), (1, 2)].map(|(index, generation)| Handle { index, generation }).into(),
        damage: Vec::new(),
        history: vec![2, 1],
    }
}

#[test]
fn a_view_survives_changes_while_its_path_exists() {
    assert_outcomes(
        create_world,
        &[
            (
                "for _, unit in ipairs(x.units) do x:emit_damage(unit.hp) unit.hp = unit.hp + 1 end
                 return table.concat(x.damage, ','), x.units[2].hp, x:count_units()",
                "30,10,20 21 3",
            ),
            (
                "local unit = x.units[1] for _ = 1, 300 do x:emit_damage(1) unit.hp = unit.hp + 1 end
                 return x.units[1].hp, #x.damage",
                "310 300",
            ),
            (
                "local goal, target = x.units[2].state.goal, x.units[2].target x:emit_damage(1) goal.x, target.y = 7, 8
                 return x.units[2].state.goal.x, x.units[2].target.y",
                "7.0 8.0",
            ),
            (
                "local boss = x.named.boss for i = 1, 40 do x.named['a' .. i] = boss end boss.hp = 1
                 return x.named.boss.hp, x.named.a40.hp, #x.named",
                "1 99 42",
            ),
            ("local units = x.units x:clear() return #units", "0"),
            ("local unit = x.units[0] table.remove(x.units, 0) return unit.name", "b"),
            ("local unit = x.units[0] x:clear() x:add_unit(x.named.pet) return unit.name", "pet"),
        ],
    );
}

#[test]
fn an_expired_view_names_its_path_and_the_change() {
    assert_outcomes(
        create_world,
        &[
            (
                "local unit = x.units[1] x:clear() return unit.hp",
                "Expired: attempt to use an expired 'i32': World.units[1].hp no longer exists (last changed by World:clear())",
            ),
            (
                "local unit = x.units[1] x:clear() unit.hp = 1",
                "Expired: attempt to use an expired 'i32': World.units[1].hp no longer exists (last changed by World:clear())",
            ),
            (
                "local position = x.units[2].position table.remove(x.units) return position.x",
                "Expired: attempt to use an expired 'f64': World.units[2].position.x no longer exists (last changed by table.remove)",
            ),
            (
                "local goal = x.units[0].state.goal x.units[0]:stop() return goal.x",
                "Expired: attempt to use an expired 'f64': World.units[0].state.goal.x no longer exists (last changed by Unit:stop())",
            ),
            (
                "local target = x.units[0].target x.units[0].target = nil return target.x",
                "Expired: attempt to use an expired 'f64': World.units[0].target.x no longer exists (last changed by an assignment)",
            ),
            (
                "local boss = x.named.boss x.named.boss = nil boss:stop()",
                "Expired: calling 'stop' on bad self (attempt to use an expired 'struct Unit': World.named[\"boss\"] no longer exists (last changed by an assignment))",
            ),
        ],
    );
}

#[test]
fn a_view_works_again_when_its_root_is_lent_again() {
    in_every_mode(|cx| {
        let (mut world, mut other) = (create_world(), create_world());
        assert_eq!(describe_outcome(cx, &mut world, "kept = x.units[2] return kept.name"), "c");
        assert_eq!(
            describe_outcome(cx, &mut other, "return kept.name"),
            "Expired: attempt to use an expired 'String' (its loan has ended)"
        );
        world.units = vec![create_unit("d", 1), create_unit("e", 2), create_unit("f", 3)];
        assert_eq!(describe_outcome(cx, &mut world, "kept.hp = 4 return kept.name"), "f");
        assert_eq!(
            describe_outcome(cx, &world, "kept.hp = 5"),
            "UnsupportedMessage: attempt to write to a read-only 'i32'"
        );
        assert_eq!(describe_outcome(cx, &world, "shared = x.units[0] return shared.name"), "d");
        assert_eq!(
            describe_outcome(cx, &mut world, "shared.hp = 5"),
            "Expired: attempt to use an expired 'i32' (its loan has ended)"
        );
        assert_eq!(world.units.pop().map(|unit| unit.hp), Some(4));
        assert_eq!(
            describe_outcome(cx, &mut world, "return kept.name"),
            "Expired: attempt to use an expired 'String': World.units[2].name no longer exists (changed by the host between loans)"
        );
        Ok(())
    });
}

#[test]
fn multiple_assignment_swaps_and_rotates() {
    assert_outcomes(
        create_world,
        &[
            ("local v = x.units v[0], v[1] = v[1], v[0] return v[0].name, v[0].hp, v[1].name, v[1].hp", "b 10 a 30"),
            ("local v = x.points for _ = 1, 301 do v[0], v[1] = v[1], v[0] end return v[0].x, v[1].x", "3.0 1.0"),
            ("local v, i = x.units, 1 v[i], v[i] = v[i], v[i] return v[1].name", "b"),
            ("local v = x.units v[0], v[1], v[2] = v[1], v[2], v[0] return v[0].name, v[1].name, v[2].name", "b c a"),
            ("local v = x.units local a, b = v[0], v[1] v[0], v[1] = b, a return v[0].name, v[1].name", "b a"),
            (
                "local v = x.items v[0], v[1] = v[1], v[0] return v[0]:get_secret(), v[1]:get_secret()",
                "secret1 secret2",
            ),
            ("x.items[0], x.stash[0] = x.stash[0], x.items[0] return x.items[0].id, x.stash[0].id", "7 2"),
            ("x.items, x.stash = x.stash, x.items return #x.items, #x.stash, x.items[0].id", "1 2 7"),
            ("x.hand, x.belt = x.belt, x.hand return x.hand.id, x.belt.id", "9 8"),
            ("x.hand, x.items[0] = x.items[0], x.hand return x.hand.id, x.items[0].id", "2 8"),
            ("x.named.boss, x.named.pet = x.named.pet, x.named.boss return x.named.boss.hp, x.named.pet.hp", "5 99"),
            ("local m = x.named m.new, m.pet = m.pet, m.new return m.new.hp, m.pet", "5 nil"),
            (
                "local u = x.units[0] u.position, u.target = u.target, u.position return u.position.x, u.target.x",
                "5.0 0.0",
            ),
            ("local t = { x.units[0], x.units[1] } t[1], t[2] = t[2], t[1] return t[1].name, x.units[0].name", "b a"),
            ("local v = x.items pcall(function() v[0], v[1] = v[1], nil end) return #v, v[0].id, v[1].id", "2 2 1"),
            (
                "x.items[0], x.hand = x.hand, nil",
                "UnsupportedType: 'struct Item' cannot be copied, which this assignment requires",
            ),
            // A value that cannot be copied is not removed before its own store is refused.
            (
                "local is_done = pcall(function() x.items[0], x.hand = x.hand, nil end) return is_done, x.hand.id",
                "false 8",
            ),
        ],
    );
}

#[test]
fn an_incomplete_initializer_is_refused() {
    assert_outcomes(
        create_world,
        &[
            ("x.points[0] = { x = 1 }", "UnsupportedType: missing member 'y' in the value for 'struct Point'"),
            ("x.points[0] = { 1 }", "UnsupportedType: missing member 'y' in the value for 'struct Point'"),
            ("x.points[0] = {}", "UnsupportedType: missing member 'x' in the value for 'struct Point'"),
            ("x.corners = { 1, 2 }", "UnsupportedType: missing element 3 in the value for 'i64 [3]'"),
            ("x.units[0].target = { x = 1 }", "UnsupportedType: member 'y': number expected, got nil"),
            ("table.insert(x.points, { y = 1 })", "UnsupportedType: member 'x': number expected, got nil"),
            ("pcall(function() x.points[0] = { x = 9 } end) return x.points[0].x, x.points[0].y", "1.0 2.0"),
            ("x.points[0], x.points[1] = { x = 9, y = 8 }, { 7, 6 } return x.points[0].y, x.points[1].y", "8.0 6.0"),
        ],
    );
}

#[test]
fn the_table_library_works_on_lists_from_index_zero() {
    for list in ["x.numbers", "x.queue"] {
        let cases = [
            ("table.insert(v, 4)", "3,1,2,4"),
            ("table.insert(v, 0, 4)", "4,3,1,2"),
            ("table.insert(v, 3, 4)", "3,1,2,4"),
            ("v[#v] = 4 v[#v] = 5", "3,1,2,4,5"),
            ("assert(table.remove(v) == 2)", "3,1"),
            ("assert(table.remove(v, 0) == 3)", "1,2"),
            ("for _ = 1, 3 do table.remove(v) end assert(table.remove(v) == nil)", ""),
            ("table.sort(v)", "1,2,3"),
            ("table.sort(v, function(a, b) return a > b end)", "3,2,1"),
            ("table.move(v, 1, 2, 0)", "1,2,2"),
            ("table.move(v, 0, 2, 1)", "3,3,1,2"),
            ("table.move(v, 0, 2, 3)", "3,1,2,3,1,2"),
            ("table.move({ 7, 8 }, 1, 2, #v, v)", "3,1,2,7,8"),
            ("v = table.move(v, 0, 2, 1, {})", "3,1,2"),
            ("v = { table.unpack(v) }", "3,1,2"),
            ("v = { table.unpack(v, 1) }", "1,2"),
            ("v = { table.concat(v, '-', 1, 2) }", "1-2"),
            ("local t = {} for i, n in ipairs(v) do t[#t + 1] = i .. '=' .. n end v = t", "0=3,1=1,2=2"),
            ("for i = 1, 300 do v[#v] = i end for _ = 1, 301 do table.remove(v, 0) end", "299,300"),
            ("table.insert(v, 4, 1)", "UnsupportedType: bad argument #2 to 'insert' (position out of bounds)"),
            ("table.insert(v, -1, 1)", "UnsupportedType: bad argument #2 to 'insert' (position out of bounds)"),
            ("table.remove(v, 4)", "UnsupportedType: bad argument #2 to 'remove' (position out of bounds)"),
            ("table.insert(v, 'text')", "UnsupportedType: number expected, got string"),
        ]
        .map(|(source, expected)| (format!("local v = {list} {source} return table.concat(v, ',')"), expected));
        assert_outcomes(create_world, &cases.each_ref().map(|(source, expected)| (source.as_str(), *expected)));
    }
    assert_outcomes(
        create_world,
        &[
            ("table.sort(x.names) table.insert(x.names, 'd') return table.concat(x.names)", "abcd"),
            ("table.sort(x.corners) return table.unpack(x.corners)", "1 2 3"),
            (
                "table.sort(x.units, function(a, b) return a.hp < b.hp end)
                 return x.units[0].name, x.units[1].name, x.units[2].name",
                "b c a",
            ),
            ("table.sort(x.items, function(a, b) return a.id < b.id end) return x.items[0]:get_secret()", "secret1"),
            ("table.insert(x.units, 0, x.units[2]) return #x.units, x.units[0].name, x.units[3].name", "4 c c"),
            ("table.move(x.units, 0, 2, 1) return x.units[1].name, x.units[2].name, x.units[3].name", "a b c"),
            (
                "local first = math.mininteger table.move(x.numbers, first, first + 1, first + 1)",
                "InvalidIndex: index -9223372036854775807 is out of bounds for 'i64 [?]' (length 3, indices 0 to 2)",
            ),
            ("x.numbers[4] = 1", "InvalidIndex: index 4 is out of bounds for 'i64 [?]' (length 3, indices 0 to 2)"),
            ("table.insert(x.corners, 1)", "UnsupportedMessage: the length of 'i64 [3]' is fixed"),
            ("table.insert(x.history, 1)", "UnsupportedMessage: attempt to write to a read-only 'const i64 [?]'"),
            ("table.remove(x.history)", "UnsupportedMessage: attempt to write to a read-only 'const i64 [?]'"),
            ("table.sort(x.history)", "UnsupportedMessage: attempt to write to a read-only 'const i64 [?]'"),
        ],
    );
}

#[test]
fn a_removed_element_belongs_to_the_script() {
    assert_outcomes(
        create_world,
        &[
            (
                "local unit = table.remove(x.units, 0) x:clear() collectgarbage() unit.hp = unit.hp + 1
                 return unit.name, unit.hp, unit.state.goal.y",
                "a 31 2.0",
            ),
            ("table.insert(x.stash, table.remove(x.items)) return #x.items, x.stash[1]:get_secret()", "1 secret1"),
            ("x.stash[#x.stash] = table.remove(x.items, 0) return x.stash[1]:get_secret()", "secret2"),
            (
                "local item = table.remove(x.items) table.insert(x.stash, item) return item.id",
                "Expired: attempt to use an expired 'u8' (it has been moved, or its loan has ended)",
            ),
            (
                "table.insert(x.stash, x.items[0])",
                "UnsupportedType: cannot make a 'Item' of a cdata value; only the host can",
            ),
        ],
    );
    in_every_mode(|cx| {
        assert_eq!(describe_outcome(cx, &mut create_world(), "kept = table.remove(x.items) return #x.items"), "1");
        assert_eq!(cx.eval::<String>("later", "return kept:get_secret()")?, "secret1");
        Ok(())
    });
}

#[test]
fn a_comparator_that_changes_the_list_loses_no_element() {
    assert_outcomes(
        create_world,
        &[
            (
                "table.sort(x.units, function(a, b) x:emit_damage(1) return a.hp < b.hp end)
                 return x.units[0].name, x.units[1].name, x.units[2].name",
                "b c a",
            ),
            (
                "table.sort(x.numbers, function(a, b) table.insert(x.numbers, 9) return a < b end)",
                "Runtime: the list changed its length during sorting",
            ),
            (
                "table.sort(x.queue, function(a, b) table.insert(x.queue, 9) return a < b end)",
                "Runtime: the list changed its length during sorting",
            ),
            (
                "table.sort(x.units, function() x:clear() return false end)",
                "InvalidIndex: index 1 is out of bounds for 'struct Unit [?]' (no elements)",
            ),
            (
                "local calls = 0
                 pcall(table.sort, x.names, function(a, b) calls = calls + 1 assert(calls < 2) return a < b end)
                 return table.concat(x.names)",
                "bca",
            ),
        ],
    );
}

#[test]
fn arguments_that_alias_are_refused() {
    assert_outcomes(
        create_world,
        &[
            (
                "x.units[0]:absorb(x.units[0])",
                "Borrowed: bad argument #1 to 'absorb' (attempt to use a 'struct Unit' that the host has borrowed)",
            ),
            (
                "local old = x.units[0] x:emit_damage(1) x.units[0]:absorb(old)",
                "Borrowed: bad argument #1 to 'absorb' (attempt to use a 'struct Unit' that the host has borrowed)",
            ),
            (
                "x:copy_hp(x.named.boss)",
                "Borrowed: bad argument #1 to 'copy_hp' (attempt to use a 'struct Unit' that the host has borrowed)",
            ),
            ("x:copy_hp(trufa.copy(x.units[0])) return x.damage[0]", "30"),
            ("x:add_unit(x.units[0]) return x.units[3].name", "a"),
            ("x.units[0]:absorb(x.units[1]) x.units[0]:absorb(x.named.pet) return x.units[0].hp", "45"),
        ],
    );
}

#[test]
fn views_compare_print_and_iterate_as_values() {
    assert_outcomes(
        create_world,
        &[
            ("local h = x.handles return h[0] == h[2], h[0] == h[1], h[0] ~= h[1], h[0] == x.points[0]", "true false true false"),
            ("return x.units[0].state == x.units[1].state, x.units[0] == x.units[1]", "true false"),
            ("return x.items[0] == x.items[0], x.items[0] == x.items[1]", "true false"),
            ("local old = x.items[0] for _ = 1, 2 do table.insert(x.items, table.remove(x.stash) or table.remove(x.items)) end
              return old == x.items[0]", "true"),
            ("return x.handles[1], x.points[0]", "#3v4 Point { x: 1.0, y: 2.0 }"),
            ("return x.units[0].state", "Walk { goal: Point { x: 1.0, y: 2.0 }, speed: 3.0 }"),
            // `Debug` would show the hidden field.
            ("return (tostring(x.items[0]):gsub('0x%x+', 'address'))", "cdata<struct Item>: address"),
            ("local t = {} for k, v in pairs(x.points[1]) do t[#t + 1] = k .. '=' .. v end return table.unpack(t)", "x=3.0 y=4.0"),
            ("local t = {} for k in pairs(x.items[0]) do t[#t + 1] = k end return table.unpack(t)", "id"),
            ("local t = {} for k in pairs(x.units[0].state) do t[#t + 1] = k end return table.unpack(t)", "variant goal speed"),
            (
                "x.units[0]:stop() local t = {} for k in pairs(x.units[0]) do t[#t + 1] = k end return table.unpack(t)",
                "name hp position state",
            ),
        ],
    );
}

#[test]
fn copies_and_keys_outlive_their_views() {
    assert_outcomes(
        create_world,
        &[
            ("local copy = trufa.copy(x.units[0]) copy.hp = 1 local hp = x.units[0].hp x:clear() return copy.name, copy.hp, hp", "a 1 30"),
            ("local copy = trufa.copy(x.points[0]) x.points[0].x = 9 return copy.x", "1.0"),
            ("local copy = trufa.copy(x.history) table.insert(copy, 5) return table.concat(copy, ','), #x.history", "2,1,5 2"),
            ("local copy = trufa.copy(x.named) x.named.boss = nil return copy.boss.hp", "99"),
            ("local t = {} return trufa.copy(1), trufa.key('a'), trufa.copy(t) == t", "1 a true"),
            (
                "local counts = {}
                 for _, handle in ipairs(x.handles) do local key = trufa.key(handle) counts[key] = (counts[key] or 0) + 1 end
                 collectgarbage()
                 return counts[trufa.key(x.handles[0])], counts[trufa.key(x.handles[1])]",
                "2 1",
            ),
            ("return rawequal(trufa.key(x.points[0]), trufa.key(trufa.copy(x.points[0])))", "true"),
            ("local key = trufa.key(x.handles[1]) x.handles[0] = key return key, x.handles[0], key == x.handles[0]", "#3v4 #3v4 true"),
            ("trufa.key(x.handles[0]).index = 5", "UnsupportedMessage: attempt to write to read-only member 'index' of const struct Handle"),
            ("trufa.copy(x.items[0])", "UnsupportedType: bad argument #1 to 'copy' ('struct Item' cannot be copied)"),
            (
                "trufa.key(x.units[0])",
                "UnsupportedType: bad argument #1 to 'key' ('struct Unit' is neither plain data nor `Hash` and `Eq`)",
            ),
        ],
    );
}

/// Its hash leaves out `version`.
#[derive(Foreign, Clone, PartialEq, Eq)]
struct Asset {
    id: u32,
    version: u32,
}

impl std::hash::Hash for Asset {
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        self.id.hash(hasher);
    }
}

#[test]
fn unequal_values_never_share_a_key() {
    let source = "local trufa = require 'trufa' local first = trufa.key(x[0])
                  assert(rawequal(first, trufa.key(x[1]))) return trufa.key(x[2]), first";
    let expected = "UnsupportedType: bad argument #1 to 'key' \
                    ('struct Asset' has unequal values whose `Hash` is the same, so it cannot be a key)";
    in_every_mode(|cx| {
        assert_eq!(describe_outcome(cx, &mut [1, 1, 2].map(|version| Asset { id: 7, version }), source), expected);
        Ok(())
    });
}

#[derive(Foreign, Default)]
struct Node {
    value: i64,
    left: Option<Box<Node>>,
    right: Option<Box<Node>>,
    children: Vec<Node>,
}

fn create_tree() -> Node {
    let create_node = |value, left: Option<Node>| Node { value, left: left.map(Box::new), ..Node::default() };
    Node {
        right: Some(create_node(4, None).into()),
        ..create_node(1, Some(create_node(2, Some(create_node(3, None)))))
    }
}

#[test]
fn a_recursive_value_can_be_assigned_into_itself() {
    assert_outcomes(
        create_tree,
        &[
            (
                "x.left = x return x.left.value, x.left.left.value, x.left.left.left.value, x.left.right.value",
                "1 2 3 4",
            ),
            ("x.left = x.left return x.left.value", "2"),
            ("x.left = x.left.left return x.left.value, x.left.left", "3 nil"),
            ("x.left.left = x.left return x.left.left.value, x.left.left.left.value", "2 3"),
            ("x.left, x.right = x.right, x.left return x.left.value, x.right.value, x.right.left.value", "4 2 3"),
            ("local n = x.left n.left, n.right = n.right, n.left return n.left, n.right.value", "nil 3"),
            ("x.left, x.left.left = x.left.left, x.left return x.left.value, x.left.left", "3 nil"),
            (
                "table.insert(x.children, x) table.insert(x.children, x) return #x.children, #x.children[1].children",
                "2 1",
            ),
            ("local n = trufa.copy(x) table.insert(n.children, n) return #n.children, n.children[0].left.value", "1 2"),
            (
                "for _ = 1, 1000 do x.left = x.left.left x.left = { value = 0, left = x.left, children = {} } end return x.left.left.value",
                "3",
            ),
        ],
    );
}

/// Dropping or cloning a value recurses once for each level.
#[test]
fn no_operation_nests_a_recursive_value_without_bound() {
    for step in [
        "x.left = x",
        "x.left = { value = 0, left = x.left, children = {} }",
        "local n = trufa.copy(leaf) table.insert(n.children, table.remove(x.children) or leaf) table.insert(x.children, n)",
        "x.right = leaf x.right.left = leaf x.left, x.right.left = x.right.left, x.left x.left, x.right = x.right, x.left",
    ] {
        let source = format!("local leaf = trufa.copy(x.right) x.right = nil for _ = 1, 2000 do {step} end");
        let outcome = describe_outcome(&mut trufa::Context::new(), &mut create_tree(), &source);
        assert!(outcome.starts_with("UnsupportedType: ") && outcome.contains("nested too deeply"), "{step}: {outcome}");
    }
}
