//! The world's types as mlua userdata.
//!
//! A getter returns an owned value, so a small part that scripts only read is a copy, and any other part is a handle
//! that holds the world and an index.

#![expect(clippy::unit_arg, reason = "each setter is one expression, `Ok(field = value)`")]

use std::cell::{Ref, RefCell, RefMut};
use std::rc::Rc;

use mlua::{BorrowedStr, MetaMethod, Table, UserData, UserDataFields, UserDataMethods, UserDataRef};

use crate::world::{DamageEvent, Entity, Faction, Handle, State, Vec2, World};

#[derive(Clone)]
pub struct WorldRef(pub Rc<RefCell<World>>);

struct EntityList(WorldRef);
struct EventList(WorldRef);
struct Grid(WorldRef);
struct GridCell(WorldRef, usize);

#[derive(Clone)]
struct EntityRef(WorldRef, usize);

struct PositionRef(EntityRef);
struct ShieldRef(EntityRef);
struct StatsRef(EntityRef);
struct Inventory(EntityRef);
struct ItemRef(EntityRef, usize);

impl EntityRef {
    fn borrow(&self) -> Ref<'_, Entity> {
        Ref::map(self.0.0.borrow(), |world| &world.entities[self.1])
    }

    fn borrow_mut(&self) -> RefMut<'_, Entity> {
        RefMut::map(self.0.0.borrow_mut(), |world| &mut world.entities[self.1])
    }
}

impl UserData for WorldRef {
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        fields.add_field_method_get("entities", |_, world| Ok(EntityList(world.clone())));
        fields.add_field_method_get("events", |_, world| Ok(EventList(world.clone())));
        fields.add_field_method_get("grid", |_, world| Ok(Grid(world.clone())));
    }

    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_method("advance_frame", |_, world, ()| Ok(world.0.borrow_mut().advance_frame()));
    }
}

impl UserData for EntityList {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_meta_method(MetaMethod::Len, |_, EntityList(world), ()| Ok(world.0.borrow().entities.len()));
        methods.add_meta_method(MetaMethod::Index, |_, EntityList(world), index: usize| {
            Ok((index < world.0.borrow().entities.len()).then(|| EntityRef(world.clone(), index)))
        });
    }
}

impl UserData for EventList {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_meta_method(MetaMethod::Index, |_, EventList(world), index: usize| {
            Ok(world.0.borrow().events.get(index).copied())
        });
    }
}

impl UserData for Grid {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_meta_method(MetaMethod::Index, |_, Grid(world), index: usize| {
            Ok((index < world.0.borrow().grid.len()).then(|| GridCell(world.clone(), index)))
        });
    }
}

impl UserData for GridCell {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_meta_method(MetaMethod::Index, |_, GridCell(world, cell), index: usize| {
            Ok(world.0.borrow().grid[*cell].get(index).copied())
        });
    }
}

impl UserData for EntityRef {
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        fields.add_field_method_get("name", |lua, entity| lua.create_string(&entity.borrow().name));
        fields.add_field_method_get("position", |_, entity| Ok(PositionRef(entity.clone())));
        fields.add_field_method_set("position", |_, entity, position: UserDataRef<Vec2>| {
            Ok(entity.borrow_mut().position = *position)
        });
        fields.add_field_method_get("velocity", |_, entity| Ok(entity.borrow().velocity));
        fields.add_field_method_get("health", |_, entity| Ok(entity.borrow().health));
        fields.add_field_method_set("health", |_, entity, health| Ok(entity.borrow_mut().health = health));
        fields.add_field_method_get("faction", |_, entity| {
            Ok(match entity.borrow().faction {
                Faction::Player => "Player",
                Faction::Monster => "Monster",
                Faction::Neutral => "Neutral",
            })
        });
        fields.add_field_method_get("state", |_, entity| Ok(entity.borrow().state.clone()));
        fields.add_field_method_set("state", |_, entity, state| Ok(entity.borrow_mut().state = convert_state(state)?));
        fields.add_field_method_get("target", |_, entity| Ok(entity.borrow().target));
        fields
            .add_field_method_get("shield", |_, entity| Ok(entity.borrow().shield.map(|_| ShieldRef(entity.clone()))));
        fields.add_field_method_get("inventory", |_, entity| Ok(Inventory(entity.clone())));
        fields.add_field_method_get("stats", |_, entity| Ok(StatsRef(entity.clone())));
    }

    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_method("is_alive", |_, entity, ()| Ok(entity.borrow().is_alive()));
        methods.add_method("apply_damage", |_, entity, amount| Ok(entity.borrow_mut().apply_damage(amount)));
    }
}

fn convert_state(table: Table) -> mlua::Result<State> {
    match &*table.get::<BorrowedStr>("variant")? {
        "Idle" => Ok(State::Idle),
        "Chasing" => {
            Ok(State::Chasing { target: *table.get::<UserDataRef<Handle>>("target")?, speed: table.get("speed")? })
        }
        "Fleeing" => Ok(State::Fleeing { timer: table.get("timer")? }),
        variant => Err(mlua::Error::runtime(format!("State has no variant '{variant}'"))),
    }
}

impl UserData for PositionRef {
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        fields.add_field_method_get("x", |_, PositionRef(entity)| Ok(entity.borrow().position.x));
        fields.add_field_method_get("y", |_, PositionRef(entity)| Ok(entity.borrow().position.y));
        fields.add_field_method_set("x", |_, PositionRef(entity), x| Ok(entity.borrow_mut().position.x = x));
        fields.add_field_method_set("y", |_, PositionRef(entity), y| Ok(entity.borrow_mut().position.y = y));
    }

    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_meta_method(MetaMethod::Add, |_, PositionRef(entity), other: UserDataRef<Vec2>| {
            Ok(entity.borrow().position.add_vector(*other))
        });
    }
}

impl UserData for ShieldRef {
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        fields.add_field_method_get("points", |_, ShieldRef(entity)| Ok(entity.borrow().shield.map(|it| it.points)));
        fields.add_field_method_set("points", |_, ShieldRef(entity), points| {
            let mut entity = entity.borrow_mut();
            Ok(entity.shield.as_mut().ok_or_else(|| mlua::Error::runtime("the entity has no shield"))?.points = points)
        });
    }
}

impl UserData for StatsRef {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_meta_method(MetaMethod::Index, |_, StatsRef(entity), key: BorrowedStr| {
            Ok(entity.borrow().stats.get(&*key).copied())
        });
    }
}

impl UserData for Inventory {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_meta_method(MetaMethod::Index, |_, Inventory(entity), index: usize| {
            Ok((index < entity.borrow().inventory.len()).then(|| ItemRef(entity.clone(), index)))
        });
    }
}

impl UserData for ItemRef {
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        fields.add_field_method_get("kind", |lua, item| lua.create_string(&item.0.borrow().inventory[item.1].kind));
        fields.add_field_method_get("count", |_, item| Ok(item.0.borrow().inventory[item.1].count));
    }
}

impl UserData for Vec2 {
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        fields.add_field_method_get("x", |_, vector| Ok(vector.x));
        fields.add_field_method_get("y", |_, vector| Ok(vector.y));
    }

    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_meta_method(MetaMethod::Mul, |_, vector, factor| Ok(vector.scale_by(factor)));
    }
}

impl UserData for Handle {
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        fields.add_field_method_get("index", |_, handle| Ok(handle.index));
    }
}

impl UserData for State {
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        fields.add_field_method_get("variant", |_, state| {
            Ok(match state {
                State::Idle => "Idle",
                State::Chasing { .. } => "Chasing",
                State::Fleeing { .. } => "Fleeing",
            })
        });
        fields.add_field_method_get("target", |_, state| {
            Ok(if let State::Chasing { target, .. } = state { Some(*target) } else { None })
        });
    }
}

impl UserData for DamageEvent {
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        fields.add_field_method_get("target", |_, event| Ok(event.target));
        fields.add_field_method_get("amount", |_, event| Ok(event.amount));
    }
}
