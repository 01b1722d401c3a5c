//! A relay on loopback that stands for a bad network.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;

pub struct Relay {
    port: u16,
    faults: Arc<Mutex<Faults>>,
}

#[derive(Default)]
struct Faults {
    is_stalled: bool,
    /// The first connection that sends these two texts, one after the other, is cut.
    cut_after: Option<[&'static str; 2]>,
}

impl Relay {
    /// Leads to this port of 127.0.0.1.
    pub fn to(target: u16) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let relay = Self { port: listener.local_addr()?.port(), faults: Arc::default() };
        let faults = relay.faults.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(("127.0.0.1", target)) else { continue };
                let (client, server) = (Arc::new(client), Arc::new(server));
                for (from, to) in [(client.clone(), server.clone()), (server, client)] {
                    let faults = faults.clone();
                    std::thread::spawn(move || carry(&from, &to, &faults));
                }
            }
        });
        Ok(relay)
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// While it is stalled, connections stay open and nothing passes. What was held back arrives afterwards.
    pub fn stall(&self, is_stalled: bool) {
        lock(&self.faults).is_stalled = is_stalled;
    }

    /// Once, `last` reaches its receiver and the answer is lost, on a connection that has sent `first` before.
    pub fn lose_answer(&self, first: &'static str, last: &'static str) {
        lock(&self.faults).cut_after = Some([first, last]);
    }
}

fn carry(mut from: &TcpStream, mut to: &TcpStream, faults: &Mutex<Faults>) {
    let (mut buffer, mut has_sent_first) = (vec![0; 1 << 16], false);
    to.set_nodelay(true).ok();
    loop {
        let read = from.read(&mut buffer);
        while lock(faults).is_stalled {
            std::thread::sleep(Duration::from_millis(10));
        }
        let Ok(length @ 1..) = read else { break };
        let holds = |text: &str| buffer[..length].windows(text.len()).any(|part| part == text.as_bytes());
        has_sent_first |= lock(faults).cut_after.is_some_and(|[first, _]| holds(first));
        if has_sent_first && lock(faults).cut_after.take_if(|[_, last]| holds(last)).is_some() {
            from.shutdown(Shutdown::Both).ok();
        }
        if to.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    to.shutdown(Shutdown::Write).ok();
}

fn lock(faults: &Mutex<Faults>) -> MutexGuard<'_, Faults> {
    faults.lock().unwrap_or_else(PoisonError::into_inner)
}
