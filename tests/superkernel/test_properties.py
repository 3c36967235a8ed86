import random
from itertools import product

import numpy as np
import pytest

import auditor
from auditor.kinds.superkernel.model.order import STRIDE, Demands, Syncs
from auditor.kinds.superkernel.model.progress import blocked, pair_gates
from tests.superkernel import oracle
from tests.superkernel.builder import EXIT, QUEUES, Built, entries, words_of
from tests.superkernel.generate import random_graph, random_queues, spelt

ORDER_RULES = ("dependency-not-enforced", "event-not-ordered")


def random_scope(seed, density):
    rng = random.Random(seed)
    streams, order = random_graph(rng, rng.randint(2, 11), events=rng.choice((0.2, 0.6)))
    return streams, order, random_queues(rng, order, density)


def built(streams, order, queues):
    return Built(spelt(streams), *map(" ".join, queues), capture_order=order)


def unordered_words(dump, outcome):
    word = dict(enumerate(dump.task_words[0])) | {EXIT: "exit"}
    return {tuple(map(word.get, one.tasks)): one for one in outcome.findings if one.rule in ORDER_RULES}


def test_happens_before_and_deadlock_agree_with_every_interleaving_of_the_cores():
    finished = ordered_pairs = 0
    for seed in range(200):
        rng = random.Random(seed)
        queues = [["c0", rng.choice(("c1", "N1"))], ["v2", rng.choice(("v3", "N3"))]]
        extras = [(rng.randrange(2), "|") for _ in range(rng.randint(0, 3))]
        for side in rng.choices((0, 1), k=rng.randint(1, 3)):
            extras += [(side, "set"), (1 - side, "wait")]
        for side, word in extras + [(0, "all"), (1, "all")] * (rng.random() < 0.15):
            queues[side].insert(rng.randint(0, len(queues[side])), word)
        syncs = Syncs.of([[{"|": "barrier", "all": "all-sync"}.get(word, word) for word in own] for own in queues])

        finishes, early = oracle.simulate(queues)
        assert finishes == (not blocked(pair_gates(syncs))), queues
        if not finishes:
            continue
        tasks = [(side, at) for side in (0, 1) for at, word in enumerate(queues[side]) if oracle.is_task(word)]
        pairs = list(product(tasks, tasks))
        columns = np.array([(x[0], x[1] * STRIDE, y[0], y[1] * STRIDE) for x, y in pairs]).T
        events = np.array([all(queues[side][at][0] == "N" for side, at in pair) for pair in pairs])
        met = syncs.meets(Demands(*columns, events))
        assert met.tolist() == [pair not in early for pair in pairs], queues
        finished += 1
        ordered_pairs += met.sum()
    assert 50 < finished < 200 and ordered_pairs > 200


def test_unordered_pairs_are_those_of_the_definition():
    faulty = 0
    for seed in range(400):
        streams, order, queues = random_scope(seed, 0.6)
        dump = built(streams, order, queues)
        expected = oracle.unordered(oracle.required_pairs(streams, queues), queues)
        assert unordered_words(dump, dump.audit()).keys() == expected, (streams, queues)
        faulty += bool(expected)
    assert 100 < faulty < 390


def test_redundant_syncs_are_those_that_trying_each_deletion_finds():
    correct = deleted_pairs = 0
    for seed in range(500):
        streams, order, queues = random_scope(seed, 0.88)
        outcome = built(streams, order, queues).audit()
        if "redundant-sync" not in outcome.rules_run:
            continue
        found = [
            [(QUEUES.index(queue), position) for queue, position in entries(finding)]
            for finding in outcome.findings
            if finding.rule == "redundant-sync"
        ]
        assert found == oracle.redundant(oracle.required_pairs(streams, queues), queues), (streams, queues)
        correct += 1
        deleted_pairs += sum(len(places) == 2 for places in found)
    assert correct > 100 and deleted_pairs > 100


def mended(queues, mends):
    cells = [[{"before": [], "own": [word], "after": []} for word in queue] for queue in queues]
    for mend in mends:
        own, position = cells[QUEUES.index(mend["queue"])], mend["position"]
        if mend["do"] == "move-waits-before":
            for cell in [cell for cell in own[position:] if cell["own"] == ["wait"]][: mend["count"]]:
                own[position]["before"].append(cell["own"].pop())
        else:
            _, word, side = mend["do"].split("-")
            own[position][side].append("|" if word == "barrier" else word)
    return [[word for cell in own for words in cell.values() for word in words] for own in cells]


def test_the_named_syncs_mend_their_pair():
    kinds = set()
    for seed in range(250):
        streams, order, queues = random_scope(seed, 0.5)
        dump = built(streams, order, queues)
        for pair, finding in unordered_words(dump, dump.audit()).items():
            kinds |= {mend["do"] for mend in finding.evidence.document()["mend"]}
            assert not oracle.unordered({pair}, mended(queues, finding.evidence.document()["mend"])), (queues, pair)
    assert kinds == {"add-barrier-after", "add-set-after", "add-wait-before", "move-waits-before"}


@pytest.mark.parametrize("unfusable", [0, 0.1])
def test_plans_from_a_graph_audit_clean(tmp_path, unfusable):
    for seed in range(100):
        rng = random.Random(seed)
        streams, order = random_graph(rng, rng.randint(1, 25), unfusable=unfusable)
        dump = Built(spelt(streams), capture_order=order)
        dump.queues |= {"scopeCount": 0, "scopes": []}
        for plan in auditor.plan(dump.write(tmp_path) / "sk_graph_origin.json"):
            word = {task.id: order[task.node] for task in plan.tasks}
            dump.add_scope(plan.scope, *(words_of(rows, word.get) for rows in plan.rows.values()))
        fused = {word for words in dump.task_words.values() for word in words}
        assert set(filter(oracle.is_kernel, order)) <= fused

        outcome = dump.audit()
        assert not outcome.gaps and "plan-not-minimal" in outcome.rules_run
        # The planner guards an edge between two events like any other, though any path would do.
        allowed = {"redundant-sync"} if any(word[0] == "W" for word in fused) else set()
        assert {finding.rule for finding in outcome.findings} <= allowed, streams


def test_removing_any_sync_from_a_plan_breaks_correctness_or_guarding():
    removed = 0
    for seed in range(150):
        rng = random.Random(seed)
        ids = [f"{rng.choice('ccvvm')}{number}" for number in range(rng.randint(2, 9))]
        edges = {(a, b) for at, a in enumerate(ids) for b in ids[at + 1 :] if rng.random() < 0.3}
        rng.shuffle(ids)
        tasks = [{"id": task, "type": {"c": "AIC", "v": "AIV", "m": "MIX"}[task[0]]} for task in ids]
        (plan,) = auditor.plan({"tasks": tasks, "edges": sorted(edges)})
        queues = [words_of(rows, str).split() for rows in plan.rows.values()]
        assert not oracle.unordered(edges, queues)
        assert all(queues[side][at - 1] == "|" for (side, at), _ in oracle.pairs_of(queues))
        for places in oracle.pairs_of(queues) + oracle.barriers_of(queues):
            is_guard = len(places) == 1 and oracle.guards_a_set(queues, *places[0])
            assert is_guard or oracle.unordered(edges, oracle.without(queues, places)), (edges, queues, places)
            removed += 1
    assert removed > 400


def test_scrambled_queues_get_findings_and_plans_without_a_crash(tmp_path):
    rules = set()
    for seed in range(300):
        rng = random.Random(seed)
        streams, order, queues = random_scope(seed, 0.7)
        queue = rng.choice([queue for queue in queues if queue])
        word = queue.pop(rng.randrange(len(queue))) if rng.random() < 0.7 else rng.choice([*order, "set", "all"])
        target = queue if rng.random() < 0.8 else rng.choice(queues)
        target.insert(rng.randint(0, len(target)), word)
        dump = built(streams, order, queues)
        for entry in dump.queue(rng.choice(QUEUES))["taskQue"]["taskInfos"]:
            if rng.random() < 0.05:
                entry[rng.choice(("nodeIndex", "numBlocks", "debugOptions"))] = rng.choice((0, 2, 8, 40))
        log = rng.random() < 0.7
        outcome = dump.audit(log)
        fingerprints = [finding.fingerprint(outcome.kernel) for finding in outcome.findings]
        assert len(set(fingerprints)) == len(fingerprints)
        rules |= {finding.rule for finding in outcome.findings}
        for plan in auditor.plan(dump.write(tmp_path / str(seed), log)):
            assert plan.plan or plan.cycle or plan.gaps
    assert len(rules) > 12
