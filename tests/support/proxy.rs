use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::Api;

/// An HTTP proxy on loopback. Whatever it is asked for, it connects to one [`Api`], so a test can use any name.
pub(crate) struct Proxy {
    /// Such as `http://127.0.0.1:40123`.
    pub(crate) origin: String,
    asked: Arc<Mutex<Vec<String>>>,
}

impl Proxy {
    /// `login` is the `user:password` that it demands.
    pub(crate) fn to(api: &Api, login: Option<&'static str>) -> Self {
        let port: u16 = api.origin.rsplit(':').next().unwrap().parse().unwrap();
        let (listener, asked) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Vec<_>>>::default());
        let (origin, log) = (format!("http://{}", listener.local_addr().unwrap()), asked.clone());
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let log = log.clone();
                std::thread::spawn(move || relay(client, port, login, &log));
            }
        });
        Self { origin, asked }
    }

    /// The method and target of each connection's first request.
    pub(crate) fn asked(&self) -> Vec<String> {
        self.asked.lock().unwrap().clone()
    }
}

fn relay(mut client: TcpStream, port: u16, login: Option<&str>, log: &Mutex<Vec<String>>) -> io::Result<()> {
    let mut reader = BufReader::new(client.try_clone()?);
    let head: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let (logins, head): (Vec<_>, Vec<_>) =
        head.into_iter().partition(|line| line.to_ascii_lowercase().starts_with("proxy-authorization:"));
    log.lock().unwrap().extend(head.first().map(|line| line.trim_end_matches(" HTTP/1.1").to_owned()));
    if login.is_some_and(|login| !logins.iter().any(|line| line.ends_with(&BASE64_STANDARD.encode(login)))) {
        return client.write_all(b"HTTP/1.1 407 Proxy Authentication Required\r\ncontent-length: 0\r\n\r\n");
    }
    let mut server = TcpStream::connect(("127.0.0.1", port))?;
    if head.first().is_some_and(|line| line.starts_with("CONNECT ")) {
        client.write_all(b"HTTP/1.0 200 Connection established\r\n\r\n")?;
    } else {
        // Only the first request of a connection is read here, so the connection ends with it.
        server.write_all(format!("{}\r\nconnection: close\r\n\r\n", head.join("\r\n")).as_bytes())?;
    }
    let mut to_server = server.try_clone()?;
    std::thread::spawn(move || io::copy(&mut reader, &mut to_server));
    io::copy(&mut server, &mut client)?;
    client.shutdown(Shutdown::Both)
}
