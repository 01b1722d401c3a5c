//! The API that the flows call, and a client for the replicas.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::fleet::{PATIENCE, PRIVATE};

/// A slow answer keeps runs in flight when a replica fails.
const TIME_TO_ANSWER: Duration = Duration::from_millis(40);

pub struct Api {
    pub origin: String,
    shared: Arc<(Mutex<Paths>, Condvar)>,
}

#[derive(Default)]
struct Paths {
    asked: Vec<String>,
    /// The first request for one of these gets no answer until it is released.
    held: HashSet<String>,
}

impl Api {
    pub fn start() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let api = Self { origin: format!("http://{}", listener.local_addr()?), shared: Arc::default() };
        let shared = api.shared.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let shared = shared.clone();
                std::thread::spawn(move || answer(stream, &shared));
            }
        });
        Ok(api)
    }

    pub fn hold(&self, path: &str) {
        self.paths().held.insert(path.to_owned());
    }

    pub fn release(&self, path: &str) {
        self.paths().held.remove(path);
        self.shared.1.notify_all();
    }

    pub fn count(&self, path: &str) -> usize {
        self.paths().asked.iter().filter(|asked| *asked == path).count()
    }

    /// How often the flow `transfer` has made its two writes for this input.
    pub fn writes(&self, name: &str) -> [usize; 2] {
        ["debit", "credit"].map(|write| self.count(&format!("/{write}/{name}")))
    }

    fn paths(&self) -> MutexGuard<'_, Paths> {
        self.shared.0.lock().expect("the API does not panic")
    }
}

fn answer(mut stream: TcpStream, (paths, released): &(Mutex<Paths>, Condvar)) -> Option<()> {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let path = head.first()?.split(' ').nth(1)?.to_owned();
    let mut paths = paths.lock().ok()?;
    let is_first = !paths.asked.contains(&path);
    paths.asked.push(path.clone());
    drop(released.wait_while(paths, |paths| is_first && paths.held.contains(&path)));
    std::thread::sleep(TIME_TO_ANSWER);
    let status = if path == "/broken" { "400 Bad Request" } else { "200 OK" };
    let body = json!({"path": path, "note": format!("{PRIVATE}-reply")});
    write!(stream, "HTTP/1.0 {status}\r\ncontent-type: application/json\r\n\r\n{body}").ok()
}

/// Sends a request such as `POST /flows/NAME`, and leaves its response unread.
pub fn open(port: u16, request: &str, headers: &[&str], body: &Value) -> Result<TcpStream> {
    let body = if body.is_null() { String::new() } else { body.to_string() };
    let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
    let head = format!("{request} HTTP/1.0\r\nhost: 127.0.0.1:{port}\r\ncontent-type: application/json\r\n{headers}");
    let mut stream = TcpStream::connect(("127.0.0.1", port))?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(format!("{head}content-length: {}\r\n\r\n{body}", body.len()).as_bytes())?;
    Ok(stream)
}

/// The status and the body of the response. A body that is not JSON is given as a string.
pub fn read(stream: impl Read) -> Result<(u16, Value)> {
    let response = std::io::read_to_string(stream)?;
    let parts = || {
        let (head, body) = response.split_once("\r\n\r\n")?;
        Some((head.split(' ').nth(1)?.parse().ok()?, serde_json::from_str(body).unwrap_or_else(|_| body.into())))
    };
    parts().with_context(|| format!("the response is {response:?}"))
}
