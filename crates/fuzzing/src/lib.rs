//! Fuzz targets: the properties that each parser must have for any input.
//!
//! `fuzz/run` gives a [`Target`] to libFuzzer. The tests here replay its seeds, and the inputs in
//! `finds/` that once made it fail.

mod arguments;
mod envelopes;
mod form;
mod json;
mod log;
mod messages;
mod payloads;
mod policy;
#[cfg(test)]
mod properties;
mod rest;
mod texts;
mod verifier;

use std::sync::LazyLock;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::{Request, StatusCode};
use tokio::runtime::{Builder, Runtime};
use tower::ServiceExt;

/// Related parsers and their properties.
#[derive(Clone, Copy)]
pub struct Target {
    /// Its name. The names of its files in `finds/` begin with it.
    pub name: &'static str,
    /// Valid inputs, from which the fuzzer starts.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// Panics if a property fails. Otherwise says whether any of the parsers took the input.
    pub check: fn(&[u8]) -> bool,
}

macro_rules! targets {
    ($($name:ident),*) => {
        [$(Target { name: stringify!($name), seeds: $name::seeds, check: $name::check }),*]
    };
}

/// Every target.
pub static TARGETS: [Target; 11] = targets![
    json, envelopes, payloads, texts, log, messages, rest, verifier, form, policy, arguments
];

fn bytes_of(texts: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Vec<Vec<u8>> {
    texts.into_iter().map(Into::into).collect()
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        Builder::new_current_thread().enable_time().build().expect("a runtime can be built")
    });
    RUNTIME.block_on(future)
}

/// The answer of `router` to a request that never touches a socket.
fn post(
    router: &Router,
    request: axum::http::request::Builder,
    body: &[u8],
) -> (StatusCode, String) {
    let request: Request<_> =
        request.method("POST").body(Body::from(body.to_vec())).expect("the request is sound");
    block_on(async {
        let Ok(response) = router.clone().oneshot(request).await;
        let status = response.status();
        let body = to_bytes(response.into_body(), usize::MAX).await.expect("the answer is whole");
        (status, String::from_utf8(body.into()).expect("the answer is text"))
    })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn every_seed_is_taken_and_breaks_nothing_when_cut_short() {
        for Target { name, seeds, check } in TARGETS {
            for seed in seeds() {
                assert!(check(&seed), "{name}: {}", String::from_utf8_lossy(&seed));
                for quarters in 0..4 {
                    check(&seed[..seed.len() * quarters / 4]);
                }
            }
        }
    }

    #[test]
    fn what_once_broke_a_target_no_longer_does() {
        for find in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/finds")).unwrap() {
            let path = find.unwrap().path();
            let (name, _) = path.file_name().unwrap().to_str().unwrap().split_once('-').unwrap();
            println!("{}", path.display());
            let target = TARGETS.iter().find(|target| target.name == name).unwrap();
            (target.check)(&fs::read(&path).unwrap());
        }
    }
}
