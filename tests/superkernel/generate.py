"""Seeded random graphs and queues, in the builder's words."""


def random_graph(rng, size, streams=3, events=0.35, unfusable=0.0):
    """Streams without a cycle, and their words in an order of capture."""
    own = [[] for _ in range(streams)]
    order, notified = [], []
    for number in range(size):
        word = f"{rng.choice('ccvvm')}{number}"
        if number and rng.random() < unfusable:
            word = f"U{number}"
        elif number and rng.random() < events:
            kind = rng.choice("NNNWWWWR")
            is_inner = kind == "W" and notified and rng.random() < 0.8
            word = f"W{rng.choice(notified[-4:])}.{number}" if is_inner else f"{kind}{number}"
            notified += [number] * (kind == "N")
        rng.choice(own).append(word)
        order.append(word)
    return [stream for stream in own if stream], order


def spelt(streams):
    return " / ".join(map(" ".join, streams))


def random_queues(rng, order, density):
    """The kernels and some events in capture order, among balanced syncs that cannot deadlock."""
    used = sorted({side for word in order for side in (0, 1) if word[0] in ("cm", "vm")[side]})
    queues, pending = [[], []], [0, 0]

    def consume(side, count):
        queues[1 - side] += ["wait"] * count
        pending[side] -= count

    def all_sync():
        for side in used:
            consume(side, pending[side])
        for queue in queues:
            queue.append("all")

    for word in order:
        if word[0] in "NWR" and rng.random() < 0.5:
            queues[rng.choice(used)].append(word)
        for side in (0, 1):
            if word[0] in ("cm", "vm")[side]:
                queues[side] += ["pre", word] if rng.random() < 0.2 else [word]
        while rng.random() < density:
            side, action = rng.choice(used), rng.random()
            if action < 0.03:
                all_sync()
            elif action < 0.4 or len(used) == 1:
                queues[side].append("|")
            elif action < 0.65:
                queues[side] += ["|", "set"] if rng.random() < 0.4 else ["set"]
                pending[side] += 1
            else:
                consume(side, min(pending[side], 1))
    if (has_exit := rng.random() < 0.25) and rng.random() < 0.7:
        all_sync()
    for side in used:
        consume(side, pending[side])
    queues[rng.choice(used)] += ["exit"] * has_exit
    return queues
