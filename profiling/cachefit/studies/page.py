"""What every study's page and terminal summary have in common."""

import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING

from cachefit.report.page import Beside, Block, Code, Facts, Note, Page, Section, render
from cachefit.report.tables import Column, Table, Tone, Toned, print_table, printable
from cachefit.studies.findings import Claim, Verdict
from cachefit.studies.record import Study

if TYPE_CHECKING:
    from rich.console import Console

_TONES: dict[Verdict, Tone] = {
    "holds": "good",
    "holds only when": "warn",
    "does not hold": "bad",
    "undecided": "muted",
}


def paper_beside_ours(paper: str, ours: str) -> Beside:
    return Beside([Note("The paper.", paper), Note("This run.", ours)])


def study_page(study: Study, sections: Sequence[Section]) -> str:
    findings = study.findings
    lead: list[Block] = [_claims_table(findings.claims)]
    if findings.reductions:
        lead.insert(0, Note("Reduced run.", " ".join(findings.reductions), "warn"))
    facts = {"CPU": study.machine.cpu_model, "Date": f"{study.created:%Y-%m-%d}", **study.versions}
    method = Section("Method", [*findings.method, Code(shlex.join(study.command)), Facts(facts)])
    return render(Page(findings.title, findings.headline, [*sections, method], findings.paper, lead))


def print_study(study: Study, console: "Console") -> None:
    console.print(printable(study.findings.headline))
    if study.findings.reductions:
        console.print(printable(f"Reduced run. {' '.join(study.findings.reductions)}"), style="yellow")
    print_table(_claims_table(study.findings.claims), console)


def _claims_table(claims: Sequence[Claim]) -> Table:
    columns = [Column(name, numeric=False) for name in ("Claim", "The paper", "This run", "Verdict")]
    return Table(columns, [[c.claim, c.paper, c.ours, Toned(c.ruling, _TONES[c.verdict])] for c in claims])
