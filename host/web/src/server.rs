//! Accepts connections, and drains them when the server stops.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use greentic_cores::Workers;
use greentic_document::Problem;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_util::sync::CancellationToken;

use crate::Tls;
use crate::checks::Checks;

/// This is longer than the 60 s for which nginx and AWS keep an idle connection, so that the proxy closes it first.
pub(crate) const IDLE_TIME: Duration = Duration::from_secs(75);
/// When the server stops, an open connection has this long to deliver a request that may already be on its way.
const LAST_CALL: Duration = Duration::from_secs(1);
/// A client that takes none of its response for this long is cut off, which frees the memory that the response holds.
pub(crate) const TIME_TO_READ: Duration = Duration::from_secs(30);
const BACKLOG: u32 = 4096;

/// A [`Site`](crate::Site) that is bound to its address.
pub struct WebServer {
    listener: TcpListener,
    tls: Option<Tls>,
    checks: Arc<Checks>,
}

pub(crate) fn listen(address: SocketAddr) -> Result<TcpListener, Problem> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(cfg!(unix))?;
        // Accepted connections inherit this timeout.
        #[cfg(target_os = "linux")]
        rustix::net::sockopt::set_tcp_user_timeout(&socket, TIME_TO_READ.as_millis() as u32)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    listen().map_err(|error| {
        Problem::new(format!("cannot listen on {address}: {error}"))
            .fix("choose another address or port; port 0 takes any free one")
    })
}

impl WebServer {
    pub(crate) fn new(listener: TcpListener, tls: Option<Tls>, checks: Checks) -> Self {
        Self { listener, tls, checks: Arc::new(checks) }
    }

    pub fn address(&self) -> std::io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Serves until `stop` completes. It then cancels `closing`, which tells handlers to end their endless streams, and
    /// gives the requests in flight `drain` to finish.
    ///
    /// It starts a thread for each further core if it is run on a current-thread runtime, which is the fastest way.
    pub async fn run(
        self,
        stop: impl Future<Output = ()>,
        closing: &CancellationToken,
        drain: Duration,
    ) -> std::io::Result<()> {
        let Self { listener, tls, checks } = self;
        let (workers, warn, mut stop) = (Workers::start(), checks.options.warn, std::pin::pin!(stop));
        // Each connection gets its own cancellation token, since every poll locks it and connections run on many
        // threads.
        let start = |stream| {
            let connection = Connection { checks: checks.clone(), closing: closing.child_token(), drain };
            workers.spawn(connection.serve(stream, tls.clone()));
        };
        loop {
            tokio::select! {
                accepted = listener.accept() => match accepted.and_then(|(stream, _)| stream.into_std()) {
                    Ok(stream) => start(stream),
                    Err(error) => {
                        // The usual cause is a lack of file descriptors, which passes as connections close.
                        warn(&format!("cannot accept a connection: {error}"));
                        tokio::time::sleep(Duration::from_millis(100)).await;
                    }
                },
                () = &mut stop => break,
            }
        }
        // Queued connections are served too. Closing the socket would reset them, and a load balancer does not repeat a
        // POST.
        let queued: Vec<_> = listener.into_std()?.incoming().map_while(Result::ok).collect();
        closing.cancel();
        for stream in queued {
            stream.set_nonblocking(true)?;
            start(stream);
        }
        if tokio::time::timeout(drain, workers.finished()).await.is_err() {
            warn(&format!("stopping with {} connections still at work", workers.connections()));
        }
        Ok(())
    }
}

/// One client's connection. When the client hangs up, hyper drops the handler's future, which cancels its call.
pub(crate) struct Connection {
    pub(crate) checks: Arc<Checks>,
    pub(crate) closing: CancellationToken,
    pub(crate) drain: Duration,
}

impl Connection {
    async fn serve(self, stream: std::net::TcpStream, tls: Option<Tls>) {
        // The stream is registered only here, so that its events wake this worker and not the one that accepted it.
        let Ok(stream) = TcpStream::from_std(stream) else { return };
        stream.set_nodelay(true).ok();
        match tls {
            None => self.serve_http1(stream).await,
            // The future is boxed, so that a plain connection need not reserve room for the state of TLS.
            Some(tls) => Box::pin(self.serve_tls(stream, &tls)).await,
        }
    }

    async fn serve_tls(&self, stream: TcpStream, tls: &Tls) {
        let accepted = tokio::select! {
            accepted = tls.accept(stream) => accepted,
            () = self.last_call() => None,
        };
        match accepted {
            Some(stream) if stream.get_ref().1.alpn_protocol() == Some(b"h2") => self.serve_http2(stream).await,
            Some(stream) => self.serve_http1(stream).await,
            None => {}
        }
    }

    async fn serve_http1(&self, stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) {
        let service = service_fn(|request| self.checks.respond(request, &self.closing).map(Ok::<_, Infallible>));
        let mut connection = std::pin::pin!(
            (http1::Builder::new().timer(TokioTimer::new()).header_read_timeout(IDLE_TIME))
                .serve_connection(TokioIo::new(stream), service)
                .with_upgrades()
        );
        tokio::select! {
            biased;
            _ = &mut connection => return,
            () = self.last_call() => connection.as_mut().graceful_shutdown(),
        }
        tokio::time::timeout(self.drain, connection).await.ok();
    }

    /// Completes when the server is stopping and this connection must take no further request.
    pub(crate) async fn last_call(&self) {
        self.closing.cancelled().await;
        tokio::time::sleep(LAST_CALL).await;
    }
}
