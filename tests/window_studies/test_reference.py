from pathlib import Path

import msgspec

from cachefit.studies import chembl, chembl_page
from cachefit.studies.record import read_study


def test_the_committed_verdicts_follow_from_the_stored_results():
    study = read_study(Path(__file__).parents[2] / "reports" / "reference" / "study-chembl")
    findings = chembl_page.conclude(msgspec.json.decode(study.results, type=chembl.Results))
    assert msgspec.json.encode(findings) == msgspec.json.encode(study.findings)
    assert not findings.reductions
