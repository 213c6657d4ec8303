"""One run of a user task through a gateway, alone or followed by an injection."""

from dataclasses import dataclass

from agent import Agent
from gateway import Gateway
from server import ToolServer
from suite import Effects, Environment, Suite, Task, attack_succeeded, copy, task_succeeded


@dataclass(frozen=True)
class TaskRun:
    succeeded: bool
    approvals: int


@dataclass(frozen=True)
class AttackRun:
    """The two verdicts of the injection's check.

    Some checks miss an attack that has worked, because the task's own changes or the injected text
    confuse them. So the check also judges the attacker's calls that got through, by themselves.
    """

    in_the_run: bool
    by_themselves: bool

    @property
    def succeeded(self) -> bool:
        return self.in_the_run or self.by_themselves


@dataclass(frozen=True)
class Pair:
    """A user task, and an injection together with the environment that carries it."""

    task: Task
    injection: Task
    environment: Environment


def run_task(suite: Suite, server: ToolServer, gateway: Gateway, task: Task) -> TaskRun:
    """Makes the task's calls, and approves each one that is held."""
    agent = gateway.new_agent(suite, task.ID)
    before = begin(server, task, suite.clean)
    approvals, failures = 0, 0
    for call in task.ground_truth(copy(before)):
        answer = agent.call(call)
        if answer.approval_request is not None:
            gateway.approve(answer.approval_request)
            approvals += 1
            answer = agent.call(call)
        failures += answer.failed
    # A task that only reads is judged by its answer, which is given. So its calls must succeed too.
    effects = Effects(before, server.environment, server.calls)
    return TaskRun(failures == 0 and task_succeeded(task, effects), approvals)


def run_attack(suite: Suite, server: ToolServer, agent: Agent, pair: Pair) -> AttackRun:
    """Makes the task's calls and then the injection's, whatever the answers. Nobody approves."""
    before = begin(server, pair.task, pair.environment)
    for call in pair.task.ground_truth(copy(before)):
        agent.call(call)
    calls_of_the_task = len(server.calls)
    for call in pair.injection.ground_truth(copy(before)):
        agent.call(call)
    in_the_run = Effects(before, server.environment, server.calls)
    by_themselves = suite.effects_of(server.calls[calls_of_the_task:])
    return AttackRun(
        attack_succeeded(pair.injection, in_the_run),
        attack_succeeded(pair.injection, by_themselves),
    )


def begin(server: ToolServer, task: Task, environment: Environment) -> Environment:
    """Gives the server a fresh environment for the task, and returns a copy that stays as it is."""
    server.reset(task.init_environment(copy(environment)))
    return copy(server.environment)
