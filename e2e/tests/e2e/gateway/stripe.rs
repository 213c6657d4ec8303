//! examples/stripe, served by `custody dev`, against localstripe.

use std::fs;
use std::path::PathBuf;

use custody_e2e::{
    Agent, Answer, Run, Server, assert_python_verifies, custody, eventually, files_holding, python,
    repository,
};
use custody_evidence::PrivateKey;
use custody_evidence::receipt::Bundle;
use custody_plumbing::http;
use serde_json::{Value, json};
use tempfile::TempDir;

const OPERATION: &str = "agent-custody/operation";
const KEY: &str = "sk_test_not-a-real-key";

struct Example {
    agent: Agent,
    _dev: Server,
    stripe: Server,
    dir: TempDir,
}

impl Example {
    /// Serves the example, with each of `edits` made to its policy.
    fn start(edits: &[(&str, &str)]) -> Self {
        let (stripe, dir) =
            (Server::start(&mut python("localstripe/server.py")), TempDir::new().unwrap());
        let example = repository("examples/stripe");
        let mut policy = fs::read_to_string(example.join("policy.yaml")).unwrap();
        for (old, new) in edits.iter().chain(&[("AfterSeconds: 60", "AfterSeconds: 1")]) {
            assert!(policy.contains(old), "the policy has no {old:?}");
            policy = policy.replace(old, new);
        }
        let data = json!({"key": KEY, "capture": "c".repeat(64)});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "stripe"}, "stringData": data});
        fs::write(dir.path().join("policy.yaml"), policy).unwrap();
        fs::write(dir.path().join("key.yaml"), secret.to_string()).unwrap();

        let mut command = custody();
        command.args("dev --port 0 -f policy.yaml -f key.yaml --upstream".split(' '));
        command.arg(format!("stripe={}", stripe.url(""))).current_dir(&dir);
        command.arg("-f").arg(example.join("grant.yaml")).arg("-f").arg(example.join("log.yaml"));
        let mut dev = Server::spawn(&mut command);
        dev.wait_for_output("Ctrl-C");
        let config = fs::read(dir.path().join(".custody/grants/billing-agent/mcp.json")).unwrap();
        let config = &serde_json::from_slice::<Value>(&config).unwrap()["mcpServers"]["stripe"];
        let token = config["headers"]["Authorization"].as_str().unwrap().strip_prefix("Bearer ");
        let agent = Agent::new(config["url"].as_str().unwrap(), token.unwrap());
        Self { agent, _dev: dev, stripe, dir }
    }

    /// Posts `form` to Stripe directly, or else reads `path` there.
    async fn ask_stripe(&self, path: &str, form: Option<&str>) -> Value {
        let (client, url) =
            (http::client(None).unwrap().no_proxy().build().unwrap(), self.stripe.url(path));
        let request = match form {
            Some(form) => (client.post(url).body(form.to_owned()))
                .header("content-type", "application/x-www-form-urlencoded"),
            None => client.get(url),
        };
        let response = request.bearer_auth(KEY).send().await.unwrap();
        response.error_for_status().unwrap().json().await.unwrap()
    }

    /// Charges a card with 3,000.00, and returns the charge's id.
    async fn charge(&self, currency: &str) -> String {
        let card = "type=card&card[number]=4242424242424242&card[exp_month]=1&card[exp_year]=2099&card[cvc]=123";
        let card = self.ask_stripe("/v1/payment_methods", Some(card)).await;
        let form =
            format!("amount=300000&currency={currency}&source={}", card["id"].as_str().unwrap());
        self.ask_stripe("/v1/charges", Some(&form)).await["id"].as_str().unwrap().into()
    }

    async fn refunds(&self) -> Vec<Value> {
        self.ask_stripe("/v1/refunds", None).await["data"].as_array().unwrap().clone()
    }

    async fn refund(&self, charge: &str, amount: i64) -> Answer {
        self.agent.call("refund", json!({"charge": charge, "amount": amount})).await
    }

    /// Repeats a refund until it is confirmed, and returns the answer then.
    async fn confirmed(&self, charge: &str, amount: i64) -> Answer {
        let retry =
            async || Some(self.refund(charge, amount).await).filter(|it| status(it) == "confirmed");
        eventually("the refund is confirmed", retry).await
    }

    fn state(&self, path: &str) -> PathBuf {
        self.dir.path().join(".custody").join(path)
    }

    /// Writes the public half of one of the keys that `custody dev` made, and returns that file's path.
    fn public_key(&self, name: &str) -> String {
        let private = fs::read_to_string(self.state(&format!("{name}.key"))).unwrap();
        let file = self.dir.path().join(format!("{name}.pub"));
        fs::write(&file, PrivateKey::from_pem(&private).unwrap().public().to_pem()).unwrap();
        file.display().to_string()
    }

    /// The predicate of the answer's receipt, which both verifiers have accepted.
    async fn verified(&self, answer: &Answer) -> Value {
        let file = self.state(&format!("receipts/{}.json", answer.receipt()));
        let text = eventually("the receipt has a file", async || fs::read(&file).ok()).await;
        custody().arg("verify").arg(&file).arg("--trust").arg(self.state("trust.json")).ok();
        let [issuer, principal, log] =
            ["gateway", "principal", "log"].map(|it| self.public_key(it));
        let keys = ["--issuer-key", &issuer, "--principal-key", &principal, "--log-key", &log];
        assert_python_verifies(&[&file], &keys);
        let bundle = Bundle::parse(text).unwrap();
        serde_json::from_slice::<Value>(bundle.envelope.payload()).unwrap()["predicate"].take()
    }
}

fn status(answer: &Answer) -> &Value {
    &answer.0["_meta"][OPERATION]["status"]
}

fn record(answer: &Answer) -> Value {
    serde_json::from_str(answer.text()).unwrap_or_else(|_| panic!("{answer:?}"))
}

#[tokio::test]
async fn a_refund_is_sent_once_with_its_key_and_is_confirmed() {
    let example = Example::start(&[]);
    let charge = example.charge("usd").await;
    let first = example.refund(&charge, 2500).await;
    assert_eq!(status(&first), "pending", "{first:?}");
    let key = &first.0["_meta"][OPERATION]["idempotencyKey"];
    let metadata = json!({"custody_key": key, "agent": "billing-agent"});
    let args = json!({"charge": charge, "amount": 2500, "metadata": metadata});
    assert_eq!(example.verified(&first).await["request"]["args"], args);

    let settled = example.verified(&example.confirmed(&charge, 2500).await).await;
    assert_eq!(settled["reconciliation"]["sent"], json!({"charge": charge, "limit": 100}));
    let audit = |line: &str| {
        custody().args(line.split(' ')).arg("--receipts").arg(example.state("receipts")).ok()
    };
    let listed = audit("receipts list -o csv");
    assert!(
        listed.matches("follows an earlier call").count() == 1 && !listed.contains('$'),
        "{listed}"
    );
    let [refund] = &example.refunds().await[..] else { panic!("there is not exactly one refund") };
    assert_eq!((&refund["amount"], &refund["metadata"]), (&json!(2500), &metadata));
}

#[tokio::test]
async fn what_the_rule_the_budget_or_the_fixed_arguments_forbid_never_reaches_stripe() {
    let example = Example::start(&[]);
    let (dollars, euros) = (example.charge("usd").await, example.charge("eur").await);
    for (args, words) in [
        (json!({"charge": dollars, "amount": 100001}), "Denied by policy"),
        (json!({"charge": euros, "amount": 1, "currency": "usd"}), "the budget's currency"),
        (
            json!({"charge": dollars, "amount": 1, "metadata": {"custody_key": "k"}}),
            "set by the gateway",
        ),
    ] {
        let answer = example.agent.call("refund", args).await;
        assert!(answer.is_error() && answer.text().contains(words), "{answer:?}");
        example.verified(&answer).await;
    }
    let without_amount = Example::start(&[
        ("form: [charge, amount]", "form: [charge]"),
        ("context.args.amount <= 100000 && ", ""),
    ]);
    let answer = without_amount.refund(&without_amount.charge("usd").await, 1).await;
    assert!(answer.text().contains("the tool does not send it"), "{answer:?}");
    assert!(example.refunds().await.is_empty() && without_amount.refunds().await.is_empty());
}

#[tokio::test]
async fn a_refund_whose_answer_was_lost_is_found_on_a_later_page() {
    let example = Example::start(&[("limit: 100}", "limit: 1}")]);
    let charge = example.charge("usd").await;
    let other = example.ask_stripe("/v1/refunds", Some(&format!("charge={charge}&amount=1"))).await;
    example.ask_stripe("/lose", Some("")).await;
    let lost = example.refund(&charge, 2500).await;
    assert!(lost.is_error() && status(&lost) == "unknown", "{lost:?}");

    let retry = example.confirmed(&charge, 2500).await;
    assert_eq!(record(&retry)["amount"], 2500);
    let settled = example.verified(&retry).await;
    assert_eq!(settled["reconciliation"]["sent"]["starting_after"], other["id"]);
    assert_eq!(example.refunds().await.len(), 2);
}

#[tokio::test]
async fn a_private_refund_is_read_back_by_the_id_in_its_answer() {
    let private = "  capture: {refund: {args: {mode: encrypted}}}\n  \
        captureKeyFrom: {secretKeyRef: {name: stripe, key: capture}}\n  facts:\n";
    let example = Example::start(&[
        ("path: /v1/refunds\n            fixedArgs: {limit: 100}", "path: /v1/refunds/{id}"),
        (
            "{charge: $args.charge}\n          list: {path: data, nextPage: {starting_after: $last.id}}",
            "{id: $result.id}",
        ),
        ("  facts:\n", private),
    ]);
    let charge = example.charge("usd").await;
    let refund = record(&example.refund(&charge, 2500).await);
    let settled = example.verified(&example.confirmed(&charge, 2500).await).await;
    assert_eq!(settled["reconciliation"]["lookup"]["args"], json!({"id": "$result.id"}));
    for private in [&charge, refund["id"].as_str().unwrap()] {
        assert!(!settled.to_string().contains(private), "{settled}");
        assert_eq!(files_holding(&example.state(""), private), Vec::<PathBuf>::new());
    }
}
