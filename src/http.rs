//! The HTTP client, and the runtime that drives it, for the model, the web tools and MCP.

use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::{Client, ClientBuilder};
use tokio::runtime::{Builder, Runtime};
use url::{Host, Url};

use crate::error::{ErrorCode, Failure};

/// Galley's one asynchronous runtime. Its one worker keeps idle connections alive.
pub fn runtime() -> Result<&'static Runtime, Failure> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> =
        LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build());
    RUNTIME.as_ref().map_err(|error| {
        Failure::new(ErrorCode::Failed, format!("Cannot start networking: {error}. Close some programs and try again."))
    })
}

/// A client for requests to the server at `url`. It follows no redirect.
pub fn client(url: &Url, connect_timeout: Duration) -> Result<Client> {
    let client = client_builder(url, connect_timeout).build();
    client.context("cannot set up HTTP; check the proxy variables and that CA certificates are installed")
}

/// The settings of `client`, for a caller that has more to set.
pub fn client_builder(url: &Url, connect_timeout: Duration) -> ClientBuilder {
    // This fails only if a provider is installed already.
    #[expect(deprecated, reason = "the other provider adds minutes of C to a build, for post-quantum key exchange")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut builder = Client::builder()
        .user_agent(concat!("galley/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(connect_timeout)
        // A redirect would take the user's code to an address that they did not choose.
        .redirect(reqwest::redirect::Policy::none());
    if url.scheme() == "http" {
        // Loading the system's certificates takes longer than a whole local request.
        builder = builder.tls_certs_only([]);
    }
    if is_loopback(url) {
        builder = builder.no_proxy();
    }
    builder
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machine_is_reached_without_the_proxy() {
        let is_local = |address: &str| is_loopback(&address.parse().unwrap());
        assert!(["http://LOCALHOST:1", "http://127.0.0.2", "https://[::1]:8"].into_iter().all(is_local));
        assert!(!["http://localhost.example", "http://localhost@example.invalid"].into_iter().any(is_local));
    }
}
