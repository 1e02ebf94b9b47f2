"""Reports: one HTML page for anything in a store, each of its figures, and motifs as a MEME file.

A figure function takes a stored dataset, table, evaluation or model, or a `Study` of one, and returns a
Matplotlib figure.
"""

from featstore.report.findings import leading
from featstore.report.genes import gene_boxes, heat_map, pca
from featstore.report.meme import write_motifs
from featstore.report.motifs import class_logos, logos
from featstore.report.page import write_report
from featstore.report.performance import (
    accuracy_by_size,
    comparison,
    confidence,
    confusion_matrix,
    precision_recall,
    roc,
)
from featstore.report.samples import class_sizes, sample_traits
from featstore.report.study import Study

__all__ = [
    "Study",
    "accuracy_by_size",
    "class_logos",
    "class_sizes",
    "comparison",
    "confidence",
    "confusion_matrix",
    "gene_boxes",
    "heat_map",
    "leading",
    "logos",
    "pca",
    "precision_recall",
    "roc",
    "sample_traits",
    "write_motifs",
    "write_report",
]
