//! The HTTP+SSE transport of 2024, which rmcp leaves out.
//!
//! The server's messages come on one event stream, whose first event says where to post the client's.

use std::future::ready;

use anyhow::{Context, Result, ensure};
use futures_util::{Sink, Stream, StreamExt, sink};
use reqwest::Client;
use reqwest::header::{ACCEPT, HeaderMap};
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use sse_stream::SseByteStream;
use url::Url;

const MAX_EVENT_BYTES: usize = 16 << 20;

pub(super) async fn open(
    client: Client,
    url: Url,
    headers: HeaderMap,
) -> Result<(
    impl Sink<ClientJsonRpcMessage, Error = reqwest::Error> + Unpin + Send,
    impl Stream<Item = ServerJsonRpcMessage> + Unpin + Send,
)> {
    let response = client
        .get(url.clone())
        .headers(headers.clone())
        .header(ACCEPT, "text/event-stream")
        .send()
        .await?
        .error_for_status()?;
    // The stream is ended at an event that is too large, which the parser would buffer whole.
    let mut event_bytes = 0;
    let chunks = response.bytes_stream().take_while(move |chunk| {
        match chunk {
            Ok(chunk) if !chunk.ends_with(b"\n\n") && !chunk.ends_with(b"\n\r\n") => event_bytes += chunk.len(),
            _ => event_bytes = 0,
        }
        ready(event_bytes <= MAX_EVENT_BYTES)
    });
    let mut events = SseByteStream::new(chunks)
        .take_while(|event| ready(event.is_ok()))
        .filter_map(|event| ready(event.ok()))
        .boxed();
    let first = events.next().await.filter(|event| event.event.as_deref() == Some("endpoint"));
    let endpoint = url.join(first.and_then(|event| event.data).context("it names no endpoint")?.trim())?;
    // The headers may hold a key, which must not be sent anywhere else.
    ensure!(endpoint.origin() == url.origin(), "it names an endpoint on another host");
    let posts = sink::unfold((), move |(), message: ClientJsonRpcMessage| {
        let request = client.post(endpoint.clone()).headers(headers.clone()).json(&message).send();
        async {
            request.await.and_then(reqwest::Response::error_for_status).map(drop).map_err(reqwest::Error::without_url)
        }
    });
    let messages = events.filter_map(|event| ready(event.data.and_then(|data| serde_json::from_str(&data).ok())));
    Ok((Box::pin(posts), messages))
}
