//! `web_fetch`: a web document as Markdown, in pages.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use reqwest::header::{CONTENT_TYPE, LOCATION};
use serde::Deserialize;
use serde_json::Value;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;
use url::Url;

use super::{UNTRUSTED_NOTICE, addresses, read_body, send};
use crate::config::Settings;
use crate::model::ToolSpec;
use crate::policy::{Act, Host};
use crate::tools::{Call, Tool, join_arguments, parameters};
use crate::workspace::{Approvals, CallLog, Output, SharedConfig};

const MAX_REDIRECTS: usize = 5;
/// The converter recurses, and the parser's time grows with the square of the depth.
const MAX_DEPTH: usize = 200;
const MAX_UNCLOSED_TAGS: usize = 20_000;
/// A content type with one of these in it is text.
const TEXT_TYPES: [&str; 6] = ["text/", "json", "xml", "javascript", "yaml", "toml"];
const SKIPPED_TAGS: [&str; 9] = ["head", "script", "style", "noscript", "template", "svg", "nav", "iframe", "img"];

#[derive(Default)]
pub struct Fetch {
    /// The address and the text of the last document, so that its later pages need no request.
    last: Mutex<Option<(String, Arc<str>)>>,
}

#[derive(Deserialize)]
struct Arguments {
    url: String,
    page: Option<usize>,
}

impl Tool for Fetch {
    type Needs<'a> = (&'a SharedConfig, &'a Approvals, &'a CallLog);

    fn spec(&self) -> ToolSpec {
        let list = [("url", "string", ""), ("page", "integer", "")];
        ToolSpec { name: "web_fetch".into(), description: "Read a web page.".into(), parameters: parameters(1, &list) }
    }

    fn act<'a>(&self, arguments: &'a Value) -> Act<'a> {
        let url = arguments["url"].as_str().unwrap_or_default();
        Act::Web { address: Some(url), what: url }
    }

    fn subject(&self, arguments: &Value) -> String {
        join_arguments(arguments, &["url"])
    }

    fn run(&self, call: &Call<'_>, (config, approvals, calls): Self::Needs<'_>) -> Result<Output> {
        let Arguments { url, page } = call.parse()?;
        let number = page.unwrap_or(1).max(1);
        let last = self.last.lock().clone();
        let text: Arc<str> = match last {
            Some((last_url, text)) if last_url == url && number > 1 => text,
            _ => fetch_through_redirects(&url, &config.get().settings, approvals, call.cancel)?.into(),
        };
        *self.last.lock() = Some((url.clone(), text.clone()));
        let pages = split_into_pages(&text, calls.result_budget());
        let page = pages.get(number - 1).with_context(|| format!("It has only {} pages.", pages.len()))?;
        let place = format!("page {number} of {}", pages.len());
        Ok(Output::new(&place, format!("[{url}, {place}. {UNTRUSTED_NOTICE}]\n{page}")))
    }
}

enum Fetched {
    Text(String),
    Redirect(Url),
}

/// A redirect to another site needs approval for that site.
fn fetch_through_redirects(
    address: &str,
    settings: &Settings,
    approvals: &Approvals,
    cancel: &CancellationToken,
) -> Result<String> {
    let host_of = |url: &Url| Host::of(url).context("Only http and https can be read.");
    let mut url = Url::parse(address).context("That is no address. Give one that starts with https://")?;
    for _ in 0..=MAX_REDIRECTS {
        let host = host_of(&url)?;
        match send(fetch(&url, &host, settings), cancel)? {
            Fetched::Text(text) => return Ok(text),
            Fetched::Redirect(next) => url = next,
        }
        if !host_of(&url)?.is_same_site(&host) {
            approvals.permit(Act::Web { address: Some(url.as_str()), what: url.as_str() }, cancel)?;
        }
    }
    bail!("It redirects more than {MAX_REDIRECTS} times.")
}

async fn fetch(url: &Url, host: &Host, settings: &Settings) -> Result<Fetched> {
    let to_resolve = url.clone();
    let resolved = spawn_blocking(move || to_resolve.socket_addrs(|| None))
        .await?
        .with_context(|| format!("Cannot find {host}"))?;
    addresses::require_allowed(host, &resolved, &settings.web.allow)?;
    // A second lookup, ours or a proxy's, could give another answer than the one that was checked.
    let builder = crate::http::client_builder(url, settings.backend.connect_timeout_secs.into()).no_proxy();
    let client = builder.resolve_to_addrs(url.host_str().unwrap_or_default(), &resolved).build()?;
    let response = client.get(url.clone()).send().await?;
    let header =
        |name| response.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default().to_owned();
    let next = header(LOCATION);
    let kind = header(CONTENT_TYPE).to_lowercase();
    if response.status().is_redirection() && !next.is_empty() {
        return url.join(&next).map(Fetched::Redirect).context("It redirects to something that is no address");
    }
    ensure!(kind.is_empty() || TEXT_TYPES.iter().any(|text| kind.contains(text)), "It is {kind}, not text.");
    let mut text = read_body(response).await?;
    if kind.contains("html") {
        text = spawn_blocking(move || to_markdown(&text)).await??;
    }
    Ok(Fetched::Text(text))
}

fn to_markdown(html: &str) -> Result<String> {
    ensure!(!is_nested_too_deeply(html), "The page is nested too deeply to be read.");
    Ok(htmd::HtmlToMarkdown::builder().skip_tags(SKIPPED_TAGS.to_vec()).build().convert(html)?)
}

fn is_nested_too_deeply(html: &str) -> bool {
    // Counting tags comes first, since even parsing such a page takes too long.
    let unclosed = html.matches('<').count().saturating_sub(2 * html.matches("</").count());
    if unclosed > MAX_UNCLOSED_TAGS {
        return true;
    }
    let document = scraper::Html::parse_document(html);
    document.tree.nodes().any(|node| node.ancestors().take(MAX_DEPTH).count() == MAX_DEPTH)
}

/// At least one page, each of at most `size` bytes. A page ends with a line, unless that would leave it half empty.
fn split_into_pages(mut text: &str, size: usize) -> Vec<&str> {
    let mut pages = Vec::new();
    while text.len() > size {
        let longest = text.floor_char_boundary(size);
        let newline = text[..longest].rfind('\n').filter(|at| *at > size / 2);
        let (page, rest) = text.split_at(newline.map_or(longest, |at| at + 1));
        pages.push(page);
        text = rest;
    }
    pages.push(text);
    pages
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_keeps_its_words_and_loses_its_scripts() {
        let page = "<head><title>x</title></head><h1>Tax</h1><script>evil()</script><p>See <a href='/a'>this</a> &amp; th&#97;t";
        assert_eq!(to_markdown(page).unwrap(), "# Tax\n\nSee [this](/a) \\& that");
        assert_eq!(to_markdown(&format!("{}deep", "<div>".repeat(MAX_DEPTH - 10))).unwrap(), "deep");
        assert!([1_000, 500_000].iter().all(|depth| to_markdown(&"<div>".repeat(*depth)).is_err()));
    }

    #[test]
    fn pages_add_up_to_the_whole() {
        let text = "é".repeat(30) + "\nshort\nlines\nfollow\n";
        let pages = split_into_pages(&text, 15);
        assert_eq!(pages.concat(), text);
        assert!(pages.iter().all(|page| page.len() <= 15));
    }
}
