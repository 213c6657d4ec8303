//! Runs one kind's reconciler: a pass for each resource that is woken, and then its status.

use std::collections::HashMap;
use std::convert::Infallible;
use std::fmt::Debug;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use custody_api::FieldError;
use custody_evidence::Time;
use futures_util::{FutureExt, StreamExt, stream};
use kube::core::DeserializeGuard;
use kube::core::object::HasStatus;
use kube::runtime::controller::{self, Action};
use kube::runtime::reflector::ObjectRef;
use kube::{Resource, ResourceExt};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::cache::Cache;
use super::{Context, Pass};
use crate::fault::Fault;
use crate::kinds::{Key, Kind};
use crate::metrics;
use crate::render::Owner;
use crate::status::{self, Outcome};

const CONCURRENT_PASSES: u16 = 16;
const FIRST_RETRY: Duration = Duration::from_millis(100);
const SLOWEST_RETRY: Duration = Duration::from_secs(30);

/// One of our resources, and how to make it so.
pub trait Reconciler:
    Resource<DynamicType = ()>
    + HasStatus<Status: Clone + Default + Serialize + Send>
    + Clone
    + Debug
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
    const KIND: Kind;

    fn cache(context: &Context) -> &Cache<DeserializeGuard<Self>>;

    /// Makes the resource so, and updates `status` but for its conditions. What it has set by the
    /// time of a fault is written too.
    fn reconcile(
        &self,
        pass: &Pass<'_>,
        status: &mut Self::Status,
    ) -> impl Future<Output = Result<Outcome, Fault>> + Send;

    /// Clears up after a resource that is gone, where owner references cannot.
    fn forget(_: &Context, _: &Key) -> impl Future<Output = ()> + Send {
        async {}
    }
}

/// What is remembered of a resource between its passes.
#[derive(Default)]
struct Memory {
    failures: u32,
    /// The version that the last status was written over. While the cache shows it, the cache is behind.
    outdated: Option<String>,
}

struct Controller {
    context: Arc<Context>,
    memory: Mutex<HashMap<Key, Memory>>,
}

/// Reconciles the resources of kind `R`, for ever.
pub async fn run<R: Reconciler>(context: &Arc<Context>) {
    let mut queue = context.wakers.queue(R::KIND);
    let woken = stream::poll_fn(move |task| queue.poll_recv(task))
        .map(|key| Ok::<_, Infallible>(ObjectRef::new(&key.name).within(&key.namespace)));
    let controller = Arc::new(Controller { context: context.clone(), memory: Mutex::default() });
    let passes = controller::applier(
        // A task of its own lets passes use every core, and keeps a panic to one resource.
        |resource, controller| tokio::spawn(Controller::handle::<R>(controller, resource)),
        |_, _, _| Action::requeue(SLOWEST_RETRY),
        controller.clone(),
        R::cache(context).store(),
        woken,
        controller::Config::default().concurrency(CONCURRENT_PASSES),
    );
    let mut passes = std::pin::pin!(passes);
    while let Some(result) = passes.next().await {
        if let Err(controller::Error::ObjectNotFound(gone)) = result {
            let key = R::KIND.key(gone.namespace.as_deref().unwrap_or_default(), &gone.name);
            controller.memory.lock().remove(&key);
            context.wakers.unsubscribe(&key);
            R::forget(context, &key).await;
        }
    }
}

impl Controller {
    async fn handle<R: Reconciler>(self: Arc<Self>, resource: Arc<DeserializeGuard<R>>) -> Action {
        let key = R::KIND.key_of(resource.meta());
        let version = resource.resource_version();
        let behind = self.memory.lock().get(&key).is_some_and(|memory| memory.outdated == version);
        if behind || resource.meta().deletion_timestamp.is_some() {
            return Action::await_change();
        }
        let started = Instant::now();
        self.context.wakers.unsubscribe(&key);
        let owner = Owner {
            key: key.clone(),
            uid: resource.uid().unwrap_or_default(),
            options: &self.context.options,
        };
        let result =
            self.pass(&Pass { context: &self.context, owner, now: Time::now() }, &resource).await;
        metrics::count_pass(R::KIND, result.as_ref().err(), started.elapsed());

        let mut memory = self.memory.lock();
        let failures = &mut memory.entry(key.clone()).or_default().failures;
        let again = match result {
            Err(fault) if fault.needs_retry() => {
                tracing::warn!(resource = %key, %fault, "a pass failed and will be retried");
                *failures += 1;
                return Action::requeue(
                    SLOWEST_RETRY.min(FIRST_RETRY * 2u32.pow((*failures).min(10))),
                );
            }
            other => other.ok().flatten(),
        };
        *failures = 0;
        again.map_or_else(Action::await_change, Action::requeue)
    }

    /// Reconciles and writes the status. Returns when the next pass is due.
    async fn pass<R: Reconciler>(
        &self,
        pass: &Pass<'_>,
        resource: &DeserializeGuard<R>,
    ) -> Result<Option<Duration>, Fault> {
        let key = &pass.owner.key;
        let (before, after, result) = match &resource.0 {
            Ok(resource) => {
                let mut status = resource.status().cloned().unwrap_or_default();
                let before = to_value(&status);
                let result = contain(resource.reconcile(pass, &mut status)).await;
                (before, to_value(&status), result)
            }
            Err(malformed) => {
                let raw =
                    key.api(&self.context.client).get(&key.name).await.map_err(Fault::api(key))?;
                let status =
                    Value::Object(raw.data["status"].as_object().cloned().unwrap_or_default());
                // The watch has only the error's text, which does not say where it is.
                let located = serde_path_to_error::deserialize::<_, R>(to_value(&raw)).err();
                let field = located.map_or("spec".into(), |error| error.path().to_string());
                (status.clone(), status, Err(FieldError::new(field, &malformed.error).into()))
            }
        };
        if result.as_ref().is_err_and(|fault| fault.reason().is_some()) {
            crate::grant::admit_no_issuer(pass);
        }
        if status::write(pass, resource, &before, after, &result).await? {
            self.memory.lock().entry(key.clone()).or_default().outdated =
                resource.resource_version();
        }
        result.map(|outcome| outcome.again)
    }
}

/// Makes a panic the fault of one resource, which would otherwise stay `Ready` while it is not
/// reconciled. This needs a build that unwinds; see [`crate::PANIC_WARNING`].
async fn contain<T>(pass: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    AssertUnwindSafe(pass).catch_unwind().await.unwrap_or(Err(Fault::Panicked))
}

fn to_value(part: &impl Serialize) -> Value {
    serde_json::to_value(part).expect("a resource has only strings as keys")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_becomes_a_fault_that_is_shown_and_retried() {
        let fault = contain::<()>(async { panic!("a bug") }).await.unwrap_err();
        assert_eq!(fault.reason(), Some(custody_api::conditions::reason::INTERNAL_ERROR));
        assert!(fault.needs_retry());
    }
}
