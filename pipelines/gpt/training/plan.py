"""What a plan costs in parameters, arithmetic and memory, worked out without building the model."""

from dataclasses import dataclass

ORTHOGONALIZING_ROUNDS = 3
# A CPU gains nothing from larger pieces of a batch, and a laptop has other uses for its memory.
_MAX_CPU_ACTIVATION_BYTES = 1 << 29
PLAN_FILE = "plan.json"


@dataclass(frozen=True, kw_only=True)
class Plan:
    """All that a budget was resolved into. With the seed, it repeats a training run."""

    size: str
    """`custom` where the layers, heads or width are not those of a named size."""
    layers: int
    heads: int
    width: int
    context: int
    train_stride: int
    batch_size: int
    muon_learning_rate: float
    adamw_learning_rate: float
    weight_decay: float
    dropout: float
    input_noise: float
    steps: int


@dataclass(frozen=True, kw_only=True)
class CurvePoint:
    step: int
    loss: float
    """Nats a token, on the training batches since the point before."""
    validation_bits_per_byte: float | None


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


def count_parameters(plan: Plan, vocab_size: int) -> int:
    block = 12 * plan.width**2 + 13 * plan.width
    positions, last_norm = plan.context * plan.width, 2 * plan.width
    return embedding_parameters(plan, vocab_size) + positions + plan.layers * block + last_norm


def flops_per_step(plan: Plan, vocab_size: int) -> int:
    """The model's matrix products, forward and backward, with the causal half of attention."""
    matrices = plan.layers * 12 * plan.width**2 + embedding_parameters(plan, vocab_size)
    attention = plan.layers * plan.width * plan.context
    return 6 * (matrices + attention) * plan.batch_size * plan.context


def optimizer_flops_per_step(plan: Plan) -> int:
    """Muon's rounds on a block's four matrices, which are 1, 3, 4 and 4 times as long as wide."""
    a_round = sum(4 * length + 2 for length in (1, 3, 4, 4)) * plan.width**3
    return ORTHOGONALIZING_ROUNDS * plan.layers * a_round


def gradient_accumulation(plan: Plan, vocab_size: int, machine: Machine) -> tuple[int, int]:
    """In how many pieces a process takes its share of a batch, and the windows in each.

    Free memory has no say: it would change the rounding from one run to the next.
    """
    room = _MAX_CPU_ACTIVATION_BYTES if machine.device == "cpu" else machine.total_bytes // 4
    share = -(-plan.batch_size // machine.processes)
    pieces = -(-share // max(1, room // _bytes_per_window(plan, vocab_size)))
    return pieces, -(-share // pieces)


def peak_memory_bytes(plan: Plan, vocab_size: int, machine: Machine) -> int:
    """The peak of one process, beyond what the libraries take."""
    # Weights, gradients, the optimizer's state and working copies, and the best weights so far.
    weights = 7 * 4 * count_parameters(plan, vocab_size)
    _, windows = gradient_accumulation(plan, vocab_size, machine)
    batch = 8 * 8 * plan.batch_size * plan.context  # Its ids, as they are gathered and made noisy.
    return weights + batch + windows * _bytes_per_window(plan, vocab_size)


def _bytes_per_window(plan: Plan, vocab_size: int) -> int:
    """What the backward pass keeps of each block, and the logits with their gradients."""
    return 4 * plan.context * (24 * plan.layers * plan.width + 4 * vocab_size)
