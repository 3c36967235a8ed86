import re
from dataclasses import dataclass

from auditor.core.evidence import Evidence
from auditor.core.figures import Group, Party
from auditor.core.findings import Detection
from auditor.core.kind import Kind, Trace
from auditor.core.rule import Rule
from auditor.core.runner import Runner

FILE = "jobs.toy"


@dataclass(frozen=True, kw_only=True)
class ToyRule(Rule):
    check: object


def unknown_jobs(waits):
    for job, awaited in waits.items():
        if awaited and awaited not in waits:
            evidence = Evidence(
                problem=f"Job {job} waits for {awaited}, which does not exist.",
                remedy="add it",
                figure=Group(parties=[Party(label=f"Job {job}", source="make.py:3")]),
                details={"tasks": "a key that another figure has too", "queues": 1, "nodes": None},
            )
            yield Detection(site=(job,), evidence=evidence, source="make.py:3")


class ToyKind(Kind):
    name = "toy"
    coverage = "A clean toy says nothing of what its jobs do."
    rules = (ToyRule(name="unknown-job", severity="error", text="A job waits for no job.", check=unknown_jobs),)

    def wants(self, file_name):
        return file_name == FILE

    def recognise(self, tree):
        return (Trace(self.name, folder, {FILE: files[FILE]}) for folder, files in tree.items() if FILE in files)

    def lasting_name(self, name):
        return re.sub(r"-try\d+", "", name)

    def audit(self, traces, rules):
        return [self._audit(trace.files[FILE].read().decode(), rules) for trace in traces]

    def _audit(self, text, enabled):
        waits = dict(line.partition(" ")[::2] for line in text.splitlines())
        rules = [rule for rule in self.rules if rule.name in enabled]
        damage = [] if text.endswith("\n") else [f"{FILE} is cut short"]
        runner = Runner(rules, damage)
        for rule in rules:
            for why in damage:
                runner.damaged(rule, why)
            runner.take(rule, rule.check(waits))
        return runner.outcome(kernel="make", tasks=len(waits))


KIND = ToyKind()
