//! Socket Mode: the WebSocket that the gateway opens, and over which Slack sends clicks.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use futures_util::{SinkExt, StreamExt};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::{WebSocketStream, client_async_with_config};

use super::api::{Api, Failure};
use super::backoff::Backoff;
use super::clicks::Click;
use crate::config::is_protected;
use crate::event::{shortened, shown};
use crate::upstream::{Connector, Stream};

/// For everything up to Slack's `hello`.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// After so long a silence Slack is pinged, and after another the connection counts as dead.
const SILENCE: Duration = Duration::from_secs(15);
/// Slack warns about ten seconds before it closes a connection, and may use it until then.
const DRAIN_TIME: Duration = Duration::from_secs(15);
/// A connection that ends sooner does not reset the backoff.
const STABLE_TIME: Duration = Duration::from_secs(30);
/// A click comes with the whole of its message.
const MAX_MESSAGE_BYTES: usize = 1 << 20;
const READ_BUFFER_BYTES: usize = 16 << 10;

struct Socket {
    stream: WebSocketStream<TokioIo<Stream>>,
    clicks: mpsc::Sender<Click>,
}

/// Keeps a connection open, for ever.
pub(super) async fn listen(api: Arc<Api>, connector: Connector, clicks: mpsc::Sender<Click>) {
    let (mut backoff, mut draining) = (Backoff::default(), JoinSet::new());
    loop {
        let outcome = async {
            let mut socket = Socket::open(&api.socket_url().await?, &connector, clicks.clone()).await?;
            tracing::info!("connected to Slack");
            let since = Instant::now();
            let outcome = socket.serve().await;
            if since.elapsed() >= STABLE_TIME {
                backoff = Backoff::default();
            }
            outcome.map(|()| socket).map_err(Failure::from)
        };
        let pause = match outcome.await {
            Ok(mut old) => {
                while draining.try_join_next().is_some() {}
                draining.spawn(timeout(DRAIN_TIME, async move { while old.serve().await.is_ok() {} }));
                backoff.next_pause()
            }
            Err(failure) => backoff.pause_after("no clicks come from Slack", &failure),
        };
        sleep(pause).await;
    }
}

impl Socket {
    async fn open(url: &str, connector: &Connector, clicks: mpsc::Sender<Click>) -> Result<Self> {
        // `wss` becomes `https`, and `ws` becomes `http`.
        let address = format!("http{}", url.strip_prefix("ws").context("Slack names no WebSocket")?);
        ensure!(is_protected(&address), "Slack names a WebSocket without TLS");
        let config = WebSocketConfig::default()
            .read_buffer_size(READ_BUFFER_BYTES)
            .max_frame_size(Some(MAX_MESSAGE_BYTES))
            .max_message_size(Some(MAX_MESSAGE_BYTES));
        let opening = async {
            let stream = TokioIo::new(connector.connect(address.parse()?).await?);
            let (stream, _) = client_async_with_config(url, stream, Some(config)).await?;
            let mut socket = Self { stream, clicks };
            let first = socket.receive().await?;
            ensure!(first["type"] == "hello", "Slack sends no hello, but `{}`", word(&first["reason"]));
            Ok(socket)
        };
        timeout(CONNECT_TIMEOUT, opening)
            .await
            .map_err(Into::into)
            .flatten()
            .context("cannot open the WebSocket")
    }

    /// Returns when Slack asks for a new connection.
    async fn serve(&mut self) -> Result<()> {
        loop {
            let envelope = self.receive().await?;
            if envelope["type"] == "disconnect" {
                return match word(&envelope["reason"]).as_str() {
                    "warning" | "refresh_requested" => Ok(()),
                    "link_disabled" => bail!("Socket Mode is off in the app's settings"),
                    reason => bail!("Slack has ended the connection with `{reason}`"),
                };
            }
            let click = Click::read(&envelope["payload"]).filter(|_| envelope["type"] == "interactive");
            // Without an acknowledgement, Slack tells the person that their click has failed.
            let is_taken = click.is_none_or(|click| self.clicks.try_send(click).is_ok());
            if let Some(id) = envelope["envelope_id"].as_str().filter(|_| is_taken) {
                self.send(Message::text(json!({"envelope_id": id}).to_string())).await?;
            }
        }
    }

    /// The next message that is JSON. Reading also answers Slack's pings.
    async fn receive(&mut self) -> Result<Value> {
        loop {
            let next = match timeout(SILENCE, self.stream.next()).await {
                Ok(next) => next,
                Err(_) => {
                    self.send(Message::Ping(Default::default())).await?;
                    timeout(SILENCE, self.stream.next()).await.ok().context("Slack has gone silent")?
                }
            };
            match next.transpose()? {
                None | Some(Message::Close(_)) => bail!("Slack has closed the connection"),
                Some(Message::Text(text)) if let Ok(value) = serde_json::from_str(&text) => return Ok(value),
                Some(_) => {}
            }
        }
    }

    async fn send(&mut self, message: Message) -> Result<()> {
        Ok(timeout(SILENCE, self.stream.send(message)).await.ok().context("Slack has stopped reading")??)
    }
}

fn word(value: &Value) -> String {
    shown(&shortened(value.as_str().unwrap_or_default(), 100))
}
