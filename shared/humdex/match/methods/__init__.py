"""The search methods: one `Strategy` for each value of `humdex.results.Method`."""

from collections.abc import Callable
from functools import partial

from humdex.match.methods.best import BestStrategy
from humdex.match.methods.cost_ranked import DtwStrategy, WaveletStrategy, create_hmm_strategy
from humdex.match.strategy import StoredLineReader, Strategy
from humdex.results import Method

DEFAULT_STRATEGY = BestStrategy()

_FACTORIES: dict[Method, Callable[[StoredLineReader], Strategy]] = {
    "best": lambda _: DEFAULT_STRATEGY,
    "wavelet": lambda _: WaveletStrategy(),
    "dtw": lambda _: DtwStrategy(),
    "hmm": create_hmm_strategy,
    "hmm-paper": partial(create_hmm_strategy, use_paper_variant=True),
}


def create_strategy(method: Method, read_stored_lines: StoredLineReader) -> Strategy:
    """Return the strategy of `method`. Only the HMM methods call `read_stored_lines`."""
    return _FACTORIES[method](read_stored_lines)
