"""What a plan costs in parameters, arithmetic and memory, worked out without building the model."""

from dataclasses import dataclass

from pipelines.results.models import Plan

ORTHOGONALIZING_ROUNDS = 3
# A CPU gains nothing from larger pieces of a batch, and a laptop has other uses for its memory.
_MOST_CPU_ACTIVATION_BYTES = 1 << 29


@dataclass(frozen=True, kw_only=True)
class Machine:
    device: str
    total_bytes: int
    free_bytes: int
    """For each process."""
    processes: int = 1


def embedding_parameters(plan: Plan, vocab_size: int) -> int:
    """The token table, which is the output layer too."""
    return vocab_size * plan.width


def parameters(plan: Plan, vocab_size: int) -> int:
    block = 12 * plan.width**2 + 13 * plan.width
    positions, last_norm = plan.context * plan.width, 2 * plan.width
    return embedding_parameters(plan, vocab_size) + positions + plan.layers * block + last_norm


def flops_a_step(plan: Plan, vocab_size: int) -> int:
    """The model's matrix products, forward and backward, with the causal half of attention."""
    matrices = plan.layers * 12 * plan.width**2 + embedding_parameters(plan, vocab_size)
    attention = plan.layers * plan.width * plan.context
    return 6 * (matrices + attention) * plan.batch_size * plan.context


def optimizer_flops_a_step(plan: Plan) -> int:
    """Muon's rounds on a block's four matrices, which are 1, 3, 4 and 4 times as long as wide."""
    a_round = sum(4 * length + 2 for length in (1, 3, 4, 4)) * plan.width**3
    return ORTHOGONALIZING_ROUNDS * plan.layers * a_round


def pieces_of_a_step(plan: Plan, vocab_size: int, machine: Machine) -> tuple[int, int]:
    """In how many pieces a process takes its share of a batch, and the windows in each.

    Free memory has no say: it would change the rounding from one run to the next.
    """
    room = _MOST_CPU_ACTIVATION_BYTES if machine.device == "cpu" else machine.total_bytes // 4
    share = -(-plan.batch_size // machine.processes)
    pieces = -(-share // max(1, room // _bytes_a_window(plan, vocab_size)))
    return pieces, -(-share // pieces)


def memory_bytes(plan: Plan, vocab_size: int, machine: Machine) -> int:
    """The peak of one process, beyond what the libraries take."""
    # Weights, gradients, the optimizer's state and working copies, and the best weights so far.
    weights = 7 * 4 * parameters(plan, vocab_size)
    _, windows = pieces_of_a_step(plan, vocab_size, machine)
    batch = 8 * 8 * plan.batch_size * plan.context  # Its ids, as they are gathered and made noisy.
    return weights + batch + windows * _bytes_a_window(plan, vocab_size)


def _bytes_a_window(plan: Plan, vocab_size: int) -> int:
    """What the backward pass keeps of each block, and the logits with their gradients."""
    return 4 * plan.context * (24 * plan.layers * plan.width + 4 * vocab_size)
