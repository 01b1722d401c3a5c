//! Random callers make random calls at once, over shared connections, and try each other's ids. Everything that belongs
//! to a caller holds their mark, so a reply with anybody else's mark is a leak.

mod moves;
pub(crate) mod upstream;
mod world;

use futures::future::join_all;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use moves::{MOVES, Move};
use world::{Setting, World};

const ROUNDS: usize = 40;

fn play(seed: u64, setting: Setting) {
    let mut chance = StdRng::seed_from_u64(seed);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let world = World::start(&mut chance, setting, &runtime);
    let mut played = Vec::new();
    for _ in 0..ROUNDS {
        let count = world.people.len();
        // Each plays once in a round, against somebody else.
        let round = (0..count)
            .map(|own| (*MOVES.choose(&mut chance).unwrap(), own, (own + chance.random_range(1..count)) % count));
        let round: Vec<(Move, usize, usize)> = round.collect();
        let turns =
            round.iter().map(|(chosen, own, other)| chosen.play(&world, &world.people[*own], &world.people[*other]));
        runtime.block_on(join_all(turns));
        played.extend(round.into_iter().map(|(chosen, ..)| chosen));
    }
    assert!(MOVES.iter().all(|each| played.contains(each)));
    world.check_what_was_sent();
}

#[test]
fn over_kept_http1_connections_with_whole_listings() {
    play(1, Setting { is_http2: false, has_search: false });
}

#[test]
fn over_one_http2_connection_with_search_and_scripts() {
    play(2, Setting { is_http2: true, has_search: true });
}
