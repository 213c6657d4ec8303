//! The control loop of one kind: runs its reconciler for each queued resource, writes the status,
//! and retries with backoff.

use std::collections::HashMap;
use std::convert::Infallible;
use std::fmt::Debug;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use custody_api::FieldError;
use futures_util::{FutureExt, StreamExt};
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
use crate::error::{Error, Result};
use crate::metrics;
use crate::object_key::{Kind, ObjectKey};
use crate::status::{self, Outcome};

const CONCURRENT_PASSES: u16 = 16;
const INITIAL_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(30);

/// A custom resource and its reconcile logic.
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

    /// Brings the cluster in line with the spec, and updates `status` except for its conditions.
    /// What it has set is written even if it then fails.
    fn reconcile(
        &self,
        pass: &Pass<'_>,
        status: &mut Self::Status,
    ) -> impl Future<Output = Result<Outcome>> + Send;

    /// Deletes what owner references cannot, after the resource has been deleted.
    fn clean_up(_: &Context, _: &ObjectKey) -> impl Future<Output = ()> + Send {
        async {}
    }
}

/// What the controller keeps about a resource between its passes.
#[derive(Default)]
struct RetryState {
    failures: u32,
    /// The version that the last status update replaced. The cache is stale while it has this one.
    stale_version: Option<String>,
}

struct Controller {
    context: Arc<Context>,
    retry_states: Mutex<HashMap<ObjectKey, RetryState>>,
}

/// Reconciles the resources of kind `R`, for ever.
pub async fn run<R: Reconciler>(context: &Arc<Context>) {
    let store = R::cache(context).store();
    let triggered = context.triggers.queue(R::KIND, &store);
    let triggered =
        triggered.map(|key| Ok::<_, Infallible>(ObjectRef::new(&key.name).within(&key.namespace)));
    let controller =
        Arc::new(Controller { context: context.clone(), retry_states: Mutex::default() });
    let passes = controller::applier(
        // A task of its own lets passes use every core, and keeps a panic to one resource.
        |resource, controller| tokio::spawn(Controller::handle::<R>(controller, resource)),
        |_, _, _| Action::requeue(MAX_BACKOFF),
        controller.clone(),
        store,
        triggered,
        controller::Config::default().concurrency(CONCURRENT_PASSES),
    );
    let mut passes = std::pin::pin!(passes);
    while let Some(result) = passes.next().await {
        if let Err(controller::Error::ObjectNotFound(gone)) = result {
            let key = R::KIND.key(gone.namespace.as_deref().unwrap_or_default(), &gone.name);
            controller.retry_states.lock().remove(&key);
            context.triggers.unsubscribe(&key);
            R::clean_up(context, &key).await;
        }
    }
}

impl Controller {
    async fn handle<R: Reconciler>(self: Arc<Self>, resource: Arc<DeserializeGuard<R>>) -> Action {
        let key = R::KIND.key_of(resource.meta());
        let version = resource.resource_version();
        let is_stale = self
            .retry_states
            .lock()
            .get(&key)
            .is_some_and(|retry_states| retry_states.stale_version == version);
        if is_stale || resource.meta().deletion_timestamp.is_some() {
            return Action::await_change();
        }
        let started = Instant::now();
        self.context.triggers.unsubscribe(&key);
        let result =
            self.pass(&Pass::new(&self.context, R::KIND, resource.meta()), &resource).await;
        metrics::count_pass(R::KIND, result.as_ref().err(), started.elapsed());

        let mut retry_states = self.retry_states.lock();
        let failures = &mut retry_states.entry(key.clone()).or_default().failures;
        let requeue_after = match result {
            Err(error) if error.needs_retry() => {
                tracing::warn!(resource = %key, fault = %error, "a pass failed and will be retried");
                *failures += 1;
                return Action::requeue(
                    MAX_BACKOFF.min(INITIAL_BACKOFF * 2u32.pow((*failures).min(10))),
                );
            }
            other => other.ok().flatten(),
        };
        *failures = 0;
        requeue_after.map_or_else(Action::await_change, Action::requeue)
    }

    /// Reconciles and writes the status. Returns when the next pass is due.
    async fn pass<R: Reconciler>(
        &self,
        pass: &Pass<'_>,
        resource: &DeserializeGuard<R>,
    ) -> Result<Option<Duration>> {
        let key = &pass.owner.key;
        let (before, after, result) = match &resource.0 {
            Ok(resource) => {
                let mut status = resource.status().cloned().unwrap_or_default();
                let before = to_value(&status);
                let result = catch_panic(resource.reconcile(pass, &mut status)).await;
                (before, to_value(&status), result)
            }
            Err(malformed) => {
                let raw =
                    key.api(&self.context.client).get(&key.name).await.map_err(Error::api(key))?;
                let status =
                    Value::Object(raw.data["status"].as_object().cloned().unwrap_or_default());
                // The watch has only the error's text, which does not say where it is.
                let error = serde_path_to_error::deserialize::<_, R>(to_value(&raw)).err();
                let field = error.map_or("spec".into(), |error| error.path().to_string());
                (status.clone(), status, Err(FieldError::new(field, &malformed.error).into()))
            }
        };
        if status::write(pass, resource, &before, after, &result).await? {
            self.retry_states.lock().entry(key.clone()).or_default().stale_version =
                resource.resource_version();
        }
        result.map(|outcome| outcome.requeue_after)
    }
}

/// Turns a panic into an error, or the resource would stay `Ready` while it is not reconciled. This
/// needs a build that unwinds; see [`crate::PANIC_WARNING`].
async fn catch_panic<T>(pass: impl Future<Output = Result<T>>) -> Result<T> {
    AssertUnwindSafe(pass).catch_unwind().await.unwrap_or(Err(Error::Panicked))
}

fn to_value(part: &impl Serialize) -> Value {
    serde_json::to_value(part).expect("a resource has only strings as keys")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_becomes_an_error_that_is_shown_and_retried() {
        let error = catch_panic::<()>(async { panic!("a bug") }).await.unwrap_err();
        assert_eq!(error.reason(), Some(custody_api::conditions::reason::INTERNAL_ERROR));
        assert!(error.needs_retry());
    }
}
