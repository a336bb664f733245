//! `[web]`.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct WebSettings {
    /// Each a host, or a host and a port, that `web_fetch` may reach although its address is private.
    pub allow: Vec<String>,
    pub search: SearchService,
    pub search_url: Option<String>,
    pub search_key: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SearchService {
    #[default]
    DuckDuckGo,
    SearXng,
    Brave,
}
