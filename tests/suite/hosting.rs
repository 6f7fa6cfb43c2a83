//! What the tests of the Rust API share.

use trufa::{Context, Engine, ErrorKind, Foreign, IntoValue, Result, Scope, Stress, Tier};

/// Runs `test` in a sandbox of each kind of engine.
pub fn in_every_mode(test: impl Fn(&mut Context) -> Result<()>) {
    let all = Stress { compile: true, deopt: true, gc: true };
    let modes = [
        (Tier::Interpreter, Stress::default()),
        (Tier::Interpreter, Stress { gc: true, ..Stress::default() }),
        (Tier::Vector, Stress::default()),
        (Tier::Vector, Stress { compile: true, ..Stress::default() }),
        (Tier::Vector, all),
    ];
    for (tier, stress) in modes {
        println!("{tier:?}, {stress:?}");
        test(&mut Engine::builder().tier(tier).stress(stress).build().context().build()).unwrap();
    }
}

#[track_caller]
pub fn assert_fails<T>(result: Result<T>, kind: ErrorKind, part: &str) {
    let error = result.err().unwrap_or_else(|| panic!("it did not fail with {kind:?}, {part:?}"));
    assert!(error.kind() == kind && error.message().contains(part), "wanted {kind:?}, {part:?}, and got {error:?}");
}

/// Runs `source` with `x` as a local, and returns its results joined by spaces, or its error as `Kind: message`.
pub fn describe_outcome<'loan>(cx: &mut Scope, x: impl IntoValue<'loan>, source: &str) -> String {
    let source = format!(
        "local x, trufa = ..., require 'trufa' local results = table.pack((function() {source} end)())
         for i = 1, results.n do results[i] = tostring(results[i]) end return table.concat(results, ' ')"
    );
    cx.load("test", source).and_then(|chunk| cx.call(&chunk, x)).unwrap_or_else(|error| {
        let message = error.message();
        let location_free = message.strip_prefix("test:").and_then(|rest| Some(rest.split_once(": ")?.1));
        format!("{:?}: {}", error.kind(), location_free.unwrap_or(&message))
    })
}

/// In every mode, lends a new result of `create` to each source, and compares [`describe_outcome`] with the expected text.
#[track_caller]
pub fn assert_outcomes<T: Foreign>(create: impl Fn() -> T, cases: &[(&str, &str)]) {
    in_every_mode(|cx| {
        let mut mismatches = String::new();
        for &(source, expected) in cases {
            let actual = describe_outcome(cx, &mut create(), source);
            if actual != expected {
                mismatches += &format!("\n{source}\n  expected: {expected}\n    actual: {actual}");
            }
        }
        assert!(mismatches.is_empty(), "{mismatches}");
        Ok(())
    });
}
