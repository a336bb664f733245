//! A long day of the MCP server.

use serde_json::json;

use super::{resident_mib, time};
use crate::machine::Machine;
use crate::mcp_server::Client;

#[test]
#[ignore = "prints figures"]
fn ten_thousand_calls() {
    let machine = Machine::with(&[("a.txt", "text\n")]);
    let mut client = Client::of(&machine, &["--yes"]);
    let inner = |name: &str, args| json!({"name": "galley.tool_call", "arguments": {"name": name, "args": args}});
    let mut at_once = vec![json!({"name": "echo", "arguments": {"text": "hello"}}); 4];
    at_once.extend([inner("read_file", json!({"path": "a.txt"})), inner("shell_exec", json!({"cmd": "true"}))]);
    at_once.extend([
        inner("read_file", json!(7)),
        json!({"name": "nothing"}),
        json!({"name": "echo"}),
        json!({"name": 5}),
    ]);
    for thousands in 1..=10 {
        let took = time(|| {
            for _ in 0..100 {
                client.write("{ not JSON");
                for call in &at_once {
                    client.ask("tools/call", call.clone());
                }
                assert_eq!(at_once.iter().filter(|_| client.next()["result"]["isError"] == false).count(), 6);
            }
        });
        println!("{thousands},000 calls: {took:.1?}, {:.1} MiB", resident_mib(client.server.id() as i32));
    }
    println!("{}", machine.run(&["journal", "verify"]).ended(0, "").stdout);
}
