//! `custody suspend` and `custody resume`, and `custody revoke` in a cluster.

use std::io;
use std::time::Duration;

use anyhow::bail;
use custody_cluster::{Action, Cluster, ClusterArgs, Confirmation, Selection, StatusChange};

use crate::outcome::Outcome;
use crate::printing;

#[derive(clap::Args)]
pub struct Suspend {
    /// The reason, which is included in the signed statement in the log
    #[arg(long, value_name = "TEXT")]
    pub reason: String,
    #[command(flatten)]
    pub target: Target,
}

#[derive(clap::Args)]
pub struct Resume {
    /// The reason, which is included in the signed statement in the log
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<String>,
    #[command(flatten)]
    pub target: Target,
}

/// What a command stops or resumes.
#[derive(clap::Args)]
pub struct Target {
    /// The names of the AgentGrants
    #[arg(value_name = "GRANT", conflicts_with_all = ["agent", "policy", "all_namespaces"])]
    grants: Vec<String>,
    /// Select every AgentGrant of this agent
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Select this CustodyPolicy, which affects every call through its gateway
    #[arg(long, value_name = "NAME", visible_alias = "gateway", conflicts_with_all = ["agent", "all_namespaces"])]
    policy: Option<String>,
    /// With --agent, look in all namespaces. Without it, select every CustodyPolicy in the cluster
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// How long to wait for every replica to confirm
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    timeout: u64,
    #[command(flatten)]
    scope: ClusterArgs,
}

impl Target {
    /// Succeeds only if every change was made, and every replica has confirmed it.
    pub async fn run(&self, action: Action, reason: Option<&str>) -> anyhow::Result<Outcome> {
        let selection = self.selection(action)?;
        let cluster = self.scope.connect().await?;
        let changes = cluster.stop(&selection, action, reason).await?;
        let answers = cluster.confirm(&changes, action, Duration::from_secs(self.timeout)).await;
        for change in &changes {
            let (kind, id, done) = (&change.kind, change.id(), action.done());
            let confirms = |it: &Confirmation| it.policy == change.policy_id() && it.is_complete();
            printing::line(match &change.failure {
                None if answers.iter().any(confirms) => format!("{kind} {id} {done}"),
                None => format!("{kind} {id} is marked as {done}, but that is NOT CONFIRMED"),
                Some(failure) => format!("{kind} {id} NOT {done}: {failure}"),
            })?;
        }
        for answer in &answers {
            outln!("CustodyPolicy {}: {}", answer.policy, describe(answer))?;
        }
        if action != Action::Resume {
            print_grants_left(&cluster, &changes).await?;
        }
        let all_made = changes.iter().all(|change| change.failure.is_none());
        Ok((all_made && answers.iter().all(Confirmation::is_complete)).into())
    }

    fn selection(&self, action: Action) -> anyhow::Result<Selection> {
        let (everywhere, revokes) = (self.all_namespaces, action == Action::Revoke);
        Ok(match (&self.grants[..], self.agent.clone(), self.policy.clone()) {
            ([_, ..], _, _) => Selection::Grants(self.grants.clone()),
            (_, Some(name), _) => Selection::Agent { name, everywhere },
            _ if revokes => bail!(
                "name an AgentGrant, or an --agent; a whole policy is stopped with `custody suspend`"
            ),
            (_, _, Some(name)) => Selection::Policy(name),
            _ if everywhere => Selection::AllPolicies,
            _ => bail!("name an AgentGrant, an --agent or a --policy, or use -A for every policy"),
        })
    }
}

/// Lists the agent's other grants, because a user who stops one grant may believe that the agent is
/// stopped.
async fn print_grants_left(cluster: &Cluster, changes: &[StatusChange]) -> io::Result<()> {
    match cluster.grants_left(changes).await {
        Ok(left) => left.iter().try_for_each(|(agent, grant)| {
            outln!("the agent {agent:?} can still call under AgentGrant {grant}")
        }),
        Err(error) => {
            printing::warning(format_args!("cannot look for the agent's other grants: {error}"))
        }
    }
}

fn describe(answer: &Confirmation) -> String {
    let replicas = match &answer.replicas {
        Ok(replicas) => replicas,
        Err(error) => return format!("NOT CONFIRMED, since its reports cannot be read: {error}"),
    };
    let silent: Vec<_> =
        replicas.iter().filter(|(_, done)| !**done).map(|(pod, _)| &**pod).collect();
    match (replicas.len(), silent.join(", ")) {
        (0, _) => "no replica is running; one that starts reads this before it serves".to_owned(),
        (all, pods) if pods.is_empty() => format!("confirmed by {all} of {all} replicas"),
        (_, pods) => format!(
            "NOT CONFIRMED by {pods}; a replica that cannot reach the API server denies every call after maxStaleness"
        ),
    }
}
