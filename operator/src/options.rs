//! The operator's command-line flags.

use custody_api::names::port;

/// Run Custody's gateways, logs and witnesses from their Kubernetes resources.
#[derive(Clone, Debug, clap::Parser)]
#[command(name = "custody-operator", version, before_help = crate::PANIC_WARNING)]
#[command(after_help = "Exit status: 0 done, 2 could not run.")]
pub struct Options {
    /// The image of gateway, log, signer and witness pods.
    #[arg(long, value_name = "NAME")]
    pub image: String,
    /// A Secret to pull that image with, in each namespace that runs it; may be repeated.
    #[arg(long = "image-pull-secret", value_name = "NAME")]
    pub image_pull_secrets: Vec<String>,
    /// The user and group that pods run as. Leave it out where the platform assigns them.
    #[arg(long, value_name = "ID")]
    pub run_as: Option<i64>,
    /// Serve only this namespace; may be repeated [default: all].
    #[arg(long = "namespace", value_name = "NAME")]
    pub namespaces: Vec<String>,
    /// The namespace that the operator runs in, which holds its Lease.
    #[arg(long, env = "POD_NAMESPACE", value_name = "NAME")]
    pub own_namespace: String,
    /// The namespace of Prometheus, which NetworkPolicies then admit wherever there are metrics.
    #[arg(long, value_name = "NAME")]
    pub monitoring_namespace: Option<String>,
    /// This replica's name in the Lease.
    #[arg(long, env = "POD_NAME", value_name = "NAME")]
    pub identity: String,
    /// The port of /healthz and /metrics.
    #[arg(long, default_value_t = port::ADMIN)]
    pub port: u16,
}

impl Options {
    /// The scopes to watch. Each is one namespace, or `None` for the whole cluster.
    pub(crate) fn scopes(&self) -> Vec<Option<&str>> {
        if self.namespaces.is_empty() {
            return vec![None];
        }
        self.namespaces.iter().map(|namespace| Some(namespace.as_str())).collect()
    }
}
