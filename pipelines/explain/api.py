"""This module lists the six functions of `explain`, which are independent of each other."""

from pipelines.explain.activations import explain_attention as explain_attention
from pipelines.explain.activations import explain_embeddings as explain_embeddings
from pipelines.explain.distance import explain_distance as explain_distance
from pipelines.explain.merges import explain_merges as explain_merges
from pipelines.explain.next_token import explain_next as explain_next
from pipelines.explain.windows import explain_windows as explain_windows
