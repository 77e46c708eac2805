"""The three files."""

from pathlib import Path

from benchmarks.report.findings import Findings
from benchmarks.report.page import render_page
from benchmarks.report.spreadsheet import write_spreadsheet
from benchmarks.results_file import RESULTS_FILE, write_results
from edge_runtime.support.files import write_atomically


def write_reports(folder: Path, findings: Findings) -> list[str]:
    """Their names. The JSON comes first, since the others can be made again from it."""
    results = folder / RESULTS_FILE
    spreadsheet, page = results.with_suffix(".csv"), results.with_suffix(".html")
    write_results(results, findings.runs, findings.conclusions())
    write_spreadsheet(spreadsheet, findings)
    write_atomically(page, render_page(findings))
    return [results.name, spreadsheet.name, page.name]
