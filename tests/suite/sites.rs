//! Each transition of a member site.

use trufa::{Engine, Tier};

use crate::events::recorded;

const SETUP: &str = r#"
local function get(owner) return owner.hp end
local function set(owner) owner.hp = 5 end
local ffi = require "ffi"
local function struct(before) return ffi.new("struct { char pad[" .. before .. "]; int hp; }", { hp = before }) end
local function shaped(key) return load("return { " .. key .. " = 0, hp = 1 }")() end
"#;

/// The states that the sites in `get` and `set` go through, each with its number of layouts.
fn states(script: &str) -> Vec<String> {
    let all = recorded(&Engine::builder().tier(Tier::Interpreter).build(), &format!("{SETUP}{script}"));
    let changes = all.iter().filter(|fields| fields["message"] == "specialize" && fields["member"] == "hp");
    changes.map(|fields| format!("{} {}", fields["state"], fields["layouts"])).collect()
}

#[test]
fn one_layout_is_cached_once() {
    assert_eq!(states("local s = struct(1) for _ = 1, 100 do assert(get(s) == 1) end"), ["Cached 1"]);
    assert_eq!(states("for _ = 1, 100 do assert(get { hp = 2 } == 2) end"), ["Cached 1"]);
}

#[test]
fn a_fourth_layout_makes_a_site_generic() {
    let growing = ["Cached 1", "Cached 2", "Cached 3", "Generic 4"];
    assert_eq!(states("for i = 1, 4 do assert(get(struct(i)) == i) end"), growing);
    assert_eq!(
        states("local all = {} for i = 1, 4 do all[i] = shaped('k' .. i) end for i = 1, 4 do set(all[i]) end"),
        growing
    );
}

#[test]
fn tables_and_structs_share_a_site() {
    assert_eq!(
        states("local s = struct(3) for _ = 1, 9 do assert(get(s) + get { hp = 1 } == 4) end"),
        ["Cached 1", "Cached 2"]
    );
}

#[test]
fn a_generic_site_records_eight_layouts_and_then_settles() {
    let all = states(
        "local all = {} for i = 1, 20 do all[i] = struct(i) end for i = 1, 200 do assert(get(all[i % 20 + 1]) == i % 20 + 1) end",
    );
    assert_eq!((all.len(), all[7].as_str()), (8, "Generic 8"));
}

#[test]
fn a_lookup_that_raises_makes_a_site_generic() {
    let script = "assert(get(struct(1)) == 1)
                  local ok, message = pcall(get, ffi.new 'struct { int hq; }')
                  assert(message:find \"no member 'hp' %(nearest: 'hq'%)\", message)
                  assert(get(struct(2)) == 2)";
    assert_eq!(states(script), ["Cached 1", "Generic 1", "Generic 2"]);
}

#[test]
fn a_value_without_members_takes_the_fallback() {
    assert_eq!(states("assert(not pcall(get, 5)) assert(not pcall(get, ffi.new 'int[2]'))"), ["Fallback 0"]);
    assert_eq!(states("assert(not pcall(set, true)) set { hp = 1 }"), ["Fallback 0", "Cached 1"]);
    assert_eq!(states("get { hp = 1 } assert(not pcall(get, nil)) get { hp = 1 }"), ["Cached 1"]);
}

#[test]
fn a_fresh_metatable_for_each_object_is_one_layout() {
    let script =
        "local Class = { hp = 9 } for _ = 1, 50 do assert(get(setmetatable({}, { __index = Class })) == 9) end";
    assert_eq!(states(script), ["Cached 1"]);
}

#[test]
fn a_table_that_grows_replaces_its_entry() {
    let script =
        "local t = { hp = 1 } for i = 1, 30 do load('local t = ... t.k' .. i .. ' = 1')(t) assert(get(t) == 1) end";
    assert_eq!(states(script), ["Cached 1"]);
}

#[test]
fn a_site_caches_the_function_that_answers_for_a_member() {
    let script = "local proxy = setmetatable({}, { __index = function() return 4 end, __newindex = rawequal })
                  for _ = 1, 100 do assert(get(proxy) + get { hp = 1 } == 5) set(proxy) end";
    assert_eq!(states(script), ["Cached 1", "Cached 2", "Cached 1"]);
}
