//! Whole conversations in each protocol, against services that refuse what the real ones do.

use serde_json::Value;

use crate::config::{Protocol, spelling};
use crate::journal::Item;
use crate::protocol::{Models, Outcome, Request};
use crate::testing::services::{ANSWER, Service, THOUGHT, refusal};
use crate::testing::{Live, Scratch};

const PROTOCOLS: [Protocol; 4] =
    [Protocol::ChatCompletions, Protocol::Ollama, Protocol::Anthropic, Protocol::Responses];

/// A session on the first of `services`, each of which is a provider named after its protocol with `to-` in front.
fn session(services: &[(Protocol, &Service)], backend: &str) -> Live {
    let scratch = Scratch::with(&[("a.txt", "alpha\n"), ("b.txt", "beta\n"), ("shot.png", "pixels")]);
    let mut settings =
        format!("[backend]\nprovider = \"to-{}\"\nmodel = \"m\"\nretries = 0\n{backend}\n", spelling(services[0].0));
    for (protocol, service) in services {
        settings +=
            &format!("[providers.to-{0}]\nkind = \"{0}\"\nbase_url = {1:?}\n", spelling(protocol), service.server.url);
    }
    let config = scratch.config(&settings);
    Live::start_with(scratch, "", Vec::new(), |setup| setup.config = config)
}

fn bodies(service: &Service) -> Vec<String> {
    service.bodies.lock().clone()
}

#[test]
fn each_protocol_carries_tools_reasoning_and_usage_streamed_or_not() {
    for (protocol, streams) in PROTOCOLS.into_iter().flat_map(|protocol| [(protocol, true), (protocol, false)]) {
        let service = Service::start(protocol, streams);
        let mut live = session(&[(protocol, &service)], "");
        assert_eq!([live.ask("look"), live.ask("again")], [Outcome::Done, Outcome::Done], "{protocol:?}");
        let said = live.state.entries.iter().filter_map(|entry| match &entry.item {
            Item::Assistant { text, reasoning } => Some((text.as_str(), reasoning.as_str())),
            _ => None,
        });
        assert_eq!(said.collect::<Vec<_>>(), [("", THOUGHT), (ANSWER, "")].repeat(2), "{protocol:?}");
        let stats = live.state.stats;
        let results = live.results();
        assert!(results.len() == 4 && results[2].contains("alpha") && results[3].contains("beta"), "{results:?}");
        assert_eq!(
            (stats.turns, stats.calls, stats.total.input_tokens, stats.total.cached_tokens),
            (2, 4, 3_600, 3_200)
        );
        for pair in bodies(&service).windows(2) {
            assert!(pair[1].starts_with(pair[0].trim_end_matches("]}")), "{protocol:?} changed its history: {pair:#?}");
        }
    }
}

/// `tests/protocols/check_shapes.py` holds these snapshots to the vendors' own types.
#[test]
fn requests_keep_their_shape_and_a_damaged_one_would_be_refused() {
    let hashes = regex::Regex::new(r#""(signature|prompt_cache_key)": "\w+""#).unwrap();
    for protocol in PROTOCOLS {
        let service = Service::start(protocol, true);
        let mut live = session(
            &[(protocol, &service)],
            "temperature = 0.2\nreasoning = \"low\"\nmax_tokens = 500\ncontext_window = 32768",
        );
        assert_eq!([live.ask("look at @shot.png"), live.ask("again")], [Outcome::Done, Outcome::Done]);
        let mut body: Value = serde_json::from_str(bodies(&service).last().unwrap()).unwrap();
        let (history, endpoint) = match protocol {
            Protocol::ChatCompletions => ("messages", "/v1/chat/completions"),
            Protocol::Ollama => ("messages", "/api/chat"),
            Protocol::Anthropic => ("messages", "/v1/messages"),
            Protocol::Responses => ("input", "/v1/responses"),
        };
        let is_refused = |body: &Value| {
            refusal(protocol, &format!("POST {endpoint} HTTP/1.1\nanthropic-version: 1"), body).is_some()
        };
        let edited = |from: &str, to: &str| serde_json::from_str(&body.to_string().replace(from, to)).unwrap();
        let mut without_result = body.clone();
        without_result[history].as_array_mut().unwrap().pop();
        assert!(!is_refused(&body) && is_refused(&without_result), "{protocol:?}");
        match protocol {
            Protocol::ChatCompletions => assert!(is_refused(&edited("reasoning_content", "other"))),
            Protocol::Ollama => {
                assert_eq!((&body["truncate"], &body["options"]["num_ctx"]), (&false.into(), &32_768.into()))
            }
            Protocol::Anthropic => {
                assert!(is_refused(&edited("look at", "peek at")) && is_refused(&edited("\"thinking\",", "\"other\",")))
            }
            Protocol::Responses => {
                assert!(is_refused(&edited("sealed", "")) && is_refused(&edited("\"reasoning\",", "\"other\",")))
            }
        }
        // What is Galley's own, and would change with every edit of the prompt, is left out.
        body["tools"].as_array_mut().unwrap().truncate(1);
        let system = serde_json::to_string(crate::agent::system_prompt()).unwrap();
        let text = serde_json::to_string_pretty(&body).unwrap().replace(&system, "\"PROMPT\"");
        insta::assert_snapshot!(spelling(protocol), hashes.replace_all(&text, r#""$1": "HASH""#));
    }
}

#[test]
fn a_conversation_moves_through_every_protocol_and_back() {
    let services = PROTOCOLS.map(|protocol| Service::start(protocol, true));
    let mut live = session(&PROTOCOLS.into_iter().zip(&services).collect::<Vec<_>>(), "");
    for protocol in [PROTOCOLS, PROTOCOLS].concat() {
        let provider = Some(format!("to-{}", spelling(protocol)));
        live.send(Request::Models(Models::Use { provider, model: "other".to_owned() }));
        live.told("Now talking to other");
        assert_eq!(live.ask("look"), Outcome::Done, "{protocol:?}");
    }
    assert_eq!(services.each_ref().map(|service| bodies(service).len()), [4; 4]);
    let sees = |words: &str| services.each_ref().map(|service| bodies(service).concat().contains(words));
    assert_eq!((sees("\"signature\""), sees("sealed")), ([false, false, true, false], [false, false, false, true]));
}
