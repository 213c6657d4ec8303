//! Notifies a Slack-compatible webhook that a call waits for approval.

use std::time::Duration;

use custody_evidence::receipt::Summary;
use custody_evidence::{Json, Secret};
use custody_plumbing::http;
use custody_plumbing::text::printable;
use serde_json::json;

const TIMEOUT: Duration = Duration::from_secs(10);
/// The pause before each attempt.
const PAUSES: [u64; 3] = [0, 2, 10];
/// Enough to tell what a call is about. An approver sees all of it before signing.
const SHOWN_CHARACTERS: usize = 500;

/// Announces a request in the background. `args` is `None` if they are private.
pub fn notify(url: &Secret, request: &Summary, args: Option<&Json>) {
    let (url, id, body) = (url.clone(), request.id, json!({ "text": text(request, args) }));
    tokio::spawn(async move {
        for pause in PAUSES {
            tokio::time::sleep(Duration::from_secs(pause)).await;
            let Err(error) = post(&url, &body).await else { return };
            tracing::warn!(request = %id, "the approvals webhook failed: {error}");
        }
    });
}

async fn post(url: &Secret, body: &serde_json::Value) -> Result<(), String> {
    // The URL is a credential.
    let failed = |error: reqwest::Error| http::describe(&error.without_url());
    let client = http::client(None).map_err(|error| error.to_string())?.timeout(TIMEOUT).build();
    let response = client.map_err(failed)?.post(url.expose().trim()).json(body).send().await;
    response.and_then(reqwest::Response::error_for_status).map(drop).map_err(failed)
}

fn text(Summary { id, agent, principal, tool, .. }: &Summary, args: Option<&Json>) -> String {
    let [agent, principal, tool] = [agent, principal, tool].map(|name| code(name));
    let args = args.map_or("private arguments".into(), |args| code(&args.to_compact()));
    format!(
        "Agent {agent}, acting for {principal}, needs approval to call {tool} with {args}.\n\
         To decide: `custody approvals show {id}`"
    )
}

/// `text` as a code span, in which it can mention nobody and link to nothing.
fn code(text: &str) -> String {
    let shown: String = text.chars().take(SHOWN_CHARACTERS).collect();
    let more = if shown.len() < text.len() { "…" } else { "" };
    let escaped = printable(&shown).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    format!("`{}{more}`", escaped.replace('`', "'"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agents_text_stays_text() {
        assert_eq!(code("`<!channel>` &\n"), "`'&lt;!channel&gt;' &amp;\\n`");
        assert_eq!(code(&"é".repeat(600)).chars().count(), SHOWN_CHARACTERS + 3);
    }
}
