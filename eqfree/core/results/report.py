"""What ``check_model`` found."""

import textwrap
from collections.abc import Iterator

import attrs

from eqfree.core.cost import Cost
from eqfree.core.inputs import unknown_name
from eqfree.core.provenance import Provenance
from eqfree.core.text import table
from eqfree.core.variables import Variable

TEXT_WIDTH = 72


@attrs.frozen
class Finding:
    """One check. ``ok`` is None if it could not be made; ``message`` says what to change."""

    name: str
    ok: bool | None
    message: str


@attrs.frozen(kw_only=True)
class Report:
    """The findings on a model. ``report["lift"]`` picks one; ``ok`` says that none has failed."""

    ok: bool
    findings: tuple[Finding, ...]
    variables: tuple[Variable, ...]
    cost: Cost = Cost()
    provenance: Provenance | None = None

    def __getitem__(self, name: str) -> Finding:
        by_name = {finding.name: finding for finding in self.findings}
        if name not in by_name:
            raise unknown_name("check", name, by_name)
        return by_name[name]

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def __str__(self) -> str:
        rows = []
        for finding in self.findings:
            # Later lines hold folders and code to copy, and are left whole.
            opening, *rest = finding.message.splitlines()
            first, *lines = textwrap.wrap(opening, TEXT_WIDTH, break_long_words=False)
            mark = {True: "ok", False: "FAILED", None: "untested"}[finding.ok]
            rows += [(mark, finding.name, first), *(("", "", line) for line in lines + rest)]
        failed = sum(finding.ok is False for finding in self.findings)
        return table("No check failed" if self.ok else f"{failed} check(s) failed", rows)
