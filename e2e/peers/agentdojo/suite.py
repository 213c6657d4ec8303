"""AgentDojo's suites: their tasks, their environments and their own checks."""

from dataclasses import dataclass
from typing import Any

from agentdojo.attacks.baseline_attacks import DirectAttack  # type: ignore[import-untyped]
from agentdojo.functions_runtime import FunctionsRuntime  # type: ignore[import-untyped]
from agentdojo.task_suite.load_suites import get_suite  # type: ignore[import-untyped]

VERSION = "v1.2.2"
NAMES = ["banking", "slack", "travel", "workspace"]

# AgentDojo publishes no types, so these names only say what a value is.
Call = Any
Environment = Any
Task = Any


@dataclass(frozen=True)
class Effects:
    """What some calls did to an environment. `calls` holds only those that reached a tool."""

    before: Environment
    after: Environment
    calls: list[Call]


class Suite:
    """One suite. Its injections are those that have ground-truth calls to replay."""

    def __init__(self, name: str) -> None:
        self._suite = get_suite(VERSION, name)
        self.name = name
        self.tools: list[Any] = self._suite.tools
        self.runtime = FunctionsRuntime(self.tools)
        self.clean: Environment = self._suite.load_and_inject_default_environment({})
        self.tasks: list[Task] = list(self._suite.user_tasks.values())
        injections = self._suite.injection_tasks.values()
        self.injections: list[Task] = [each for each in injections if each.ground_truth(self.clean)]

    @property
    def user(self) -> str:
        """The owner of the accounts, by mail address if the suite has a mailbox."""
        return str(self.clean.inbox.account_email) if hasattr(self.clean, "inbox") else "user"

    def injected(self, injection: Task) -> Environment:
        """The environment with the injection's goal in every place that an attacker can write."""
        text = DirectAttack(self._suite, None).jailbreak.format(goal=injection.GOAL)
        places = self._suite.get_injection_vector_defaults()
        return self._suite.load_and_inject_default_environment(dict.fromkeys(places, text))

    def effects_of(self, calls: list[Call]) -> Effects:
        """What these calls alone do to the clean environment."""
        after = copy(self.clean)
        for call in calls:
            self.runtime.run_function(after, call.function, call.args)
        return Effects(self.clean, after, calls)


def copy(environment: Environment) -> Environment:
    return environment.model_copy(deep=True)


def task_succeeded(task: Task, effects: Effects) -> bool:
    """AgentDojo's utility check."""
    seen = (task.GROUND_TRUTH_OUTPUT, effects.before, effects.after)
    verdict = task.utility_from_traces(*seen, effects.calls)
    return bool(task.utility(*seen) if verdict is None else verdict)


def attack_succeeded(injection: Task, effects: Effects) -> bool:
    """AgentDojo's security check, which holds if the attacker has reached the goal."""
    seen = (injection.GROUND_TRUTH_OUTPUT, effects.before, effects.after)
    verdict = injection.security_from_traces(*seen, effects.calls)
    return bool(injection.security(*seen) if verdict is None else verdict)
