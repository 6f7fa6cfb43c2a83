//! The Rust version of each function in `systems.lua`.

use crate::world::{Entity, Faction, State, World};

fn count_neighbours(world: &World) -> u64 {
    let mut total = 0;
    for entity in &world.entities {
        let p = entity.position;
        let (column, row) = ((p.x / 10.0) as i32, (p.y / 10.0) as i32);
        for y in (row - 1).max(0)..=(row + 1).min(63) {
            for x in (column - 1).max(0)..=(column + 1).min(63) {
                for &index in &world.grid[(y * 64 + x) as usize] {
                    let q = world.entities[index as usize].position;
                    total += u64::from((p.x - q.x) * (p.x - q.x) + (p.y - q.y) * (p.y - q.y) < 100.0);
                }
            }
        }
    }
    total
}

pub fn run_in_rust(name: &str, world: &mut World) -> u64 {
    let entities = &mut world.entities;
    match name {
        "move_fields" | "move_operators" => {
            entities.iter_mut().for_each(|e| e.position = e.position.add_vector(e.velocity.scale_by(0.5)));
        }
        "read_vec" => return entities.iter().map(|e| u64::from(e.inventory[1].count)).sum(),
        "read_option" => return entities.iter().filter_map(|e| e.target).map(|t| u64::from(t.index)).sum(),
        "read_unit_enum" => return entities.iter().filter(|e| e.faction == Faction::Monster).count() as u64,
        "read_data_enum" => {
            let get_index = |e: &Entity| if let State::Chasing { target, .. } = e.state { target.index } else { 0 };
            return entities.iter().map(|e| u64::from(get_index(e))).sum();
        }
        "write_data_enum" => entities.iter_mut().for_each(|e| e.state = State::Fleeing { timer: 1.0 }),
        "read_string" => return entities.iter().filter(|e| e.name == "orc").count() as u64,
        "read_map" => return entities.iter().map(|e| e.stats["strength"] as u64).sum(),
        "call_shared_method" => return entities.iter().filter(|e| e.is_alive()).count() as u64,
        "call_mut_method" => entities.iter_mut().for_each(|e| e.apply_damage(0.125)),
        "call_world_method" => {
            for index in 0..entities.len() {
                if world.entities[index].health > 0.0 {
                    world.advance_frame();
                }
            }
        }
        "count_neighbours" => return count_neighbours(world),
        "apply_events" => {
            for event in &world.events {
                let entity = &mut entities[event.target as usize];
                match &mut entity.shield {
                    Some(shield) => shield.points -= event.amount,
                    None => entity.health -= event.amount,
                }
            }
        }
        "count_gold" => {
            let items = entities.iter().flat_map(|e| &e.inventory);
            return items.filter(|item| item.kind == "gold").map(|item| u64::from(item.count)).sum();
        }
        _ => panic!("no Rust version of the system '{name}'"),
    }
    0
}
