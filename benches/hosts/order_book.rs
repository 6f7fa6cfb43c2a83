//! An exchange's order book and its risk rules. `order_book.lua` has the script version of each workload.

use std::collections::{BTreeMap, HashMap};

use trufa::Foreign;

use crate::{Host, Workload};

const ORDERS_PER_LEVEL: usize = 20;
const TRADER_COUNT: usize = 200;

#[derive(Foreign, Clone, Copy, PartialEq)]
pub struct Money {
    pub cents: i64,
}

#[trufa::methods]
impl Money {
    #[trufa(operator = "add")]
    pub fn add_money(self, other: Money) -> Money {
        Money { cents: self.cents + other.cents }
    }

    #[trufa(operator = "mul")]
    pub fn multiply_by(self, quantity: u32) -> Money {
        Money { cents: self.cents * i64::from(quantity) }
    }
}

#[derive(Foreign, Clone, Copy, PartialEq)]
pub enum Side {
    Buy,
    Sell,
}

#[derive(Foreign, Clone, Copy, PartialEq)]
pub enum Visibility {
    Displayed,
    Hidden,
    Iceberg { peak: u32 },
}

#[derive(Foreign, Clone, PartialEq)]
pub struct Routing {
    pub venue: String,
    pub fee: Money,
}

#[derive(Foreign, Clone, PartialEq)]
pub struct Order {
    pub trader: String,
    pub side: Side,
    pub visibility: Visibility,
    pub quantity: u32,
    pub filled: u32,
    pub fee_tier: u32,
    pub expires_at: Option<u64>,
    pub routing: Option<Box<Routing>>,
}

#[trufa::methods]
impl Order {
    #[trufa(getter)]
    pub fn open_quantity(&self) -> u32 {
        self.quantity - self.filled
    }

    /// Returns the quantity that was filled. An order that is complete is replenished.
    pub fn fill_up_to(&mut self, max_quantity: u32) -> u32 {
        let quantity = max_quantity.min(self.open_quantity());
        self.filled = (self.filled + quantity) % self.quantity;
        quantity
    }
}

#[derive(Foreign, Clone, PartialEq)]
pub struct Level {
    pub price: Money,
    pub orders: Vec<Order>,
}

#[derive(Foreign, Clone, PartialEq)]
pub struct Account {
    pub position: i64,
}

#[derive(Foreign, Clone, PartialEq)]
pub struct Book {
    pub levels: Vec<Level>,
    pub accounts: HashMap<String, Account>,
    /// The fee for one unit, by tier.
    pub fee_rates: BTreeMap<u32, f64>,
    pub time: u64,
}

impl Book {
    fn iter_orders(&self) -> impl Iterator<Item = &Order> {
        self.levels.iter().flat_map(|level| &level.orders)
    }

    fn iter_orders_mut(&mut self) -> impl Iterator<Item = &mut Order> {
        self.levels.iter_mut().flat_map(|level| &mut level.orders)
    }
}

fn format_trader(index: usize) -> String {
    format!("trader-{}", index % TRADER_COUNT)
}

fn create_order(index: usize) -> Order {
    let hash = (index as u32).wrapping_mul(2_654_435_761) >> 8;
    let venue = if hash.is_multiple_of(3) { "XNYS" } else { "XNAS" };
    Order {
        trader: format_trader(hash as usize),
        side: if index < Book::ITEM_COUNT / 2 { Side::Buy } else { Side::Sell },
        visibility: match hash % 7 {
            0 => Visibility::Hidden,
            1 | 2 => Visibility::Iceberg { peak: 50 },
            _ => Visibility::Displayed,
        },
        quantity: 10 + hash % 490,
        filled: hash % 10,
        fee_tier: hash % 5,
        expires_at: (!hash.is_multiple_of(4)).then_some(u64::from(hash % 1000)),
        routing: (hash % 11 < 5).then(|| Box::new(Routing { venue: venue.into(), fee: Money { cents: 3 } })),
    }
}

impl Host for Book {
    const NAME: &str = "order_book";
    const SCRIPT: &str = include_str!("order_book.lua");
    const ITEM_NAME: &str = "order";
    const ITEM_COUNT: usize = 10_000;
    const WORKLOADS: &[Workload<Book>] = &[
        ("sum_open_bids", |book| {
            book.iter_orders().filter(|order| order.side == Side::Buy).map(Order::open_quantity).sum::<u32>().into()
        }),
        ("sum_notional", |book| {
            let values = (book.levels.iter())
                .flat_map(|level| level.orders.iter().map(|order| level.price.multiply_by(order.quantity)));
            values.reduce(Money::add_money).map_or(0.0, |total| total.cents as f64)
        }),
        ("sum_displayed", |book| {
            let get_displayed = |order: &Order| match order.visibility {
                Visibility::Displayed => order.quantity,
                Visibility::Hidden => 0,
                Visibility::Iceberg { peak } => peak.min(order.quantity),
            };
            book.iter_orders().map(get_displayed).sum::<u32>().into()
        }),
        ("count_expired", |book| {
            book.iter_orders().filter(|order| order.expires_at.is_some_and(|time| time <= book.time)).count() as f64
        }),
        ("extend_expiries", |book| {
            book.iter_orders_mut().filter_map(|order| order.expires_at.as_mut()).for_each(|time| *time += 60);
            0.0
        }),
        ("sum_routing_fees", |book| {
            let routings = book.iter_orders().filter_map(|order| order.routing.as_deref());
            routings.filter(|routing| routing.venue == "XNAS").map(|routing| routing.fee.cents).sum::<i64>() as f64
        }),
        ("sum_tier_fees", |book| {
            book.iter_orders().map(|order| book.fee_rates[&order.fee_tier] * f64::from(order.quantity)).sum()
        }),
        ("update_positions", |book| {
            for order in book.levels.iter().flat_map(|level| &level.orders) {
                let account = book.accounts.get_mut(&order.trader).expect("every trader has an account");
                account.position += i64::from(order.filled) * if order.side == Side::Buy { 1 } else { -1 };
            }
            0.0
        }),
        ("fill_orders", |book| book.iter_orders_mut().map(|order| order.fill_up_to(25)).sum::<u32>().into()),
    ];

    fn create_data() -> Book {
        let create_level = |index: usize| Level {
            price: Money { cents: 10_000 + index as i64 },
            orders: (index * ORDERS_PER_LEVEL..).take(ORDERS_PER_LEVEL).map(create_order).collect(),
        };
        Book {
            levels: (0..Self::ITEM_COUNT / ORDERS_PER_LEVEL).map(create_level).collect(),
            accounts: (0..TRADER_COUNT).map(|index| (format_trader(index), Account { position: 0 })).collect(),
            fee_rates: (0..5).map(|tier| (tier, 0.003 / f64::from(tier + 1))).collect(),
            time: 400,
        }
    }
}
