//! `web_search`, through DuckDuckGo's plain page, SearXNG or Brave.

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::Url;
use scraper::{Html, Selector};
use serde::Deserialize;
use serde_json::Value;

use super::{IS_DATA, text_of, wait};
use crate::config::{SearchService, Settings};
use crate::model::{ToolSpec, http_client};
use crate::policy::Act;
use crate::tools::{Call, Output, Tool, Workspace, count, parameters};

const SHOWN: usize = 8;

pub struct Search;

#[derive(Deserialize)]
struct Arguments {
    query: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Found {
    title: String,
    url: String,
    #[serde(alias = "content")]
    description: Option<String>,
}

impl Tool for Search {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "web_search".into(),
            description: "Search the web.".into(),
            parameters: parameters(1, &[("query", "string", "")]),
        }
    }

    fn act<'a>(&self, arguments: &'a Value, _: &Workspace) -> Act<'a> {
        Act::Web { address: None, what: arguments["query"].as_str().unwrap_or_default() }
    }

    fn subject(&self, arguments: &Value) -> String {
        arguments["query"].as_str().unwrap_or_default().to_owned()
    }

    fn run(&self, call: &Call<'_>) -> Result<Output> {
        let Arguments { query } = call.parse()?;
        let found = wait(search(&query, &call.workspace.config().settings), call.cancel)?;
        let entry = |found: &Found| {
            format!("\n\n{}\n{}\n{:.400}", found.title, found.url, found.description.as_deref().unwrap_or_default())
        };
        let number = count(found.len().min(SHOWN), "result", "results");
        Ok(Output::new(
            &number,
            format!("[{number}. {IS_DATA}]{}", found.iter().take(SHOWN).map(entry).collect::<String>()),
        ))
    }
}

async fn search(query: &str, settings: &Settings) -> Result<Vec<Found>> {
    let web = &settings.web;
    let usual = match web.search {
        SearchService::DuckDuckGo => Some("https://html.duckduckgo.com/html/"),
        SearchService::Brave => Some("https://api.search.brave.com/res/v1/web/search"),
        SearchService::SearXng => None,
    };
    let address = web.search_url.as_deref().or(usual).context("SearXNG needs its address in `[web] search_url`")?;
    let mut url = Url::parse(address).context("`[web] search_url` is no address")?;
    url.query_pairs_mut().append_pair("q", query);
    if web.search == SearchService::SearXng {
        url.query_pairs_mut().append_pair("format", "json");
    }
    let mut request = http_client(&url, &settings.backend)?.get(url);
    if web.search == SearchService::Brave {
        let key = web.search_key.as_ref().context("Brave needs a key, in BRAVE_API_KEY or `[web] search_key`")?;
        request = request.header("X-Subscription-Token", key).header(reqwest::header::ACCEPT, "application/json");
    }
    let advice = "The search failed; the user can choose another service in `[web] search`";
    let text = text_of(request.send().await.context(advice)?).await.context(advice)?;
    let list = match web.search {
        SearchService::DuckDuckGo => return results_on_page(&text).context(advice),
        SearchService::SearXng => "/results",
        SearchService::Brave => "/web/results",
    };
    let answer: Value = serde_json::from_str(&text).context("The search service did not answer in JSON")?;
    Ok(answer.pointer(list).map(Vec::deserialize).transpose()?.unwrap_or_default())
}

fn results_on_page(page: &str) -> Result<Vec<Found>> {
    let selector = |text| Selector::parse(text).map_err(|error| anyhow!("{error}"));
    let result = selector(".result:not(.result--ad)")?;
    let link = selector("a.result__a")?;
    let snippet = selector(".result__snippet")?;
    let words = |element: scraper::ElementRef<'_>| {
        element.text().collect::<String>().split_whitespace().collect::<Vec<_>>().join(" ")
    };
    let read = |result: scraper::ElementRef<'_>| {
        let link = result.select(&link).next()?;
        // A link goes through DuckDuckGo's own redirect, which names its target.
        let url = Url::parse("https://duckduckgo.com").ok()?.join(link.attr("href")?).ok()?;
        let target = url
            .query_pairs()
            .find(|(name, _)| name == "uddg")
            .map_or(url.to_string(), |(_, target)| target.into_owned());
        Some(Found { title: words(link), url: target, description: result.select(&snippet).next().map(words) })
    };
    let found: Vec<Found> = Html::parse_document(page).select(&result).filter_map(read).collect();
    ensure!(
        !found.is_empty() || page.contains("no-results"),
        "DuckDuckGo gave no list, and may take Galley for a robot"
    );
    Ok(found)
}
