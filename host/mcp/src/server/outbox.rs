use tokio::sync::mpsc;

/// Messages that a slow client may leave unread before their senders have to wait.
const CAPACITY: usize = 256;

/// The way to one client: stdout, or the response to one HTTP request.
#[derive(Clone)]
pub(super) struct Outbox(mpsc::Sender<Vec<u8>>);

impl Outbox {
    pub(super) fn new() -> (Self, mpsc::Receiver<Vec<u8>>) {
        let (sender, receiver) = mpsc::channel(CAPACITY);
        (Self(sender), receiver)
    }

    /// A client that has gone is the transport's to notice.
    pub(super) async fn send(&self, message: Vec<u8>) {
        self.0.send(message).await.ok();
    }

    /// For news that a client which has fallen behind is better off without.
    pub(super) fn offer(&self, message: Vec<u8>) {
        self.0.try_send(message).ok();
    }
}
