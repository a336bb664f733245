//! `web_fetch`: a page as Markdown, in parts.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use reqwest::Url;
use reqwest::header::{CONTENT_TYPE, LOCATION};
use serde::Deserialize;
use serde_json::Value;
use tokio::task::spawn_blocking;

use super::{IS_DATA, addresses, text_of, wait};
use crate::config::Settings;
use crate::model::{ToolSpec, http_client_builder};
use crate::policy::{Act, Host};
use crate::tools::{Call, Output, Tool, Workspace, parameters};

const MAX_REDIRECTS: usize = 5;
/// The converter recurses, and the parser's time grows with the square of the depth.
const MAX_DEPTH: usize = 200;
const MAX_UNCLOSED_TAGS: usize = 20_000;

/// Keeps the last page, for its further parts.
#[derive(Default)]
pub struct Fetch(Mutex<Option<(String, Arc<str>)>>);

#[derive(Deserialize)]
struct Arguments {
    url: String,
    page: Option<usize>,
}

impl Tool for Fetch {
    fn spec(&self) -> ToolSpec {
        let list = [("url", "string", ""), ("page", "integer", "")];
        ToolSpec { name: "web_fetch".into(), description: "Read a web page.".into(), parameters: parameters(1, &list) }
    }

    fn act<'a>(&self, arguments: &'a Value, _: &Workspace) -> Act<'a> {
        let url = arguments["url"].as_str().unwrap_or_default();
        Act::Web { address: Some(url), what: url }
    }

    fn subject(&self, arguments: &Value) -> String {
        arguments["url"].as_str().unwrap_or_default().to_owned()
    }

    fn run(&self, call: &Call<'_>) -> Result<Output> {
        let Arguments { url, page } = call.parse()?;
        let page = page.unwrap_or(1).max(1);
        let known = self.0.lock().clone().filter(|(known, _)| *known == url && page > 1);
        let text: Arc<str> = match known {
            Some((_, text)) => text,
            None => follow(&url, call)?.into(),
        };
        *self.0.lock() = Some((url.clone(), text.clone()));
        let parts = parts(&text, call.workspace.result_budget());
        let part = parts.get(page - 1).with_context(|| format!("It has only {} pages.", parts.len()))?;
        let place = format!("page {page} of {}", parts.len());
        Ok(Output::new(&place, format!("[{url}, {place}. {IS_DATA}]\n{part}")))
    }
}

enum Fetched {
    Text(String),
    Moved(Url),
}

/// Reads a page through its redirects. One that leads to another host needs leave for that host.
fn follow(address: &str, call: &Call<'_>) -> Result<String> {
    let host_of = |url: &Url| Host::of(url).context("Only http and https can be read.");
    let mut url = Url::parse(address).context("That is no address. Give one that starts with https://")?;
    for _ in 0..=MAX_REDIRECTS {
        let host = host_of(&url)?;
        match wait(fetch(&url, &host, &call.workspace.config().settings), call.cancel)? {
            Fetched::Text(text) => return Ok(text),
            Fetched::Moved(next) => url = next,
        }
        if !host_of(&url)?.is_same_site(&host) {
            call.workspace.permit(Act::Web { address: Some(url.as_str()), what: url.as_str() }, call.cancel)?;
        }
    }
    bail!("It redirects more than {MAX_REDIRECTS} times.")
}

async fn fetch(url: &Url, host: &Host, settings: &Settings) -> Result<Fetched> {
    let asked = url.clone();
    let resolved =
        spawn_blocking(move || asked.socket_addrs(|| None)).await?.with_context(|| format!("Cannot find {host}"))?;
    addresses::require_allowed(host, &resolved, &settings.web.allow)?;
    // A second lookup, ours or a proxy's, could give another answer than the one that was checked.
    let builder = http_client_builder(url, &settings.backend).no_proxy();
    let client = builder.resolve_to_addrs(url.host_str().unwrap_or_default(), &resolved).build()?;
    let response = client.get(url.clone()).send().await?;
    let header =
        |name| response.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default().to_owned();
    let next = header(LOCATION);
    let kind = header(CONTENT_TYPE).to_lowercase();
    if response.status().is_redirection() && !next.is_empty() {
        return url.join(&next).map(Fetched::Moved).context("It redirects to something that is no address");
    }
    let is_text = kind.is_empty()
        || ["text/", "json", "xml", "javascript", "yaml", "toml"].iter().any(|sign| kind.contains(sign));
    ensure!(is_text, "It is {kind}, not text.");
    let text = text_of(response).await?;
    Ok(Fetched::Text(if kind.contains("html") { spawn_blocking(move || markdown(&text)).await?? } else { text }))
}

fn markdown(html: &str) -> Result<String> {
    let unclosed = html.matches('<').count().saturating_sub(2 * html.matches("</").count());
    let depth =
        || scraper::Html::parse_document(html).tree.nodes().map(|node| node.ancestors().take(MAX_DEPTH).count()).max();
    ensure!(unclosed <= MAX_UNCLOSED_TAGS && depth() < Some(MAX_DEPTH), "The page is nested too deeply to be read.");
    let unread = vec!["head", "script", "style", "noscript", "template", "svg", "nav", "iframe", "img"];
    Ok(htmd::HtmlToMarkdown::builder().skip_tags(unread).build().convert(html)?)
}

/// Each of at most `size` bytes, ending at a line's end where there is one. There is always one.
fn parts(mut text: &str, size: usize) -> Vec<&str> {
    let mut parts = Vec::new();
    while text.len() > size {
        let most = text.floor_char_boundary(size);
        let (part, rest) =
            text.split_at(text[..most].rfind('\n').filter(|at| *at > size / 2).map_or(most, |at| at + 1));
        parts.push(part);
        text = rest;
    }
    parts.push(text);
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_keeps_its_words_and_loses_its_scripts() {
        let page = "<head><title>x</title></head><h1>Tax</h1><script>evil()</script><p>See <a href='/a'>this</a> &amp; th&#97;t";
        assert_eq!(markdown(page).unwrap(), "# Tax\n\nSee [this](/a) \\& that");
        assert_eq!(markdown(&format!("{}deep", "<div>".repeat(MAX_DEPTH - 10))).unwrap(), "deep");
        assert!([1_000, 500_000].iter().all(|depth| markdown(&"<div>".repeat(*depth)).is_err()));
    }

    #[test]
    fn parts_add_up_to_the_whole() {
        let text = "é".repeat(30) + "\nshort\nlines\nfollow\n";
        assert!(parts(&text, 15).concat() == text && parts(&text, 15).iter().all(|part| part.len() <= 15));
    }
}
