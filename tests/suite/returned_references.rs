//! References that methods return, as views.

use std::cell::RefCell;
use std::collections::{BTreeMap, LinkedList};
use std::rc::Rc;

use trufa::{Foreign, Result, Scope, Value};

use crate::containers::{Point, Unit, create_unit};
use crate::hosting::{assert_outcomes, describe_outcome, in_every_mode};

#[derive(Foreign)]
struct Registry {
    units: Vec<Unit>,
    numbers: Vec<i64>,
    origin: Point,
    title: String,
    shared: Rc<Vec<i64>>,
    #[trufa(skip)]
    templates: BTreeMap<String, Unit>,
    /// No path leads into it.
    #[trufa(skip)]
    reserve: LinkedList<Unit>,
    #[trufa(skip)]
    cache: RefCell<Vec<i64>>,
}

#[trufa::methods]
impl Registry {
    fn get_unit(&self, index: usize) -> Option<&Unit> {
        self.units.get(index)
    }

    fn get_unit_mut(&mut self, index: usize) -> &mut Unit {
        &mut self.units[index]
    }

    fn find_unit(&mut self, name: &str) -> Option<&mut Unit> {
        self.units.iter_mut().find(|unit| unit.name == name)
    }

    fn get_template(&mut self, name: &str) -> Option<&mut Unit> {
        self.templates.get_mut(name)
    }

    fn get_reserve(&self) -> Option<&Unit> {
        self.reserve.front()
    }

    fn get_reserve_mut(&mut self) -> Option<&mut Unit> {
        self.reserve.front_mut()
    }

    fn get_range(&mut self, start: usize, end: usize) -> &mut [i64] {
        &mut self.numbers[start..end]
    }

    fn get_numbers(&self) -> &[i64] {
        &self.numbers
    }

    fn get_cache(&mut self) -> &mut [i64] {
        self.cache.get_mut()
    }

    fn get_unique(&mut self) -> &mut Vec<i64> {
        Rc::make_mut(&mut self.shared)
    }

    fn get_title(&self) -> &str {
        &self.title
    }

    fn get_subtitle(&self) -> Option<&str> {
        self.title.split_once(' ').map(|(_, subtitle)| subtitle)
    }

    fn get_first_number(&self) -> Option<&i64> {
        self.numbers.first()
    }

    #[trufa(getter)]
    fn home(&self) -> &Point {
        &self.origin
    }

    fn reallocate(&mut self) {
        (self.units, self.numbers) = (self.units.clone(), self.numbers.clone());
        (self.templates, self.reserve) = (self.templates.clone(), self.reserve.clone());
    }

    fn clear(&mut self) {
        (self.units, self.numbers, self.templates, self.reserve) = Default::default();
    }

    fn clear_cache(&self) {
        self.cache.take();
    }
}

fn create_registry() -> Registry {
    Registry {
        units: vec![create_unit("a", 10), create_unit("b", 20)],
        numbers: vec![1, 2, 3, 4],
        origin: Point { x: 1.0, y: 2.0 },
        title: "first second".into(),
        shared: Rc::new(vec![1]),
        templates: BTreeMap::from([("orc".into(), create_unit("orc", 30))]),
        reserve: LinkedList::from([create_unit("spare", 40)]),
        cache: RefCell::new(vec![5, 6]),
    }
}

#[test]
fn a_returned_reference_is_a_view() {
    assert_outcomes(
        create_registry,
        &[
            ("x:get_unit_mut(0).hp = 5 x:find_unit('b').hp = 6 return x.units[0].hp, x.units[1].hp", "5 6"),
            (
                "for i = 1, 300 do local unit = x:get_unit_mut(i % 2) unit.hp = unit.hp + 1 end return x.units[1].hp",
                "170",
            ),
            (
                "local unit = x:get_unit(1) x.units[1].hp = 7 return unit.hp, x:get_unit(2), x:find_unit('z')",
                "7 nil nil",
            ),
            ("x:get_template('orc').hp = 1 return x:get_template('orc').hp", "1"),
            ("x:get_reserve_mut().state.goal.x = 9 return x:get_reserve().state.goal.x", "9.0"),
            (
                "local range = x:get_range(1, 3) range[0] = 9 table.sort(range) return #range, table.unpack(x.numbers)",
                "2 1 3 9 4",
            ),
            ("return #x:get_numbers(), #x:get_range(4, 4), x:get_first_number()", "4 0 1"),
            ("x.numbers = x:get_range(0, 2) return table.unpack(x.numbers)", "1 2"),
            ("return x:get_title(), x:get_subtitle(), x.home.y", "first second second 2.0"),
            (
                "table.insert(x.units, x:get_reserve()) x.units[0] = x:get_reserve() return x.units[0].name, x.units[2].name",
                "spare spare",
            ),
            (
                "x:get_unit(0).hp = 5",
                "UnsupportedMessage: attempt to write to read-only member 'hp' of const struct Unit",
            ),
            ("x:get_numbers()[0] = 5", "UnsupportedMessage: attempt to write to a read-only 'const i64'"),
            (
                "return x:get_range(1, 3)[2]",
                "InvalidIndex: index 2 is out of bounds for 'i64 [?]' (length 2, indices 0 to 1)",
            ),
            ("table.insert(x:get_range(0, 4), 1)", "UnsupportedMessage: the length of 'i64 [?]' is fixed"),
        ],
    );
}

#[test]
fn a_returned_reference_follows_its_path() {
    assert_outcomes(
        create_registry,
        &[
            (
                "local a, b = x:get_unit_mut(0), x:find_unit('b') x:reallocate() a.hp, b.hp = 1, 2 return x.units[0].hp, x.units[1].hp",
                "1 2",
            ),
            ("local orc = x:get_template('orc') x:reallocate() orc.hp = 1 return x:get_template('orc').hp", "1"),
            ("local range = x:get_range(2, 4) x:reallocate() range[1] = 9 return x.numbers[3]", "9"),
            (
                "local unit = x:get_unit(1) x:clear() return unit.hp",
                "Expired: attempt to use an expired 'const i32': Registry.units[1].hp no longer exists (last changed by Registry:clear())",
            ),
            (
                "local range = x:get_range(2, 4) table.remove(x.numbers) return range[1]",
                "Expired: attempt to use an expired 'i64 [?]': Registry.numbers[2] no longer exists (last changed by table.remove)",
            ),
        ],
    );
}

#[test]
fn a_reference_without_a_path_expires_at_the_next_change() {
    let format_expiry = |ty: &str| {
        format!(
            "Expired: attempt to use an expired '{ty}': a method returned it, and its receiver has been changed or \
             borrowed since"
        )
    };
    assert_outcomes(
        create_registry,
        &[
            ("local unit = x:get_reserve() x:get_title() x.origin.x = 5 return unit.name", "spare"),
            ("local unit = x:get_reserve_mut() unit.name = 'new' unit:stop() return unit.name, unit.target", "new nil"),
            ("local unit = x:get_reserve() x:reallocate() return unit.hp", &format_expiry("const i32")),
            ("local goal = x:get_reserve_mut().state.goal x:clear() goal.x = 1", &format_expiry("f64")),
            // A shared borrow can free what an exclusive one returned.
            ("local cache = x:get_cache() x:clear_cache() return cache[0]", &format_expiry("i64 [?]")),
            // A clone of the `Rc` must not see writes through the exclusive reference.
            ("local unique = x:get_unique() pcall(trufa.copy, x) unique[0] = 2", &format_expiry("i64 [?]")),
        ],
    );
    in_every_mode(|cx| {
        let mut registry = create_registry();
        assert_eq!(describe_outcome(cx, &mut registry, "kept = x:get_reserve() return kept.hp"), "40");
        registry.reserve.clear();
        assert_eq!(describe_outcome(cx, &mut registry, "return kept.hp"), format_expiry("const i32"));
        Ok(())
    });
}

#[test]
fn a_borrowed_result_locks_its_receiver() {
    in_every_mode(|cx| {
        let hold = cx.function(|cx: &mut Scope, _: &Unit, body: Value| -> Result<()> { cx.call(&body, ()) })?;
        cx.set_global("hold", hold)?;
        for getter in ["get_unit(0)", "get_template('orc')", "get_reserve()", "get_reserve_mut()"] {
            assert_eq!(
                describe_outcome(cx, &mut create_registry(), &format!("hold(x:{getter}, function() x:clear() end)")),
                "Borrowed: calling 'clear' on bad self (attempt to use a 'struct Registry' that the host has borrowed)",
                "{getter}"
            );
        }
        Ok(())
    });
}
