"""Which pass files go into an extract."""

from collections.abc import Iterator

from auditor.core.extractor import Cut, Extractor, Files
from auditor.core.findings import Finding
from auditor.core.wording import count
from auditor.kinds.graph.formats.passes import Step, in_order, pass_file
from auditor.kinds.pypto_aliases import PyptoAliases


class GraphExtractor(Extractor):
    def cuts(self, finding: Finding) -> Iterator[Cut]:
        """The graph with the two files that show which pass is to blame. A cycle may need all of its history."""
        files = self.trace.files | self.trace.extras
        steps = in_order([Step(about, path, file) for path, file in files.items() if (about := pass_file(path))])
        blame = finding.evidence.details.get("blame") or {}
        names = {*self.trace.files, blame.get("file"), blame.get("absent_in")}
        last = max(at for at, step in enumerate(steps) if step.about.name in names)
        # Without a later file, a Before file says that the compilation stopped.
        ending = steps[last + 1 : last + 2] if steps[last].about.phase.side == "Before" else []
        for chosen in ([step for step in steps if step.about.name in names] + ending, steps):
            holds = f"one function's graph, in {count(len(chosen), 'pass file')}"
            yield Cut({_path(step.about.name): step.file.read() for step in chosen}, holds)

    def anonymised(self, files: Files) -> Files:
        aliases, result = PyptoAliases(), {}
        for path, data in files.items():
            *start, function = path.partition("/")[2].removesuffix(".json").split("_", 3)
            result[_path("_".join([*start, f"{aliases.numbered_function(function)}.json"]))] = aliases.document(data)
        return result


def _path(name: str) -> str:
    _, number, pass_name, _ = name.split("_", 3)
    return f"Pass_{int(number):02}_{pass_name}/{name}"
