//! Streamable HTTP. A replica keeps nothing between requests, so any load balancer will do.

mod auth;
mod endpoint;
mod guard;
mod jwt;
mod lanes;
mod response;
mod routes;
mod session;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use futures::FutureExt;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;

pub use auth::Authentication;
pub use jwt::{FetchKeys, Jwt};

use super::Server;
use guard::Guard;
use lanes::Lanes;

/// Longer than the 60 s for which nginx and AWS keep an idle connection, so that it is they who close it.
const IDLE_TIME: Duration = Duration::from_secs(75);
/// While draining, how long an open connection has to bring a request that may already be on its way.
const LAST_CALL: Duration = Duration::from_secs(1);
/// Request bodies held at once, in messages of the largest size.
const BODIES_HELD: usize = 16;
const BACKLOG: u32 = 4096;

#[derive(Default)]
pub struct HttpOptions {
    pub authentication: Option<Authentication>,
    /// Names beside loopback's that a request's `Host` may have. With authentication and none here, any may.
    pub allowed_hosts: Vec<String>,
    /// Web pages that may call the server.
    pub allowed_origins: Vec<String>,
    /// The text of `/metrics`.
    pub metrics: Option<Box<dyn Fn() -> String + Send + Sync>>,
}

/// A server that is bound to its address.
pub struct HttpServer {
    listener: TcpListener,
    site: Arc<Site>,
}

/// What every connection shares.
struct Site {
    server: Arc<Server>,
    guard: Guard,
    authentication: Option<Authentication>,
    metrics: Option<Box<dyn Fn() -> String + Send + Sync>>,
    /// Streams of change notifications last for hours, so they do not count as calls.
    subscriptions: Arc<Semaphore>,
    body_bytes: Arc<Semaphore>,
}

impl HttpServer {
    pub fn bind(server: Arc<Server>, address: SocketAddr, options: HttpOptions) -> anyhow::Result<Self> {
        ensure!(
            address.ip().is_loopback() || options.authentication.is_some(),
            "{address} can be reached from other machines, and nothing would check who calls\n\
             hint: listen on 127.0.0.1, or add --token env:NAME or --jwt-keys"
        );
        let site = Site {
            guard: Guard::new(&options)?,
            authentication: options.authentication,
            metrics: options.metrics,
            subscriptions: Arc::new(Semaphore::new(server.options.max_calls as usize)),
            body_bytes: Arc::new(Semaphore::new(server.options.max_message_bytes * BODIES_HELD)),
            server,
        };
        let listen = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(cfg!(unix))?;
            socket.bind(address)?;
            socket.listen(BACKLOG)
        };
        Ok(Self { listener: listen().with_context(|| format!("cannot listen on {address}"))?, site: Arc::new(site) })
    }

    pub fn address(&self) -> std::io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Serves until `stop` completes, then finishes the calls in flight. It is fastest on a current-thread runtime,
    /// beside which it starts a thread for each further core.
    pub async fn run(self, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
        let (lanes, mut stop) = (Lanes::new(), std::pin::pin!(stop));
        loop {
            tokio::select! {
                accepted = self.listener.accept() => match accepted.and_then(|(stream, _)| stream.into_std()) {
                    Ok(stream) => lanes.spawn(self.site.clone().serve(stream)),
                    Err(error) => {
                        // Mostly a lack of descriptors, which passes as connections close.
                        self.site.server.warn(format_args!("cannot accept a connection: {error}"));
                        tokio::time::sleep(Duration::from_millis(100)).await;
                    }
                },
                () = &mut stop => break,
            }
        }
        // Closing the socket resets what waits in its queue, and a load balancer does not repeat a POST that it sent.
        let queued: Vec<_> = self.listener.into_std()?.incoming().map_while(Result::ok).collect();
        self.site.server.closing.cancel();
        for stream in queued {
            stream.set_nonblocking(true)?;
            lanes.spawn(self.site.clone().serve(stream));
        }
        if tokio::time::timeout(self.site.server.options.drain, lanes.finished()).await.is_err() {
            self.site.server.warn(format_args!("stopping with {} connections still at work", lanes.connections()));
        }
        Ok(())
    }
}

impl Site {
    async fn serve(self: Arc<Self>, stream: std::net::TcpStream) {
        // Only now, so that it is this lane which is woken for it.
        let Ok(stream) = TcpStream::from_std(stream) else { return };
        stream.set_nodelay(true).ok();
        let service = service_fn(|request| self.respond(request).map(Ok::<_, Infallible>));
        let mut connection = std::pin::pin!(
            (http1::Builder::new().timer(TokioTimer::new()).header_read_timeout(IDLE_TIME))
                .serve_connection(TokioIo::new(stream), service)
        );
        // A token of its own, since every poll locks it and connections run on many threads.
        let closing = self.server.closing.child_token();
        tokio::select! {
            biased;
            _ = &mut connection => return,
            () = closing.cancelled().then(|()| tokio::time::sleep(LAST_CALL)) => connection.as_mut().graceful_shutdown(),
        }
        connection.await.ok();
    }
}
