//! `web_search`, through DuckDuckGo's plain page, SearXNG or Brave.

use anyhow::{Context, Result, anyhow, ensure};
use scraper::{ElementRef, Html, Selector};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::{UNTRUSTED_NOTICE, read_body, send};
use crate::config::{SearchService, Settings};
use crate::model::ToolSpec;
use crate::policy::Act;
use crate::text::count;
use crate::tools::{Call, Tool, join_arguments, parameters};
use crate::workspace::{Output, SharedConfig};

const MAX_RESULTS: usize = 8;

pub struct Search;

#[derive(Deserialize)]
struct Arguments {
    query: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SearchResult {
    title: String,
    url: String,
    #[serde(alias = "content")]
    description: Option<String>,
}

impl Tool for Search {
    type Needs<'a> = &'a SharedConfig;

    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "web_search".into(),
            description: "Search the web.".into(),
            parameters: parameters(1, &[("query", "string", "")]),
        }
    }

    fn act<'a>(&self, arguments: &'a Value) -> Act<'a> {
        Act::Web { address: None, what: arguments["query"].as_str().unwrap_or_default() }
    }

    fn subject(&self, arguments: &Value) -> String {
        join_arguments(arguments, &["query"])
    }

    fn run(&self, call: &Call<'_>, config: Self::Needs<'_>) -> Result<Output> {
        let Arguments { query } = call.parse()?;
        let mut results = send(search(&query, &config.get().settings), call.cancel)?;
        results.truncate(MAX_RESULTS);
        let summary = count(results.len(), "result", "results");
        let mut text = format!("[{summary}. {UNTRUSTED_NOTICE}]");
        for SearchResult { title, url, description } in results {
            text += &format!("\n\n{title}\n{url}\n{:.400}", description.unwrap_or_default());
        }
        Ok(Output::new(summary, text))
    }
}

async fn search(query: &str, settings: &Settings) -> Result<Vec<SearchResult>> {
    let web = &settings.web;
    let default_address = match web.search {
        SearchService::DuckDuckGo => Some("https://html.duckduckgo.com/html/"),
        SearchService::Brave => Some("https://api.search.brave.com/res/v1/web/search"),
        SearchService::SearXng => None,
    };
    let address =
        web.search_url.as_deref().or(default_address).context("SearXNG needs its address in `[web] search_url`")?;
    let mut url = Url::parse(address).context("`[web] search_url` is no address")?;
    url.query_pairs_mut().append_pair("q", query);
    if web.search == SearchService::SearXng {
        url.query_pairs_mut().append_pair("format", "json");
    }
    let mut request = crate::http::client(&url, settings.backend.connect_timeout_secs.into())?.get(url);
    if web.search == SearchService::Brave {
        let key = web.search_key.as_ref().context("Brave needs a key, in BRAVE_API_KEY or `[web] search_key`")?;
        request = request.header("X-Subscription-Token", key).header(reqwest::header::ACCEPT, "application/json");
    }
    let advice = "The search failed; the user can choose another service in `[web] search`";
    let text = read_body(request.send().await.context(advice)?).await.context(advice)?;
    let pointer = match web.search {
        SearchService::DuckDuckGo => return parse_duckduckgo(&text).context(advice),
        SearchService::SearXng => "/results",
        SearchService::Brave => "/web/results",
    };
    let answer: Value = serde_json::from_str(&text).context("The search service did not answer in JSON")?;
    Ok(answer.pointer(pointer).map(Vec::deserialize).transpose()?.unwrap_or_default())
}

fn parse_duckduckgo(page: &str) -> Result<Vec<SearchResult>> {
    let selector = |text| Selector::parse(text).map_err(|error| anyhow!("{error}"));
    let result = selector(".result:not(.result--ad)")?;
    let link = selector("a.result__a")?;
    let snippet = selector(".result__snippet")?;
    let text_of =
        |element: ElementRef<'_>| element.text().collect::<String>().split_whitespace().collect::<Vec<_>>().join(" ");
    let read = |result: ElementRef<'_>| {
        let link = result.select(&link).next()?;
        // A link goes through DuckDuckGo's own redirect, which names its target.
        let url = Url::parse("https://duckduckgo.com").ok()?.join(link.attr("href")?).ok()?;
        let target = url
            .query_pairs()
            .find(|(name, _)| name == "uddg")
            .map_or(url.to_string(), |(_, target)| target.into_owned());
        Some(SearchResult {
            title: text_of(link),
            url: target,
            description: result.select(&snippet).next().map(text_of),
        })
    };
    let found: Vec<SearchResult> = Html::parse_document(page).select(&result).filter_map(read).collect();
    ensure!(
        !found.is_empty() || page.contains("no-results"),
        "DuckDuckGo gave no list, and may take Galley for a robot"
    );
    Ok(found)
}
