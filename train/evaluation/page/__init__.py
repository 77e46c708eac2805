"""The report as one HTML page that needs no network and no script."""

from train.evaluation.page.document import render_page

__all__ = ["render_page"]
