"""Train the models in order, into the directory that the engine loads them from. See docs/fitting.md."""

import argparse
import shutil
import time
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from humdex.fitted import FITTED, SHIPPED
from training.data.corpora import Corpora


class Step(NamedTuple):
    """A module of `training.steps`, and the model file that it writes."""

    module_name: str
    file_name: str


# The engine loads each model file once per process, so a step may use only the files of earlier steps.
STEPS = {
    "prominence": Step("prominence", "prominence.json"),
    "note_model": Step("note_model", "note_model.npz"),
    "vectors": Step("embeddings", "vectors.onnx"),
    "cells": Step("codebook", "cells.npz"),
    "salience": Step("salience", "salience.onnx"),
    "melody": Step("melody", "melody.onnx"),
    "dtw_costs": Step("dtw_costs", "dtw_costs.json"),
    "scorer": Step("scorer", "scorer.onnx"),
    "confidence": Step("calibration", "confidence.json"),
}
SHORT_DIVISOR = 12


def main() -> None:
    """Run the requested steps, and copy the shipped file of any other step that the output lacks."""
    parser = argparse.ArgumentParser("make fit", description=__doc__)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("soundfont", type=Path)
    parser.add_argument("steps", nargs="*", default=STEPS)
    parser.add_argument("--short", action="store_true")
    arguments = parser.parse_args()
    corpora = Corpora(arguments.corpora, arguments.soundfont, SHORT_DIVISOR if arguments.short else 1)
    if unknown_steps := set(arguments.steps) - set(STEPS):
        parser.error(f"there is no step {min(unknown_steps)}: the steps are {', '.join(STEPS)}")
    if arguments.short and FITTED.resolve() == SHIPPED.resolve():
        parser.error("a short run must not replace the shipped models: set OUT to another directory")
    if missing_inputs := corpora.find_missing_inputs():
        parser.error(f"cannot find {', '.join(missing_inputs)}. docs/fitting.md gives the layout")
    FITTED.mkdir(parents=True, exist_ok=True)
    for step_name, (module_name, file_name) in STEPS.items():
        output_path = FITTED / file_name
        if step_name in arguments.steps:
            start_s = time.monotonic()
            import_module(f"training.steps.{module_name}").run_step(corpora, output_path)
            print(f"Wrote {output_path} in {time.monotonic() - start_s:.0f} s", flush=True)
        elif not output_path.exists() and (SHIPPED / file_name).exists():
            shutil.copy(SHIPPED / file_name, FITTED)


if __name__ == "__main__":
    main()
