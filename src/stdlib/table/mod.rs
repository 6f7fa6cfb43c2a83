//! The `table` library. A table without a metatable is worked on in its array part; anything else goes through Lua's
//! indexing, one element at a time.

mod native;
mod quicksort;
mod sort;

use std::ops::Range;

use super::Grants;
use super::buffer::Buffer;
use super::support::{CallExt, TOO_MANY_RESULTS, put, table_of};
use crate::heap::{Event, Gc, Table, Value};
use crate::runtime::{Call, Result, Returned, Vm};
use crate::stdlib::support::library_entry;

/// Copying this many elements takes about a millisecond, after which it is time to look for a stop.
const SLICE: usize = 1 << 18;

pub fn open(vm: &mut Vm, _: Grants) -> Result<Gc<Table>> {
    let functions = [
        library_entry!("table.concat", concat),
        library_entry!("table.insert", insert),
        library_entry!("table.move", move_elements),
        library_entry!("table.pack", pack),
        library_entry!("table.remove", remove),
        library_entry!("table.sort", sort::sort),
        library_entry!("table.unpack", unpack),
    ];
    table_of(vm, &functions)
}

/// The table, if no metamethod can be involved and it is not frozen.
#[inline(always)]
fn plain(value: Value) -> Option<Gc<Table>> {
    value.as_table().filter(|table| table.metatable().is_none() && !table.is_frozen())
}

/// The table and the range of its `count` elements from `first` on, if they all lie in the array part of a plain table.
#[inline(always)]
fn find_plain_range(list: Value, first: i64, count: usize) -> Option<(Gc<Table>, Range<usize>)> {
    let table = plain(list)?;
    Some((table, table.find_element_range(first, count)?))
}

/// `list[index]`
#[inline(always)]
pub fn get(vm: &mut Vm, list: Value, index: i64) -> Result<Value> {
    match list.as_table().map(|table| (table.get_int(index), table)) {
        Some((element, table)) if !element.is_nil() || table.metatable().is_none() => Ok(element),
        _ => vm.index(list, index.into()),
    }
}

/// `list[index] = value`
#[inline(always)]
fn set(vm: &mut Vm, list: Value, index: i64, value: Value) -> Result<()> {
    let Some(table) = plain(list) else { return vm.set_index(list, index.into(), value) };
    let stored = table.set_int(&mut vm.heap, index, value);
    vm.allocated(stored)
}

/// Argument `n`, which is a table or has these metamethods.
#[inline(always)]
fn list_argument(call: &mut Call, n: usize, needed: &[Event]) -> Result<Value> {
    let list = call.arg(n);
    let is_list = list.as_table().is_some() || native::as_list(call.vm, list).is_some();
    if !is_list && needed.iter().any(|&event| call.vm.metamethod(list, event).is_nil()) {
        return Err(call.expected(n, "table"));
    }
    Ok(list)
}

/// Argument 1, which will be read and written, and its length.
#[inline(always)]
fn mutable_list(call: &mut Call) -> Result<(Value, i64)> {
    let list = list_argument(call, 1, &[Event::Index, Event::NewIndex, Event::Len])?;
    Ok((list, length(call.vm, list)?))
}

#[inline(always)]
fn length(vm: &mut Vm, list: Value) -> Result<i64> {
    if let Some(table) = plain(list) {
        return Ok(table.len());
    }
    let length = vm.length(list)?.coerce_to_number().and_then(Value::as_whole);
    length.ok_or_else(|| vm.fail("object length is not an integer"))
}

#[inline(always)]
fn get_first_index(vm: &Vm, list: Value) -> i64 {
    native::as_list(vm, list).is_none().into()
}

/// Copies `count` elements, the last first if `backward`.
fn copy(vm: &mut Vm, source: (Value, i64), target: (Value, i64), count: usize, backward: bool) -> Result<()> {
    let ranges = find_plain_range(source.0, source.1, count).zip(find_plain_range(target.0, target.1, count));
    let Some(((source_table, from), (target_table, to))) = ranges else {
        return (0..count).try_for_each(|step| {
            let offset = if backward { count - 1 - step } else { step } as i64;
            vm.check_stop()?;
            let element = get(vm, source.0, source.1.wrapping_add(offset))?;
            set(vm, target.0, target.1.wrapping_add(offset), element)
        });
    };
    let slice_count = count.div_ceil(SLICE);
    for step in 0..slice_count {
        vm.check_stop()?;
        let offset = SLICE * if backward { slice_count - 1 - step } else { step };
        let range = from.start + offset..from.end.min(from.start + offset + SLICE);
        target_table.copy_elements(&mut vm.heap, to.start + offset, source_table, range);
    }
    Ok(())
}

fn insert(call: &mut Call) -> Result<Returned> {
    if let Some(list) = native::as_list(call.vm, call.arg(1)) {
        return native::insert(call, list);
    }
    let (list, length) = mutable_list(call)?;
    let end = length.wrapping_add(1);
    let position = match call.count() {
        2 => end,
        3 => call.int(2)?,
        _ => return Err(call.vm.fail("wrong number of arguments to 'insert'")),
    };
    if call.count() == 3 {
        call.require((position as u64).wrapping_sub(1) < end as u64, 2, "position out of bounds")?;
    }
    if position < end {
        // The last element moves on its own, since that may grow the array.
        let last = get(call.vm, list, length)?;
        set(call.vm, list, end, last)?;
        copy(call.vm, (list, position), (list, position + 1), length.abs_diff(position) as usize, true)?;
    }
    let value = call.arg(call.count());
    set(call.vm, list, position, value)?;
    Ok(Returned::NONE)
}

fn remove(call: &mut Call) -> Result<Returned> {
    if let Some(list) = native::as_list(call.vm, call.arg(1)) {
        return native::remove(call, list);
    }
    let (list, length) = mutable_list(call)?;
    let position = call.int_or(2, length)?;
    call.require(
        position == length || (position as u64).wrapping_sub(1) <= length as u64,
        2,
        "position out of bounds",
    )?;
    let removed = get(call.vm, list, position)?;
    let close_gap = |vm: &mut Vm| {
        if position < length {
            copy(vm, (list, position + 1), (list, position), length.abs_diff(position) as usize, false)?;
        }
        set(vm, list, position.max(length), Value::NIL)
    };
    if plain(list).is_some() { close_gap(call.vm) } else { call.vm.keeping(&[removed], close_gap) }?;
    Ok(removed.into())
}

fn move_elements(call: &mut Call) -> Result<Returned> {
    let (first, last, destination) = (call.int(2)?, call.int(3)?, call.int(4)?);
    let source = list_argument(call, 1, &[Event::Index])?;
    let target = list_argument(call, if call.arg(5).is_nil() { 1 } else { 5 }, &[Event::NewIndex])?;
    if last >= first {
        let count = last.checked_sub(first).and_then(|span| span.checked_add(1));
        let count = count.ok_or_else(|| call.bad_argument(3, "too many elements to move"))?;
        call.require(destination.checked_add(count - 1).is_some(), 4, "destination wrap around")?;
        let backward = first < destination && destination <= last && call.vm.equals(source, target)?;
        if backward && native::as_list(call.vm, target).is_some() {
            // A list grows only at its end, so the elements that go past that are copied first, in order.
            let kept_count = length(call.vm, target)?.saturating_sub(destination).clamp(0, count);
            copy(
                call.vm,
                (source, first + kept_count),
                (target, destination + kept_count),
                (count - kept_count) as usize,
                false,
            )?;
            return copy(call.vm, (source, first), (target, destination), kept_count as usize, true)
                .map(|()| target.into());
        }
        make_room(call.vm, (source, first), (target, destination), count as usize)?;
        copy(call.vm, (source, first), (target, destination), count as usize, backward)?;
    }
    Ok(target.into())
}

/// Grows a plain target's array part at once, when a run from an array is copied over its end.
fn make_room(vm: &mut Vm, source: (Value, i64), target: (Value, i64), count: usize) -> Result<()> {
    let Some(table) = plain(target.0).filter(|_| find_plain_range(source.0, source.1, count).is_some()) else {
        return Ok(());
    };
    let (size, before) = (table.array_size(), (target.1 as usize).wrapping_sub(1));
    if before > size || before + count <= size || count < size {
        return Ok(());
    }
    let reserved = table.reserve_array(&mut vm.heap, before + count);
    vm.allocated(reserved)
}

fn concat(call: &mut Call) -> Result<Returned> {
    let list = list_argument(call, 1, &[Event::Index, Event::Len])?;
    let length = length(call.vm, list)?;
    let separator = call.optional_bytes(2)?.unwrap_or_default();
    let start = get_first_index(call.vm, list);
    let (first, last) = (call.int_or(3, start)?, call.int_or(4, length.wrapping_add(start - 1))?);
    let joined = Buffer::build(call.vm, |vm, text| {
        (first..=last).try_for_each(|index| {
            vm.check_stop()?;
            let element = get(vm, list, index)?;
            if !text.push_text(vm, element)? {
                let kind = element.type_name();
                return Err(vm.fail(format_args!("invalid value ({kind}) at index {index} in table for 'concat'")));
            }
            if index < last { text.push(vm, separator) } else { Ok(()) }
        })
    });
    Ok(joined?.into())
}

fn pack(call: &mut Call) -> Result<Returned> {
    let (arguments, heap) = call.split_args();
    let table = heap.new_shaped_table(heap.empty_shape(), 1, arguments.len());
    let filled = table.and_then(|table| table.set_range(heap, 1, arguments).map(|()| table));
    let table = call.vm.allocated(filled)?;
    put(call.vm, table, "n", call.count() as i64)?;
    Ok(table.into())
}

fn unpack(call: &mut Call) -> Result<Returned> {
    let (list, start) = (call.arg(1), get_first_index(call.vm, call.arg(1)));
    let first = call.int_or(2, start)?;
    let last = if call.arg(3).is_nil() { length(call.vm, list)?.wrapping_add(start - 1) } else { call.int(3)? };
    if first > last {
        return Ok(Returned::NONE);
    }
    let count = (last.abs_diff(first) as usize).saturating_add(1);
    if count >= TOO_MANY_RESULTS {
        return Err(call.vm.fail("too many results to unpack"));
    }
    if let Some((table, range)) = find_plain_range(list, first, count) {
        call.vm.results.clear();
        table.append_elements_to(range, &mut call.vm.results);
        return Ok(Returned::RESULTS);
    }
    call.vm.gather_results(count, |vm, offset| vm.check_stop().and_then(|()| get(vm, list, first + offset as i64)))?;
    Ok(Returned::RESULTS)
}
