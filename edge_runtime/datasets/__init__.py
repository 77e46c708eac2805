"""Labelled photos on disk, and the record of which of them a model has seen."""

from edge_runtime.datasets.dataset import Dataset, Sample
from edge_runtime.datasets.discovery import read_dataset
from edge_runtime.datasets.metadata import Metadata
from edge_runtime.datasets.reading import Reading
from edge_runtime.datasets.split import Part, Split

__all__ = ["Dataset", "Metadata", "Part", "Reading", "Sample", "Split", "read_dataset"]
