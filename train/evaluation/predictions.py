"""predictions.csv: a row for each scored image."""

from collections.abc import Sequence
from pathlib import Path

from edge_runtime.datasets import Sample
from edge_runtime.support.spreadsheets import writing_csv
from train.evaluation.decisions import Decision
from train.evaluation.outcomes import Outcomes
from train.evaluation.selection import Exposure

# With a column called `image`, a copy inside the data folder would be read as its label table.
_COLUMNS = ("path", "lesion", "exposure", "source", "sex", "age", "site", "label", "top")


def write_predictions(
    path: Path,
    samples: Sequence[Sample],
    outcomes: Outcomes,
    seen: Sequence[Exposure],
    decisions: Sequence[Decision] | None,
) -> None:
    """A checkpoint has no `decisions`."""
    header = [*_COLUMNS, "malignant_probability", *(f"p_{label}" for label in outcomes.labels)]
    header += ["data_set", "triage", "flags", "judged_as"]
    risks = outcomes.risk.tolist() if outcomes.malignant_class.any() else [None] * len(samples)
    with writing_csv(path, header) as write_row:
        for row, sample in enumerate(samples):
            about = sample.metadata
            made = decisions[row] if decisions else None
            said = [outcomes.labels[outcomes.top[row]], risks[row], *outcomes.probabilities[row]]
            if made and made.flags:
                said[0] = None  # It was called nothing. Its scores stay, as the figures use them.
            cells = [
                # Not the lesion's digest, which a spreadsheet may take for a number: 1234e5678901.
                *(str(sample.path), outcomes.lesion[row], seen[row]),
                *(about.source, about.sex, about.age, about.site),
                *(sample.label, *said, sample.origin),
            ]
            cells += [made.triage, " ".join(made.flags), made.photo_type] if made else [None] * 3
            write_row("" if cell is None else cell for cell in cells)
