//! A game's own types, and the world that the systems run on.

use std::collections::HashMap;

use trufa::Foreign;

pub const ENTITY_COUNT: u32 = 10_000;

#[derive(Foreign, Clone, Copy, Debug)]
pub struct Vec2 {
    pub x: f32,
    pub y: f32,
}

#[trufa::methods]
impl Vec2 {
    #[trufa(operator = "add")]
    pub fn add_vector(self, other: Vec2) -> Vec2 {
        Vec2 { x: self.x + other.x, y: self.y + other.y }
    }

    #[trufa(operator = "mul")]
    pub fn scale_by(self, factor: f32) -> Vec2 {
        Vec2 { x: self.x * factor, y: self.y * factor }
    }
}

#[derive(Foreign, Clone, Copy, Debug)]
pub struct Handle {
    pub index: u32,
    pub generation: u32,
}

#[derive(Foreign, Clone, Copy, Debug, PartialEq)]
pub enum Faction {
    Player,
    Monster,
    Neutral,
}

#[derive(Foreign, Clone, Debug)]
pub enum State {
    Idle,
    Chasing { target: Handle, speed: f32 },
    Fleeing { timer: f32 },
}

#[derive(Foreign, Clone, Debug)]
pub struct Item {
    pub kind: String,
    pub count: u32,
}

#[derive(Foreign, Clone, Copy, Debug)]
pub struct Shield {
    pub points: f32,
}

#[derive(Foreign, Clone, Debug)]
pub struct Entity {
    pub name: String,
    pub position: Vec2,
    pub velocity: Vec2,
    pub health: f32,
    pub faction: Faction,
    pub state: State,
    pub target: Option<Handle>,
    pub shield: Option<Shield>,
    pub inventory: Vec<Item>,
    pub stats: HashMap<String, f32>,
}

#[trufa::methods]
impl Entity {
    pub fn apply_damage(&mut self, amount: f32) {
        self.health -= amount;
    }

    pub fn is_alive(&self) -> bool {
        self.health > 0.0
    }
}

#[derive(Foreign, Clone, Copy, Debug)]
pub struct DamageEvent {
    pub target: u32,
    pub amount: f32,
}

#[derive(Foreign, Clone, Debug)]
pub struct World {
    pub entities: Vec<Entity>,
    pub events: Vec<DamageEvent>,
    pub grid: Vec<Vec<u32>>,
    pub frame: u64,
}

#[trufa::methods]
impl World {
    pub fn advance_frame(&mut self) {
        self.frame += 1;
    }
}

fn create_entity(index: u32) -> Entity {
    let hash = index.wrapping_mul(2654435761);
    let (target, is_armed) = (Handle { index: hash % ENTITY_COUNT, generation: 0 }, index.is_multiple_of(2));
    Entity {
        name: if index.is_multiple_of(7) { "orc".into() } else { format!("goblin{index}") },
        position: Vec2 { x: (hash % 640) as f32, y: ((hash >> 12) % 640) as f32 },
        velocity: Vec2 { x: 0.25, y: 0.5 },
        health: 100.0,
        faction: [Faction::Player, Faction::Monster, Faction::Neutral][index as usize % 3],
        state: if is_armed { State::Chasing { target, speed: 2.0 } } else { State::Idle },
        target: is_armed.then_some(target),
        shield: is_armed.then_some(Shield { points: 1000.0 }),
        inventory: ["gold", "sword", "potion"].map(|kind| Item { kind: kind.into(), count: index % 5 }).into(),
        stats: [("strength".into(), 3.0), ("agility".into(), 2.0)].into(),
    }
}

pub fn create_world() -> World {
    let entities: Vec<Entity> = (0..ENTITY_COUNT).map(create_entity).collect();
    let mut grid = vec![Vec::new(); 64 * 64];
    for (index, entity) in entities.iter().enumerate() {
        grid[(entity.position.y / 10.0) as usize * 64 + (entity.position.x / 10.0) as usize].push(index as u32);
    }
    let events = (0..ENTITY_COUNT).map(|i| DamageEvent { target: i * 7919 % ENTITY_COUNT, amount: 0.125 }).collect();
    World { entities, events, grid, frame: 0 }
}

pub fn compute_checksum(world: &World) -> f64 {
    let sum_entity = |e: &Entity| {
        let timer = if let State::Fleeing { timer } = e.state { timer } else { 0.0 };
        f64::from(e.position.x + e.position.y + e.health + timer + e.shield.map_or(0.0, |shield| shield.points))
    };
    world.entities.iter().map(sum_entity).sum::<f64>() + world.frame as f64
}
