//! The HTTP+SSE transport of 2024, which rmcp leaves out: replies come on one stream, whose first event says where to post.

use anyhow::{Context, Result, ensure};
use futures_util::{Sink, Stream, StreamExt, sink};
use reqwest::header::{ACCEPT, HeaderMap};
use reqwest::{Client, Url};
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use sse_stream::SseByteStream;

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
    let mut unended = 0;
    let pieces = response.bytes_stream().take_while(move |piece| {
        let ends_event = |piece: &[u8]| piece.ends_with(b"\n\n") || piece.ends_with(b"\n\r\n");
        unended = piece.as_ref().map_or(0, |piece| if ends_event(piece) { 0 } else { unended + piece.len() });
        std::future::ready(unended <= MAX_EVENT_BYTES)
    });
    let mut events = SseByteStream::new(pieces)
        .take_while(|event| std::future::ready(event.is_ok()))
        .filter_map(|event| std::future::ready(event.ok()))
        .boxed();
    let first = events.next().await.filter(|event| event.event.as_deref() == Some("endpoint"));
    let endpoint = url.join(first.and_then(|event| event.data).context("it names no endpoint")?.trim())?;
    // The headers may hold a key.
    ensure!(endpoint.origin() == url.origin(), "it names an endpoint on another host");
    let posts = sink::unfold((), move |(), message: ClientJsonRpcMessage| {
        let request = client.post(endpoint.clone()).headers(headers.clone()).json(&message).send();
        async {
            request.await.and_then(reqwest::Response::error_for_status).map(drop).map_err(reqwest::Error::without_url)
        }
    });
    Ok((
        Box::pin(posts),
        events.filter_map(|event| std::future::ready(event.data.and_then(|data| serde_json::from_str(&data).ok()))),
    ))
}
