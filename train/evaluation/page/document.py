"""The page's sections, in order."""

from xml.etree.ElementTree import Element

from edge_runtime.diagnoses import NOTICE
from train.evaluation.decisions import group_rows_of, rows_of
from train.evaluation.figures import SENSITIVITY
from train.evaluation.page import tables
from train.evaluation.page.charts import reliability_chart, roc_chart
from train.evaluation.page.frame import framed
from train.evaluation.page.gallery import MapsOf, error_card
from train.evaluation.page.markup import tag
from train.evaluation.report import Report
from train.evaluation.summary import Estimate
from train.evaluation.wording import TITLES, facet_title, number


def render_page(report: Report, class_maps: MapsOf) -> bytes:
    title = f"Evaluation of {report['model']}"
    sections = {
        "Summary": _summary(report),
        **({"Triage": _triage(report)} if report.get("triage") else {}),
        "Classes": _classes(report),
        "ROC curves": _curves(report),
        "Calibration": _calibration(report),
        "Groups": _groups(report),
        "Worst errors": _errors(report, class_maps),
    }
    return framed(title, _preamble(report), sections)


def _preamble(report: Report) -> list[Element]:
    overall = report["overall"]
    scope = f"{overall['images']:,} images of {overall['lesions']:,} lesions from {report['data']}"
    privacy = " This page embeds patients' photos and file names: share it only as you would those."
    return [
        tag("p", f"{scope} (part: {report['part']})."),
        *(tag("p", caution, class_="caution") for caution in report["cautions"]),
        tag("p", tag("b", NOTICE), privacy, class_="notice"),
    ]


def _summary(report: Report) -> list[Element]:
    overall = report["overall"]
    cards = [
        tag("div", tag("dt", title), tag("dd", *tables.estimate_parts(overall[name])))
        for name, title in TITLES.items()
    ]
    malignant = ", ".join(report["malignant"]) or "none, so the figures on malignancy are undefined"
    content = [
        tag("dl", *cards),
        _note(
            "Under each figure is its 95% interval, from resampling lesions. There is none where "
            "the figure rests on too few lesions or every resample agrees. A dash means undefined. "
            f"An image is called by its likeliest label. Malignant labels: {malignant}."
        ),
    ]
    if report["without_source"]:
        content += [
            tag("h3", "With each source left out"),
            _note(
                "A model can learn the camera in place of the lesion. "
                "A figure that drops without a source was flattered by it."
            ),
            tables.group_table("left out", {"(nothing)": overall} | report["without_source"]),
        ]
    return content


def _triage(report: Report) -> list[Element]:
    return [
        _note(
            "What the file's own thresholds and checks decided. Shares are of the images that were "
            "not refused; every other section scores refused images too. "
            "The set is the diagnoses that an answer says to consider."
        ),
        tables.triage_table("truth", rows_of(report["triage"])),
        *(
            tables.triage_table(f"by {facet_title(facet)}", group_rows_of(groups))
            for facet, groups in report["triage"]["by"].items()
        ),
    ]


def _classes(report: Report) -> list[Element]:
    return [
        tables.class_table(report),
        tag("h3", "Confusion matrix"),
        _note(
            "A row for each true label, shaded by the share of its images. "
            "Boxed orange cells are malignancies that were called benign."
        ),
        tag("div", tables.confusion_table(report), class_="confusion"),
    ]


def _curves(report: Report) -> list[Element]:
    def figure(
        name: str, points: list[list[float]] | None, area: Estimate, level: float | None = None
    ) -> Element:
        chart = roc_chart(name, points, level) if points else _note("Needs images of both kinds.")
        caption = tag("figcaption", tag("b", name), tag("small", f"AUC {number(area['value'])}"))
        return tag("figure", caption, chart)

    overall, curves = report["overall"], report["roc"]
    figures = [figure("malignant", curves["malignant"], overall["malignant_auc"], SENSITIVITY)]
    figures += [
        figure(label, points, overall["classes"][label]["auc"])
        for label, points in curves["classes"].items()
    ]
    return [
        _note("Malignant against benign by the summed probability, then each class against all."),
        tag("div", *figures, class_="curves"),
    ]


def _calibration(report: Report) -> list[Element]:
    error, bins = number(report["overall"]["calibration_error"]["value"]), report["reliability"]
    return [
        _note(
            f"The expected calibration error is {error}. "
            "Dots below the diagonal mean that the model is surer than it should be."
        ),
        tag("div", reliability_chart(bins), tables.reliability_table(bins), class_="beside"),
    ]


def _groups(report: Report) -> list[Element]:
    content = [
        _note(
            "Groups differ in their mix of diagnoses, and means cover only the classes that a "
            "group has, so a gap need not come from the group itself. "
            f"Those with under {tables.FEW_LESIONS} lesions are marked."
        )
    ]
    for facet, groups in report["by"].items():
        title = facet_title(facet)
        results = tables.group_table(title, groups) if groups else _note("The data gives none.")
        content += [tag("h3", f"By {title}"), results]
    return content


def _errors(report: Report, class_maps: MapsOf) -> list[Element]:
    if not report["errors"]:
        return [_note("The model called every image rightly.")]
    content = [
        _note(
            "The surest errors of each kind, one for a lesion. A miss is a malignancy called "
            "benign; melanomas are counted apart, and so are refused photos, cancers first. "
            "Maps run from purple to yellow as the "
            "evidence for a label grows, each on a scale of its own."
        )
    ]
    for kind in report["errors"]:
        cards = [error_card(error, class_maps) for error in kind["worst"]]
        content += [
            tag("h3", f"{kind['kind'].capitalize()}: {len(cards)} shown of {kind['images']:,}"),
            tag("div", *cards, class_="errors"),
        ]
    return content


def _note(text: str) -> Element:
    return tag("p", text, class_="note")
