"""Times every feature through every interface, and prints its speed-up over the best peer."""

import argparse
import os
import tempfile
from pathlib import Path

from bench.engines import ROOT
from bench.interfaces.generation import answer_jobs, prompt_jobs, quantising_jobs
from bench.interfaces.graphs import executorch_jobs, graph_jobs
from bench.interfaces.setting import Bench
from bench.interfaces.table import heading, measure, row
from bench.interfaces.texts import text_jobs
from bench.options import existing_file, positive, run_main

GROUPS = {
    "answers": answer_jobs,
    "prompts": prompt_jobs,
    "quantising": quantising_jobs,
    "texts": text_jobs,
    "graphs": graph_jobs,
    "executorch": executorch_jobs,
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.interfaces", description=__doc__)
    add = parser.add_argument
    add("--rows", nargs="+", choices=GROUPS, default=list(GROUPS))
    add("--rounds", type=positive, default=3, help="fresh processes of each way")
    add("--build", type=Path, default=ROOT / "build/release", help="with Python and the plug-ins")
    add("--model-dir", type=Path, default=ROOT / "build/models", help="where made models are kept")
    add("--ik-llama-bench", type=existing_file, help="also time this llama-bench of ik_llama.cpp")
    add("--executorch-python", type=Path, help="an interpreter that has ExecuTorch")
    options = parser.parse_args()
    build, models = options.build.resolve(), options.model_dir.resolve()
    os.environ["PYTHONPATH"] = str(build / "python")
    models.mkdir(parents=True, exist_ok=True)

    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(
            build, Path(scratch), models, options.ik_llama_bench, options.executorch_python
        )
        print(heading())
        for job in (job for group in options.rows for job in GROUPS[group](bench)):
            outcomes = measure(job, options.rounds)
            for feature, given in job.inputs.items():
                print(row(feature, given, outcomes), flush=True)


run_main(main)
