use std::collections::HashMap;

use super::*;

fn random(state: &mut u64) -> u64 {
    *state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
    *state >> 33
}

#[test]
fn a_table_agrees_with_a_map_while_the_collector_runs() {
    let mut heap = Heap::new();
    heap.pacing.stress = true;
    let (table, mut model, mut seed) = (heap.new_table(), HashMap::new(), 1);
    for step in 0..60_000 {
        let number = random(&mut seed) % 600;
        let key = match number % 4 {
            0 => heap.new_string(format!("key{number}")).into(),
            1 if number < 100 => heap.permanent_name(format!("name{number}")).into(),
            _ => Value::int(number as i64 / 2 - 20),
        };
        let text = (!random(&mut seed).is_multiple_of(3)).then(|| format!("value{step}"));
        let value = text.as_ref().map(|text| heap.new_string(text)).into();
        table.raw_set(&mut heap, key, value).unwrap();
        model.insert(format!("{key:?}"), text);
        if step % 50 == 0 {
            heap.collect_step(&|marker| marker.object(table.erase()));
            let border = table.len();
            assert!((border == 0 || !table.get_int(border).is_nil()) && table.get_int(border + 1).is_nil());
        }
    }
    let text = |value: Value| value.as_string().map(|string| string.to_string());
    let found: HashMap<_, _> = table.entries().map(|(key, value)| (format!("{key:?}"), text(value))).collect();
    model.retain(|_, value| value.is_some());
    assert_eq!(found, model);
    assert!(table.entries().all(|(key, value)| table.raw_get(key).is(value)));
}

#[test]
fn the_count_returns_to_where_it_was() {
    let mut heap = Heap::new();
    heap.collect_all(&|_| {});
    let before = heap.object_bytes();
    let table = heap.new_table();
    for index in 1..10_000 {
        let value = heap.new_string("xy".repeat(index % 350)).into();
        table.set_int(&mut heap, index as i64 * (1 + index as i64 % 2), value).unwrap();
    }
    assert!(heap.object_bytes() > before + 3_000_000);
    heap.collect_all(&|_| {});
    assert_eq!(heap.object_bytes(), before);
}

#[test]
fn tables_with_the_same_names_share_a_shape() {
    let mut heap = Heap::new();
    let (x, y) = (heap.new_string("x"), heap.new_string("y"));
    let mut make = |names: [Gc<Str>; 2]| {
        let table = heap.new_table();
        names.into_iter().for_each(|name| table.set_name(&mut heap, name, Value::TRUE).unwrap());
        table.shape()
    };
    let shape = make([x, y]);
    assert!(shape == make([x, y]) && shape != make([y, x]));
}

#[test]
fn a_full_collection_lets_go_of_code_that_assumed_something_dead() {
    struct Code(std::cell::Cell<bool>);

    impl Dependent for Code {
        fn invalidate(&self, _: Aspect) {
            self.0.set(false);
        }

        fn is_valid(&self) -> bool {
            self.0.get()
        }
    }

    let (mut heap, code) = (Heap::new(), std::rc::Rc::new(Code(true.into())) as std::rc::Rc<dyn Dependent>);
    let (lasting, dying) = (heap.new_table().erase(), heap.new_table().erase());
    for (object, aspect) in [(lasting, Aspect::Metatable), (lasting, Aspect::Existence), (dying, Aspect::Existence)] {
        heap.assume(object, aspect, &code);
    }
    heap.collect_all(&|marker| marker.object(lasting));
    assert_eq!((code.is_valid(), std::rc::Rc::strong_count(&code)), (false, 1));
}

#[test]
#[cfg(trufa_asan)]
fn what_is_freed_is_poisoned_until_it_is_handed_out_again() {
    use crate::sanitizer::is_poisoned;
    let mut heap = Heap::new();
    let [dead, kept, next] = [(); 3].map(|()| heap.new_table());
    let (address, last_byte) = (dead.address(), kept.address() - 1);
    assert!(!is_poisoned(address) && !is_poisoned(last_byte));
    heap.collect_all(&|marker| marker.object(kept.erase()));
    assert!(is_poisoned(address) && is_poisoned(last_byte) && !is_poisoned(kept.address()));
    assert!((0..100).any(|_| heap.new_table().address() == address));
    assert!(!is_poisoned(address) && is_poisoned(next.address()));

    let run = heap.allocate_values(3).unwrap();
    assert!(!is_poisoned(run.wrapping_add(2).addr()) && is_poisoned(run.wrapping_add(3).addr()));
    #[allow(unsafe_code)]
    // SAFETY: the run was just allocated with this length.
    unsafe {
        heap.free_values(run, 3)
    };
    assert!(is_poisoned(run.addr()));
}

fn create_weak_table(heap: &mut Heap, mode: &str) -> Gc<Table> {
    let (table, metatable, mode) = (heap.new_table(), heap.new_table(), heap.new_string(mode));
    metatable.set_name(heap, heap.names.event(Event::Mode), mode.into()).unwrap();
    table.set_metatable(heap, Some(metatable));
    table
}

#[test]
fn a_weak_table_is_scanned_in_slices_and_cleared_in_one() {
    const ENTRY_COUNT: usize = 20_000;
    for mode in ["k", "v", "kv"] {
        let mut heap = Heap::new();
        heap.pacing.mode = Mode::Incremental;
        let table = create_weak_table(&mut heap, mode);
        for _ in 0..ENTRY_COUNT {
            let (key, value) = (heap.new_table(), heap.new_table());
            table.raw_set(&mut heap, key.into(), value.into()).unwrap();
        }
        // Only the table is reachable, so every slice before the clearing is one of its scan.
        let mut slice_count = 0;
        while table.entries().count() == ENTRY_COUNT {
            heap.collect_slice(&|marker| marker.object(table.erase()), 1 << 10);
            slice_count += 1;
        }
        assert!(slice_count > 10, "mode {mode} took {slice_count} slices");
        assert_eq!(table.entries().count(), 0);
    }
}

#[test]
fn weak_tables_keep_what_is_reachable_while_they_change_between_slices() {
    const SLOT_COUNT: u64 = 3000;
    for mode in [Mode::Incremental, Mode::Generational] {
        let (mut heap, mut seed) = (Heap::new(), 1);
        (heap.pacing.mode, heap.pacing.stress) = (mode, true);
        let [strong, cache, private] = ["", "v", "k"].map(|mode| create_weak_table(&mut heap, mode));
        let roots =
            |marker: &mut Marker| [strong, cache, private].iter().for_each(|table| marker.object(table.erase()));
        // The cache's keys are in its array part and in its hash part.
        let get_cache_key = |index: i64| if index % 2 == 0 { Value::int(index / 2) } else { Value::int(-index) };
        let assert_intact = |object: Value, index: i64| {
            let state = private.raw_get(object).as_table().expect("a reachable key keeps its entry");
            assert!(state.get_int(1).is(object) && state.get_int(2).as_int() == Some(index));
        };
        for step in 0..100_000 {
            let index = (random(&mut seed) % SLOT_COUNT) as i64 + 1;
            let (held, cached) = (strong.get_int(index), cache.raw_get(get_cache_key(index)));
            assert!(held.is_nil() || held.is(cached));
            if !cached.is_nil() {
                assert_intact(cached, index);
            }
            let kept = match random(&mut seed) % 4 {
                0 => {
                    let object = heap.new_table().into();
                    let state = heap.new_sequence(&[object, Value::int(index)]).unwrap();
                    private.raw_set(&mut heap, object, state.into()).unwrap();
                    cache.raw_set(&mut heap, get_cache_key(index), object).unwrap();
                    object
                }
                // This resurrects an object that may be a candidate already.
                1 => cached,
                _ => Value::NIL,
            };
            strong.set_int(&mut heap, index, kept).unwrap();
            if step % 40 == 0 {
                heap.collect_slice(&roots, 1 << 18);
            }
        }
        heap.collect_all(&roots);
        strong.entries().for_each(|(index, object)| assert_intact(object, index.as_int().unwrap()));
        assert_eq!([cache.entries().count(), private.entries().count()], [strong.entries().count(); 2]);
    }
}
