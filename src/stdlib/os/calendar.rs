//! `os.date` and `os.time`.

use crate::heap::Value;
use crate::platform::calendar::{Conversion, Date, DateFields};
use crate::platform::clock::get_unix_time;
use crate::runtime::{Call, Result, Returned, Vm};
use crate::stdlib::buffer::Buffer;
use crate::stdlib::support::{CallExt, member};

pub fn date(call: &mut Call) -> Result<Returned> {
    let format = call.optional_bytes(1)?.unwrap_or(b"%c");
    let time = if call.arg(2).is_nil() { get_unix_time() } else { call.int(2)? };
    let (utc, mut format) = format.strip_prefix(b"!").map_or((false, format), |rest| (true, rest));
    let Some(date) = Date::new(time, utc) else {
        return Err(call.vm.fail("date result cannot be represented in this installation"));
    };
    if format == b"*t" {
        let table = call.vm.heap.new_table().into();
        store_fields(call.vm, table, &date.get_fields())?;
        return Ok(table.into());
    }
    Buffer::with(call, |call, out| {
        while let Some(percent) = memchr::memchr(b'%', format) {
            call.vm.check_stop()?;
            out.push(call.vm, &format[..percent])?;
            format = &format[percent + 1..];
            let Some((conversion, rest)) = Conversion::parse_prefix(format) else {
                let rest = String::from_utf8_lossy(format);
                return Err(call.bad_argument(1, format_args!("invalid conversion specifier '%{rest}'")));
            };
            date.append_conversion(out.room(call.vm, Conversion::MAX_OUTPUT_BYTES)?, conversion);
            format = rest;
        }
        out.push(call.vm, format)?;
        call.text(out.bytes())
    })
}

fn store_fields(vm: &mut Vm, table: Value, date: &DateFields) -> Result<()> {
    let numbers = [
        ("year", date.years_since_1900, 1900),
        ("month", date.month_index, 1),
        ("day", date.day, 0),
        ("hour", date.hour, 0),
        ("min", date.minute, 0),
        ("sec", date.second, 0),
        ("yday", date.year_day_index, 1),
        ("wday", date.weekday_index, 1),
    ];
    let numbers = numbers.map(|(name, field, origin)| (name, Value::int(i64::from(field) + origin)));
    let dst_field = date.is_dst.map(|is_dst| ("isdst", Value::bool(is_dst)));
    numbers.into_iter().chain(dst_field).try_for_each(|(name, value)| {
        let name = vm.heap.new_string(name);
        vm.set_member(table, name, value)
    })
}

/// A field of a date table, counted from `origin`.
fn field(vm: &mut Vm, table: Value, name: &str, default: Option<i32>, origin: i64) -> Result<i32> {
    let value = member(vm, table, name)?;
    let (number, problem) = match value.coerce_to_number().and_then(Value::as_whole) {
        Some(int) => (int.checked_sub(origin).and_then(|int| int.try_into().ok()), "is out-of-bound"),
        None if value.is_nil() => (default, "missing in date table"),
        None => (None, "is not an integer"),
    };
    number.ok_or_else(|| vm.fail(format_args!("field '{name}' {problem}")))
}

pub fn time(call: &mut Call) -> Result<Returned> {
    if call.arg(1).is_nil() {
        return Ok(get_unix_time().into());
    }
    let (table, vm) = (call.table(1)?.into(), &mut *call.vm);
    let mut date = DateFields {
        years_since_1900: field(vm, table, "year", None, 1900)?,
        month_index: field(vm, table, "month", None, 1)?,
        day: field(vm, table, "day", None, 0)?,
        hour: field(vm, table, "hour", Some(12), 0)?,
        minute: field(vm, table, "min", Some(0), 0)?,
        second: field(vm, table, "sec", Some(0), 0)?,
        is_dst: Some(member(vm, table, "isdst")?).filter(|value| !value.is_nil()).map(Value::is_truthy),
        ..DateFields::default()
    };
    let time = date.normalize();
    store_fields(vm, table, &date)?;
    Ok(time.ok_or_else(|| vm.fail("time result cannot be represented in this installation"))?.into())
}
