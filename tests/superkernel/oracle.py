"""The execution model and the rules' definitions by brute force, on the builder's words."""

from itertools import product

SYNCS = ("|", "set", "wait", "all")


def is_kernel(word):
    return word[0] in "cvm"


def is_task(word):
    return word not in (*SYNCS, "pre", "gone")


def steps_of(queues):
    """For each queue, its (position, word) steps with all-syncs expanded."""
    runs = [any(map(is_kernel, queue)) for queue in queues]
    expanded = ["|", "set", "wait"] if all(runs) else ["|"]
    return [
        [
            (position, step)
            for position, word in enumerate(queue)
            if runs[side] and word not in ("pre", "gone")
            for step in (expanded if word == "all" else [word])
        ]
        for side, queue in enumerate(queues)
    ]


def simulate(queues, groups=2):
    """Run every interleaving of the cores. Gives whether all finish, and the entries (x, y) where y can start early.

    A core's state is the step that it stands at. It may be running that step, and has ended the earlier ones.
    """
    steps = steps_of(queues)
    words = [[word for _, word in own] for own in steps]
    cores = list(product((0, 1), range(groups)))

    def may_pass(state, side, group):
        at = state[side * groups + group]
        if at == len(words[side]):
            return False
        if words[side][at] == "|":
            return all(state[side * groups + other] >= at for other in range(groups))
        if words[side][at] == "wait":
            sent = words[1 - side][: state[(1 - side) * groups + group]].count("set")
            return sent > words[side][:at].count("wait")
        return True

    def runs(group, word):
        return is_task(word) and (is_kernel(word) or group == 0)

    start = (0,) * len(cores)
    frontier, seen, early = [start], {start}, set()
    while frontier:
        state = frontier.pop()
        for core, (side, group) in enumerate(cores):
            if may_pass(state, side, group):
                moved = (*state[:core], state[core] + 1, *state[core + 1 :])
                if moved not in seen:
                    seen.add(moved)
                    frontier.append(moved)
            if state[core] < len(steps[side]) and runs(group, words[side][state[core]]):
                for other, (other_side, other_group) in enumerate(cores):
                    for position, word in steps[other_side][state[other] :]:
                        if runs(other_group, word):
                            early.add(((other_side, position), (side, steps[side][state[core]][0])))
    return tuple(len(words[side]) for side, _ in cores) in seen, early


def happens_before(queues):
    """The pairs of entries with a path between them that passes a barrier, or any path for two events."""
    steps = steps_of(queues)
    arcs = {
        (side, at): [(side, at + 1)] * (at + 1 < len(own)) for side, own in enumerate(steps) for at in range(len(own))
    }
    for side in (0, 1):
        sets = [at for at, (_, word) in enumerate(steps[side]) if word == "set"]
        waits = [at for at, (_, word) in enumerate(steps[1 - side]) if word == "wait"]
        for sent, wait in zip(sets, waits, strict=True):
            arcs[side, sent].append((1 - side, wait))
    ordered = set()
    for origin in arcs:
        position, word = steps[origin[0]][origin[1]]
        frontier, seen = [(origin, False)] * is_task(word), set()
        while frontier:
            node, passed = frontier.pop()
            for side, at in arcs[node]:
                other_position, other = steps[side][at]
                state = (side, at), passed or other == "|"
                if state not in seen:
                    seen.add(state)
                    frontier.append(state)
                    if state[1] or not (is_kernel(word) or is_kernel(other)):
                        ordered.add(((origin[0], position), (side, other_position)))
    return ordered


def required_pairs(streams, queues):
    tasks = {word for queue in queues for word in queue if is_task(word)}
    words = [word for stream in streams for word in stream]
    edges = {word: stream[at + 1 : at + 2] for stream in streams for at, word in enumerate(stream)}
    for word in words:
        if word[0] == "N":
            edges[word] += [wait for wait in words if wait.partition(".")[0] == f"W{word[1:]}" and wait not in tasks]
    pairs = set()
    for first in (word for word in tasks if is_kernel(word) or word[0] == "W"):
        frontier, seen = [first], set()
        while frontier:
            for word in set(edges[frontier.pop()]) - seen:
                seen.add(word)
                if not (word in tasks and is_kernel(word)):
                    frontier.append(word)
        pairs |= {(first, word) for word in (seen | {"exit"}) & tasks if word[0] != "W"}
    return pairs


def unordered(pairs, queues):
    ordered = happens_before(queues)
    places = {}
    for side, queue in enumerate(queues):
        for position, word in enumerate(queue):
            places.setdefault(word, []).append((side, position))
    return {(a, b) for a, b in pairs if not set(product(places[a], places[b])) <= ordered}


def pairs_of(queues):
    """The places of each set and its wait, AIC's sets first."""
    steps = steps_of(queues)
    return [
        [(side, sent), (1 - side, wait)]
        for side in (0, 1)
        for sent, wait in zip(
            [position for position, word in steps[side] if word == "set"],
            [position for position, word in steps[1 - side] if word == "wait"],
            strict=True,
        )
    ]


def barriers_of(queues):
    return [[(side, at)] for side, own in enumerate(steps_of(queues)) for at, _ in own if queues[side][at] == "|"]


def without(queues, places):
    return [
        ["gone" if (side, at) in places else word for at, word in enumerate(own)] for side, own in enumerate(queues)
    ]


def guards_a_set(queues, side, position):
    return next((word for word in queues[side][position + 1 :] if word not in ("wait", "pre", "gone")), None) == "set"


def redundant(pairs, queues):
    deleted = []
    for places in pairs_of(queues) + barriers_of(queues):
        if any(queues[side][position] == "all" for side, position in places):
            continue
        if len(places) == 1 and guards_a_set(queues, *places[0]):
            continue
        if not unordered(pairs, without(queues, places)):
            queues = without(queues, places)
            deleted.append(places)
    return deleted
