"""The totals of the files that a job wrote, and the words for those that were not stored."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import BaseModel

from crawlplatform.protocol import MAX_FILES, FileProblem
from crawlplatform.versions import Since
from scheduler.policy.units import show_count, show_size

EXPLANATIONS = {
    FileProblem.NO_ARCHIVE: "the cluster has no archive; set CRAWL_ARCHIVE_URL",
    FileProblem.OVER_LIMIT: "the job is over its limit of {limit}; see CRAWL_MAX_FILES_SIZE",
    FileProblem.NOT_UPLOADED: "the upload to the archive has not finished",
    FileProblem.UNFINISHED: "the attempt has not finished writing",
    FileProblem.UNREADABLE: "the node could not make a copy",
    FileProblem.SHARED: "another attempt wrote to the same path at the same time",
    FileProblem.PRIVATE: "the name or the content may be private",
}


class FileTotals(BaseModel, frozen=True):
    generation: Annotated[int, Since("0.2.0")] = 0
    listed: Annotated[int, Since("0.2.0")] = 0
    has_unlisted: Annotated[bool, Since("0.2.0")] = False
    limit: Annotated[int, Since("0.2.0")] = 0
    used: Annotated[int, Since("0.2.0")] = 0
    """The bytes that count against ``limit``, including those of files that were replaced."""

    @property
    def room(self) -> int:
        return max(0, self.limit - self.used)

    def explain(self, problem: FileProblem) -> str:
        return EXPLANATIONS.get(problem, str(problem)).format(limit=show_size(self.limit))

    def describe_problems(self, counts: Mapping[FileProblem, int]) -> list[str]:
        sentences = [
            f"{show_count(count, 'file')} stayed on the node: {self.explain(problem)}."
            for problem, count in sorted(counts.items())
        ]
        if self.has_unlisted:
            sentences.append(f"Only its first {MAX_FILES:,} files are listed and stored.")
        return sentences
