//! Async calls and async host functions, polled by hand.

use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::Arc;
use std::task::{self, Poll, Waker};
use std::time::{Duration, Instant};

use pollster::block_on;
use trufa::ErrorKind::*;
use trufa::{Context, Result, Scope, Value};

use crate::foreign::Vec2;
use crate::hosting::{assert_fails, in_every_mode};

/// Is pending once.
async fn pause() {
    let mut has_paused = false;
    poll_fn(|task| {
        task.waker().wake_by_ref();
        if std::mem::replace(&mut has_paused, true) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await
}

fn add_double(cx: &mut Context) -> Result<()> {
    let double = cx.async_function(|x: i64| async move {
        pause().await;
        if x < 0 { Err("negative") } else { Ok((2 * x, "done")) }
    })?;
    cx.set_global("double", double)
}

fn poll_once<F: Future>(future: std::pin::Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut task::Context::from_waker(Waker::noop()))
}

#[test]
fn scripts_do_not_see_the_wait() {
    in_every_mode(|cx| {
        add_double(cx)?;
        let source = "
            local numbers = coroutine.wrap(function()
              for i = 1, 300 do coroutine.yield(coroutine.wrap(double)(i)) end
            end)
            local sum = 0
            for doubled in numbers do sum = sum + doubled end
            coroutine.yield()
            local lazy = setmetatable({}, { __index = function(_, key) return double(key) end })
            return sum, lazy[4], tostring(select(2, pcall(double, -1))), select(2, double(0))";
        let results = block_on(cx.eval_async::<(i64, i64, String, String)>("a", source))?;
        assert_eq!(results, (300 * 301, 8, "negative".into(), "done".into()));
        Ok(())
    });
}

#[test]
fn a_failure_has_its_traceback_and_closes_variables() {
    in_every_mode(|cx| {
        add_double(cx)?;
        let source = "local c <close> = setmetatable({}, { __close = function() closed = true end })\ndouble(-1)";
        let error = block_on(cx.eval_async::<()>("a.lua", source)).unwrap_err();
        assert!(error.kind() == Host && error.traceback().unwrap().contains("a.lua:2: in main chunk"), "{error:?}");
        assert!(cx.get_global("closed")?);

        let relay = cx.function(|cx: &mut Scope, f: Value| cx.call::<()>(&f, 1))?;
        cx.set_global("relay", relay)?;
        assert_fails(cx.eval::<()>("a", "coroutine.wrap(double)(1)"), Runtime, "outside an async call");
        assert_fails(block_on(cx.eval_async::<()>("a", "relay(coroutine.wrap(double))")), Runtime, "C-call boundary");
        assert_fails(block_on(cx.eval_async::<()>("a", "double {}")), UnsupportedType, "bad argument #1 to 'double'");
        Ok(())
    });
}

#[test]
fn a_call_moves_between_threads_with_its_loans() {
    in_every_mode(|cx| {
        add_double(cx)?;
        let script =
            cx.load("a", "local points = ... local last = points[1] for i = 1, 3 do last.x = last.x + double(i) end")?;
        let (mut points, mut polls) = (vec![Vec2::default(); 2], 1);
        {
            let mut call = pin!(cx.call_async::<()>(&script, &mut points));
            while std::thread::scope(|threads| threads.spawn(|| poll_once(call.as_mut())).join().unwrap())?.is_pending()
            {
                polls += 1;
            }
        }
        assert_eq!((points[1].x, polls), (12.0, 4));
        Ok(())
    });
}

#[test]
fn a_forgotten_call_leaves_nothing_dangling() {
    in_every_mode(|cx| {
        add_double(cx)?;
        let source = "points = ... first, task = points[0], coroutine.running()
                      inner = coroutine.create(function() double(1) first.x = 1 end) coroutine.resume(inner)";
        let (script, mut points) = (cx.load("a", source)?, vec![Vec2::default()]);
        let mut call = Box::pin(cx.call_async::<()>(&script, &mut points));
        assert!(poll_once(call.as_mut()).is_pending());
        std::mem::forget(call);
        drop(points);
        assert_fails(cx.eval::<()>("b", "first.x = 1"), Expired, "expired");
        assert_fails(cx.eval::<()>("b", "return points[0]"), Expired, "expired");
        cx.eval::<()>("b", "collectgarbage() assert(not coroutine.resume(task) and not coroutine.resume(inner))")?;
        assert_eq!(block_on(cx.eval_async::<i64>("b", "return double(2)"))?, 4);
        Ok(())
    });
}

#[test]
fn dropping_a_call_or_stopping_it_drops_what_it_waits_for() {
    in_every_mode(|cx| {
        let witness = Arc::new(());
        let held = Arc::downgrade(&witness);
        let forever = cx.async_function(move || {
            let held = held.upgrade();
            async move {
                pending::<()>().await;
                drop(held);
            }
        })?;
        let script = cx.load("a", "pcall(coroutine.wrap(...)) ran = true")?;
        {
            let mut call = pin!(cx.call_async::<()>(&script, &forever));
            assert!(poll_once(call.as_mut()).is_pending() && Arc::strong_count(&witness) == 2);
        }
        assert_eq!((Arc::strong_count(&witness), cx.eval::<bool>("b", "return ran")?), (1, false));

        cx.set_deadline(Some(Instant::now() + Duration::from_millis(20)));
        assert_fails(block_on(cx.call_async::<()>(&script, &forever)), Timeout, "deadline");
        assert_eq!((Arc::strong_count(&witness), cx.get_global::<bool>("ran")?), (1, false));

        cx.set_deadline(None);
        let interrupter = cx.interrupter();
        std::thread::spawn(move || {
            std::thread::sleep(Duration::from_millis(20));
            interrupter.interrupt();
        });
        assert_fails(block_on(cx.call_async::<()>(&script, &forever)), Interrupted, "interrupted");
        assert_eq!(Arc::strong_count(&witness), 1);
        Ok(())
    });
}
