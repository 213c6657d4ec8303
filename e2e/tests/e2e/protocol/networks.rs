//! Private CAs, a corporate proxy, and TLS on the gateway's own listener.

use std::fs;
use std::sync::{Arc, Mutex};

use custody_e2e::{Run, Server, Site, python};
use custody_plumbing::http::client;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};

use super::*;

/// Makes `<name>.crt` and `<name>.pem`, a certificate that is its own root and its key.
fn make_certificate(site: &Site, name: &str) {
    let options = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -out {name}.crt -keyout {name}.pem \
         -addext subjectAltName=DNS:tools.invalid,IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
    );
    Command::new(installed("node/bin/openssl"))
        .args(options.split_whitespace())
        .current_dir(site.path(""))
        .ok();
}

/// A proxy that notes each request line. It tunnels to `secure` and passes all else to `plain`.
async fn proxy(secure: u16, plain: u16) -> (String, Arc<Mutex<Vec<String>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, seen) =
        (format!("http://{}", listener.local_addr().unwrap()), Arc::<Mutex<Vec<_>>>::default());
    let lines = seen.clone();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let (mut stream, mut head) = (BufReader::new(stream), String::new());
            while !head.ends_with("\r\n\r\n") && stream.read_line(&mut head).await.unwrap() > 0 {}
            lines.lock().unwrap().extend(head.lines().next().map(String::from));
            let tunnels = head.starts_with("CONNECT");
            let mut onward =
                TcpStream::connect(("127.0.0.1", if tunnels { secure } else { plain }))
                    .await
                    .unwrap();
            match tunnels {
                true => stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap(),
                false => onward.write_all(head.as_bytes()).await.unwrap(),
            }
            tokio::spawn(async move { copy_bidirectional(&mut stream, &mut onward).await });
        }
    });
    (url, seen)
}

#[tokio::test(flavor = "multi_thread")]
async fn upstreams_are_reached_through_the_proxy_and_trusted_by_their_own_ca() {
    let mut site = Site::default();
    site.grant(&["weather", "doubted", "proxied", "ledger"]);
    make_certificate(&site, "tools");
    site.write("ca.crt", format!("\u{feff}{}", site.read("tools.crt").replace('\n', "\r\n")));
    let secure = Server::start(
        python("python/mcp_server.py").args([site.path("tools.crt"), site.path("tools.pem")]),
    );
    let (proxy_url, seen) = proxy(secure.port(), site.shop.port()).await;
    let rest = |name: &str, url: &str| json!({"name": name, "rest": {"baseUrl": url, "tools": [{"name": name, "path": "/ledger"}]}});
    let mut proxied = rest("proxied", "https://tools.invalid");
    proxied["caFile"] = "ca.crt".into();
    let direct = json!({"name": "weather", "url": format!("https://127.0.0.1:{}/mcp", secure.port()), "caFile": "ca.crt"});
    use_upstreams(
        &mut site,
        json!([
            direct,
            proxied,
            rest("doubted", "https://tools.invalid"),
            rest("ledger", "http://shop.invalid")
        ]),
    );
    let mut command = site.gateway_command();
    command
        .env("HTTPS_PROXY", &proxy_url)
        .env("HTTP_PROXY", &proxy_url)
        .env("NO_PROXY", "other.invalid");
    // As in an image without a CA bundle.
    let (_gateway, agent) =
        site.start(command.env("SSL_CERT_FILE", "/dev/null").env_remove("SSL_CERT_DIR"));

    assert!(agent.tools().await.contains(&"weather".into()));
    assert!(seen.lock().unwrap().is_empty(), "loopback is never proxied");
    assert_eq!(agent.call("proxied", json!({})).await.text(), "Not Found");
    assert!(agent.call("doubted", json!({})).await.text().contains("invalid peer certificate"));
    assert!(!agent.call("ledger", json!({})).await.is_error());
    let tunnel = "CONNECT tools.invalid:443 HTTP/1.1";
    assert_eq!(*seen.lock().unwrap(), [tunnel, tunnel, "GET http://shop.invalid/ledger HTTP/1.1"]);
    assert_outside_verifier_accepts(&site, 3);

    // A private CA is trusted beside the host's roots, not in their place.
    make_certificate(&site, "other");
    site.write("ca.crt", site.read("other.crt"));
    let (_gateway, agent) = site.start(command.env("SSL_CERT_FILE", site.path("tools.crt")));
    assert_eq!(agent.call("proxied", json!({})).await.text(), "Not Found");
}

#[test]
fn check_names_the_remedy_for_each_mistake_with_tls() {
    let mut site = Site::default();
    make_certificate(&site, "tools");
    let server = Server::start(
        python("python/mcp_server.py").args([site.path("tools.crt"), site.path("tools.pem")]),
    );
    for (address, ca, remedy) in [
        ("https://127.0.0.1", None, "the certificate of its CA in `caFile`"),
        ("https://localhost", Some("tools.crt"), "use a host name that the certificate has"),
    ] {
        let url = format!("{address}:{}/mcp", server.port());
        site.config["upstream"] = json!({"url": url, "caFile": ca});
        let checked = site.command("check --config gateway.json --connect").finish();
        assert!(checked.code == 1 && checked.stdout.contains(remedy), "{checked:?}");
    }
}

#[tokio::test]
async fn the_listener_takes_a_new_certificate_and_keeps_the_old_over_a_broken_one() {
    let site = Site::default();
    make_certificate(&site, "old");
    make_certificate(&site, "new");
    let install = |from: &str, to: &str| fs::copy(site.path(from), site.path(to)).unwrap();
    install("old.crt", "tls.crt");
    install("old.pem", "tls.pem");
    let (gateway, _) =
        site.start(site.gateway_command().args(["--tls-cert", "tls.crt", "--tls-key", "tls.pem"]));
    let is_trusted_with = async |ca: &str| {
        let client = client(Some(&site.read(ca))).unwrap().build().unwrap();
        client.get(format!("https://127.0.0.1:{}/health", gateway.port())).send().await.is_ok()
    };

    install("new.crt", "tls.crt");
    assert!(is_trusted_with("old.crt").await, "the new certificate does not fit the old key");
    install("new.pem", "tls.pem");
    assert!(is_trusted_with("new.crt").await && !is_trusted_with("old.crt").await);
}
