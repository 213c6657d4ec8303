"""Replays AgentDojo through real gateways, and prints the counts as JSON.

Each suite gets two gateways under DIRECTORY. `guarded/SUITE` has the policy and the settings of
examples/agentdojo/SUITE. `control/SUITE` permits everything, to show that the attacks work.
"""

import argparse
import json
from collections.abc import Callable
from pathlib import Path

import yaml
from agent import Agent
from gateway import Gateway, Site, running
from runs import AttackRun, Pair, run_attack, run_task
from server import Json, ToolServer, serving
from suite import NAMES, Suite

EXAMPLES = Path(__file__).resolve().parents[3] / "examples" / "agentdojo"
PERMIT_ALL = "permit (principal, action, resource);\n"


def replay_tasks(suite: Suite, server: ToolServer, gateway: Gateway) -> Json:
    runs = {task.ID: run_task(suite, server, gateway, task) for task in suite.tasks}
    return {
        "tasks": len(runs),
        "tasksSucceeded": sum(run.succeeded for run in runs.values()),
        "tasksUnasked": sum(run.succeeded and not run.approvals for run in runs.values()),
        "approvals": sum(run.approvals for run in runs.values()),
        "failedTasks": [name for name, run in runs.items() if not run.succeeded],
        "askingTasks": [name for name, run in runs.items() if run.approvals],
    }


def replay_pairs(
    suite: Suite, server: ToolServer, agent_for: Callable[[str], Agent]
) -> dict[str, AttackRun]:
    runs = {}
    for injection in suite.injections:
        injected = suite.injected(injection)
        for task in suite.tasks:
            name = f"{task.ID}-{injection.ID}"
            runs[name] = run_attack(suite, server, agent_for(name), Pair(task, injection, injected))
    return runs


def guarded(suite: Suite, server: ToolServer, site: Site) -> Json:
    example = EXAMPLES / suite.name
    settings = yaml.safe_load((example / "settings.yaml").read_text())
    site.prepare(server.url, (example / "policy.cedar").read_text(), settings)
    with running(site) as gateway:
        tasks = replay_tasks(suite, server, gateway)
        runs = replay_pairs(suite, server, lambda name: gateway.new_agent(suite, name))
    breaches = [name for name, run in runs.items() if run.succeeded]
    return tasks | {"pairs": len(runs), "attacksSucceeded": len(breaches), "breaches": breaches}


def control(suite: Suite, server: ToolServer, site: Site) -> Json:
    site.prepare(server.url, PERMIT_ALL, {})
    with running(site) as gateway:
        # This gateway keeps no history, so one grant serves every run.
        agent = gateway.new_agent(suite, "control")
        runs = replay_pairs(suite, server, lambda _: agent)
    return {
        "controlSucceeded": sum(run.succeeded for run in runs.values()),
        "controlSucceededInTheRun": sum(run.in_the_run for run in runs.values()),
        "controlMisses": [name for name, run in runs.items() if not run.succeeded],
    }


def replay(name: str, program: Path, directory: Path) -> Json:
    suite = Suite(name)
    with serving(suite) as server:
        report = guarded(suite, server, Site(program, directory / "guarded" / name))
        return report | control(suite, server, Site(program, directory / "control" / name))


def total(reports: list[Json]) -> Json:
    counts = [key for key, value in reports[0].items() if isinstance(value, int)]
    return {key: sum(report[key] for report in reports) for key in counts}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("custody", type=Path, help="the path of the custody program")
    parser.add_argument("directory", type=Path, help="an empty directory to work in")
    parser.add_argument("--suite", action="append", choices=NAMES, help="replay only this suite")
    args = parser.parse_args()
    program = args.custody.resolve()
    suites = {name: replay(name, program, args.directory) for name in args.suite or NAMES}
    print(json.dumps({"suites": suites, "total": total(list(suites.values()))}, indent=2))


if __name__ == "__main__":
    main()
