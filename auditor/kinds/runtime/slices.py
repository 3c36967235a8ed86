"""Who touches a slice of a tensor, and which of them race. The search for races is the rules' own."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import polars as pl

from auditor.algorithms.arrays import Bools, Ints, marks, offsets
from auditor.algorithms.geometry import shared_nibbles
from auditor.core.order import Record
from auditor.core.slices import Accesses, Conflicts, Slice, Touches
from auditor.kinds.runtime.evidence.witness import Site, access_evidence, sites_of
from auditor.kinds.runtime.formats.lists import Lists
from auditor.kinds.runtime.memory.operands import VECTORS, Operands, first_alike
from auditor.kinds.runtime.memory.races import PARTNERS_PER_ACCESS, Races, blank_write_gaps, find_races
from auditor.kinds.runtime.memory.scratch import without_repeated_scratch
from auditor.kinds.runtime.memory.tensors import IS_MADE_UP, TENSOR
from auditor.kinds.runtime.memory.touches import real_operands, with_sizes, with_tasks
from auditor.kinds.runtime.model.batch import Batch
from auditor.kinds.runtime.model.dump import Dump
from auditor.kinds.runtime.rules import cross_sequence_overlap

# Of one piece. So every pair is found among 2,000 accesses, even if all of them race.
MOST_PAIRS = 4_000_000
_PARALLEL = "the dump does not mark which sequences are iterations of a parallel loop"


@dataclass
class SliceSearch:
    """Is shown the pieces of one dump in turn. A tensor `is_found` only if it has a real access."""

    wanted: Slice
    note_gaps: Callable[[Iterable[str]], None]
    is_listed: bool = False
    is_found: bool = False
    _parallel_writes: list[Operands] = field(default_factory=list)
    _sites: dict[tuple[object, ...], Site] = field(default_factory=dict)

    @property
    def names(self) -> set[str]:
        """Of all the tensors so far."""
        return set(filter(None, map(_name, self._sites.values())))

    def within(self, batch: Batch, sequences: list[int]) -> Touches:
        if (tensors := self._named_tensors(batch)).is_empty():
            return Touches()
        self.is_listed = True
        if "LOCAL" not in tensors["location"]:
            batch = without_repeated_scratch(batch, [])
        self.note_gaps(gap.reason for _, gap in blank_write_gaps(batch))
        operands = real_operands(batch).where(pl.col("sequence").is_in(sequences))
        operands = self._near_the_tensor(batch, operands, tensors)
        if not len(operands):
            return Touches()
        self.is_found = True
        is_touching, is_on_tensor = _touching(operands, self.wanted)
        if not is_touching.any():
            return Touches()
        if writes := cross_sequence_overlap.collect(batch):
            key = "node", "write", "ordinal"
            rows = writes.rows.join(operands.rows.filter(is_on_tensor).select(key), on=key, how="semi")
            self._parallel_writes += [replace(writes, rows=rows)] * bool(len(rows))

        # A layout conversion is judged by all of its tiles.
        group = operands["group"]
        is_searched = is_touching | ((group >= 0) & np.isin(group, group[is_touching]))
        searched = operands.with_columns(place=np.arange(len(operands))).where(is_searched)
        searched = searched.in_regions(pl.struct("sequence", "arena").rank("dense"))
        partners = _partners(len(searched))
        races = find_races(searched, batch.graph, batch.leaders, batch.dumps, lambda suspects: suspects, partners)
        first, second, doubts = self._conflicts(races, partners)
        first, second = (races.operands["place"][side] for side in (first, second))
        is_kept = is_touching[first] & is_touching[second] & (is_on_tensor[first] | is_on_tensor[second])
        first, second = first[is_kept], second[is_kept]

        # Other tensors that had these addresses for a while are listed only if they race with this one.
        is_listed = is_on_tensor | marks(len(operands), np.append(first, second))
        listed, place = operands.where(is_listed), np.cumsum(is_listed) - 1
        buffers, describe = first_alike(listed.rows, "sequence", "base"), _describer(listed, batch.dumps)
        accesses = Accesses(batch.graph, listed["node"], listed["task"], buffers, listed["write"] > 0, describe)
        return accesses.touches(Conflicts(place[first], place[second], np.array(doubts, object)[is_kept].tolist()))

    def between_sequences(self, dump: Dump) -> Touches:
        if not self._parallel_writes:
            return Touches()
        partners = _partners(sum(map(len, self._parallel_writes)))
        races = cross_sequence_overlap.races_between(self._parallel_writes, [dump], partners)
        first, second, doubts = self._conflicts(races, partners)
        conflicts = Conflicts(first, second, [doubt or _PARALLEL for doubt in doubts])
        return Touches(conflicts=conflicts.told(_describer(races.operands, [dump])))

    def _named_tensors(self, batch: Batch) -> pl.DataFrame:
        """The tensors of roots to which the name leads. Each is looked up once, however many pieces have it."""
        models = batch.accesses.unique(TENSOR, keep="first")
        tensors = models.select(TENSOR).rows()
        if len(fresh := models.filter([tensor not in self._sites for tensor in tensors])):
            site_of, sites = sites_of(with_tasks(batch, Operands(fresh, batch.vectors)), batch.dumps)
            self._sites.update(zip(fresh.select(TENSOR).rows(), map(sites.__getitem__, site_of), strict=True))
        name, number, own = self.wanted.tensor, self.wanted.number, map(self._sites.__getitem__, tensors)
        fits = [name in (site.tensor, site.subject) or number in site.slots for site in own]
        return models.select(TENSOR).filter(pl.Series(fits, dtype=pl.Boolean))

    def _near_the_tensor(self, batch: Batch, operands: Operands, tensors: pl.DataFrame) -> Operands:
        """All that may share a byte with the buffers of these tensors. Another root may use another name."""
        marked = operands.rows.select(TENSOR).join(
            tensors.with_columns(is_named=True), on=TENSOR, how="left", maintain_order="left"
        )
        if not (is_named := marked["is_named"].is_not_null().to_numpy()).any():
            return operands.where(is_named)
        # The workspace is recycled between sequences, while an argument lasts for its launch.
        launch = batch.sequences.select(pl.struct("launch", "epoch").rank("dense").cast(pl.Int64)).to_series()
        lifetime = pl.when(IS_MADE_UP).then(-pl.lit(launch).gather("sequence")).otherwise("sequence")
        operands = operands.with_columns(is_named=is_named, lifetime=lifetime)
        operands = operands.in_regions(pl.struct("lifetime", "arena").rank("dense"))
        return with_sizes(with_tasks(batch, operands.where(operands.sharing("region", is_named))), batch.dumps)

    def _conflicts(self, races: Races, partners: int) -> Conflicts:
        """One for each two tasks and what they do, and a certain one if there is any."""
        self.note_gaps(gap.reason for _, gap in races.gaps)
        if races.pairs.is_empty():
            return Conflicts(np.empty(0, np.int64), np.empty(0, np.int64), [])
        if np.bincount(races.pairs["a", "b"].to_numpy().ravel()).max() >= partners:
            self.note_gaps([f"only {partners:,} rivals of each access were sought; narrow the slice, or give --seq"])
        deed = pl.lit(pl.Series(first_alike(races.operands.rows, "launch", "seq", "task", "write")))
        pairs = races.pairs.with_columns(first=deed.gather("a"), second=deed.gather("b"))
        pairs = pairs.sort(pl.col("doubt").is_not_null(), "a", "b").unique(("first", "second"), keep="first")
        pairs = pairs.sort("a", "b")
        return Conflicts(pairs["a"].to_numpy(), pairs["b"].to_numpy(), pairs["doubt"].to_list())


def _name(site: Site) -> str:
    """A tensor with no name and no known slot goes by what it is, such as scratch."""
    return site.tensor or (f"slot {min(site.slots)}" if site.slots else site.subject)


def _partners(accesses: int) -> int:
    return max(PARTNERS_PER_ACCESS, min(accesses, MOST_PAIRS // accesses))


def _describer(operands: Operands, dumps: list[Dump]) -> Callable[[int], Record]:
    @cache
    def describe(place: int) -> Record:
        row, (site_of, sites) = operands.rows.row(place, named=True), all_sites()
        return {"launch": row["launch"], **access_evidence(dumps[0], operands, row, sites[site_of[place]])}

    all_sites = cache(lambda: sites_of(operands, dumps))
    return describe


def _touching(operands: Operands, wanted: Slice) -> tuple[Bools, Bools]:
    """Which touch a byte of the slice, and which of those are on the tensor's own buffer. A reshaped view counts."""
    if not wanted.axes:  # a name alone also asks for what overruns the tensor
        buffer = first_alike(operands.rows, "region", "base", "end")
        return np.ones(len(operands), np.bool_), np.isin(buffer, buffer[operands["is_named"] > 0])
    rows = operands.rows.select("region", "base", "end", "is_named").with_row_index("place")
    buffers = rows.filter("is_named").unique(("region", "base", "end"), keep="first")
    pairs = rows.join(buffers, on="region", suffix="_named")
    layouts, number = np.unique(operands["extent"][pairs["place_named"].to_numpy()], return_inverse=True)
    vectors = [vector for code in layouts for vector in (*wanted.box(operands.vectors[code]), operands.vectors[code])]
    is_inside = np.array([all(shape) for shape in vectors[1::3]])[number]
    pairs, number = pairs.filter(is_inside), number[is_inside]
    place: Ints = pairs["place"].to_numpy().astype(np.int64)
    if len(place):
        lists = Lists(offsets(np.array(list(map(len, vectors)))), np.concatenate(vectors).astype(np.int64))
        named = operands.rows[pairs["place_named"]]
        codes = {name: pl.Series(3 * number + at, dtype=named.schema[name]) for at, name in enumerate(VECTORS)}
        views = Operands.concat([operands, Operands(named.with_columns(**codes), lists)]).views
        pairs = pairs.filter(shared_nibbles(views.take(place), views.take(np.arange(len(place)) + len(rows)))[1] > 0)
    own = pairs.filter(base=pl.col("base_named"), end=pl.col("end_named"))
    return marks(len(rows), pairs["place"].to_numpy()), marks(len(rows), own["place"].to_numpy())
