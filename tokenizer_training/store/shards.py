"""Build a large job's shards on all cores, or on a cluster. Each is cached, so a job can resume."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tokenizer_training.errors import UserError
from tokenizer_training.processes import count_workers, process_pool
from tokenizer_training.progress import Progress, Step, silent
from tokenizer_training.store.cache import CacheEntry, cached_entry, claim_entry, is_intact
from tokenizer_training.store.cluster import CLUSTER

# Less text than this is done sooner than the workers would start.
_MIN_BYTES_FOR_WORKERS = 3_000_000
_REMEDY = "The same command goes on from the shards that are finished."


class Shard(NamedTuple):
    """A part of a job, which `build` does into a folder. It must pickle."""

    key: str
    bytes: int
    build: Callable[[Path], object]


def cached_shards(
    section: str, shards: Sequence[Shard], task: str, progress: Progress
) -> list[CacheEntry]:
    """Return each shard's entry, after building those that the cache lacks."""
    # Without these claims, a job that is larger than the cache would evict its own first shards.
    entries = [claim_entry(section, shard.key) for shard in shards]
    missing = [s for s, entry in zip(shards, entries, strict=True) if not is_intact(entry.folder)]
    total, sizes = sum(shard.bytes for shard in shards), [shard.bytes for shard in missing]
    done, workers = total - sum(sizes), count_workers(len(missing))
    if (cluster := CLUSTER.get()) and shards[1:] and missing:
        progress(Step(task, done, total))
        tasks = [partial(_try_to_build, section, shard) for shard in missing]
        for index, problem in cluster.run(tasks):
            if not is_intact(claim_entry(section, missing[index].key).folder):
                cached_entry(section, missing[index].key, missing[index].build)  # It may raise too.
                raise UserError(
                    f"A worker could not build a shard that this machine could: "
                    f"{problem or 'its cache is another one'}. The corpus and $SUBWORDLAB_CACHE "
                    "must be on a file system that all share, under the same paths."
                )
            progress(Step(task, done := done + sizes[index], total))
    elif workers > 1 and sum(sizes) - max(sizes) > _MIN_BYTES_FOR_WORKERS:
        progress(Step(task, done, total))
        tasks = [partial(_try_to_build, section, shard) for shard in missing]
        with process_pool([{}] * workers, _REMEDY) as pool:
            for index, problem in pool.run(tasks):
                if problem:  # The loop below meets the faults in order, and raises the first.
                    break
                progress(Step(task, done := done + sizes[index], total))
    for shard, entry in zip(shards, entries, strict=True):
        if len(shards) > 1 and not is_intact(entry.folder):
            progress(Step(task, done, total))
            done += shard.bytes
        cached_entry(section, shard.key, shard.build)
    return entries


def _try_to_build(section: str, shard: Shard, _: Progress = silent) -> str:
    """Build a shard, and return what went wrong, if anything."""
    try:
        cached_entry(section, shard.key, shard.build)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return ""
