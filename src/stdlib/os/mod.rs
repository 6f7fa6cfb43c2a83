//! The `os` library.

mod calendar;

use super::io::report_ending;
use super::support::{CallExt, c_string, os_string, put_all, table_of};
use super::{Grants, State};
use crate::heap::{Gc, Table, Value};
use crate::platform::process::{run_command, with_environment_variable};
use crate::platform::{clock, files};
use crate::runtime::{Call, Result, Returned, Vm};
use crate::stdlib::support::library_entry;

pub fn open(vm: &mut Vm, grants: Grants) -> Result<Gc<Table>> {
    let functions = [
        library_entry!("os.clock", |_: &mut Call| Ok(clock::get_cpu_seconds().into())),
        library_entry!("os.date", calendar::date),
        library_entry!("os.difftime", difftime),
        library_entry!("os.setlocale", setlocale),
        library_entry!("os.time", calendar::time),
    ];
    let library = table_of(vm, &functions)?;
    if grants.files {
        put_all(
            vm,
            library,
            &[
                library_entry!("os.remove", remove),
                library_entry!("os.rename", rename),
                library_entry!("os.tmpname", tmpname),
            ],
        )?;
    }
    if grants.processes {
        put_all(
            vm,
            library,
            &[
                library_entry!("os.execute", execute),
                library_entry!("os.exit", exit),
                library_entry!("os.getenv", getenv),
            ],
        )?;
    }
    Ok(library)
}

fn difftime(call: &mut Call) -> Result<Returned> {
    Ok(((i128::from(call.int(1)?) - i128::from(call.int(2)?)) as f64).into())
}

/// The locale is always C: another would be the whole process's, and every other context's.
fn setlocale(call: &mut Call) -> Result<Returned> {
    let locale = call.optional_bytes(1)?;
    call.choice(2, Some(()), &["all", "collate", "ctype", "monetary", "numeric", "time"].map(|name| (name, ())))?;
    if matches!(locale, None | Some(b"" | b"C" | b"POSIX")) { call.text(b"C") } else { Ok(Value::NIL.into()) }
}

fn remove(call: &mut Call) -> Result<Returned> {
    let path = call.bytes(1)?;
    call.report(files::remove_path(&c_string(path)).map(|()| true), Some(path))
}

fn rename(call: &mut Call) -> Result<Returned> {
    let (from, to) = (call.bytes(1)?, call.bytes(2)?);
    call.report(std::fs::rename(os_string(from), os_string(to)).map(|()| true), None)
}

fn tmpname(call: &mut Call) -> Result<Returned> {
    let name = files::create_temporary_file().map_err(|_| call.vm.fail("unable to generate a unique filename"))?;
    call.text(&name)
}

fn execute(call: &mut Call) -> Result<Returned> {
    match call.optional_bytes(1)? {
        Some(command) => report_ending(call, run_command(&c_string(command))),
        None => Ok(run_command(c"exit 0").is_ok_and(|ending| ending.is_success()).into()),
    }
}

fn getenv(call: &mut Call) -> Result<Returned> {
    let name = c_string(call.bytes(1)?);
    Ok(with_environment_variable(&name, |value| call.vm.heap.new_string(value)).into())
}

fn exit(call: &mut Call) -> Result<Returned> {
    let status = match call.arg(1).as_bool() {
        Some(succeeded) => i32::from(!succeeded),
        None => call.int_or(1, 0)? as i32,
    };
    if call.arg(2).is_truthy() {
        // Only a stop can fail these, and the process ends either way.
        _ = call.vm.close_main_variables().and_then(|()| call.vm.finalize_everything());
    }
    if let Some(before_exit) = State::of(call.vm).before_exit.take() {
        before_exit(call.vm);
    }
    crate::sanitizer::skip_leak_check();
    std::process::exit(status)
}
