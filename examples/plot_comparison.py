"""Loads a comparison into pandas, and plots a figure's mean and range and the FCTs of all seeds.

Usage: plot_comparison.py FOLDER [COLUMN]
"""
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

folder = Path(sys.argv[1])
column = sys.argv[2] if len(sys.argv) > 2 else "slowdown_p99"

runs = pd.read_csv(folder / "compare.csv", dtype={"workload": str}).query("status == 'ok'")
# The varied keys are the columns before the seed.
keys = [*runs.columns[:runs.columns.get_loc("seed")], "workload"]
settings = runs.groupby(runs[keys].astype(str).agg(", ".join, axis="columns"), sort=False)
figures = settings[column].agg(["mean", "min", "max"])
print(figures.to_csv(index_label="setting"), end="")

plt.rcParams["text.parse_math"] = False  # a $ in a name is no formula
figure, (bars, curves) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
whiskers = [(figures["mean"] - figures["min"]).abs(), (figures["max"] - figures["mean"]).abs()]
bars.barh(figures.index, figures["mean"], xerr=whiskers, capsize=4)
bars.set(xlabel=column)
figure.suptitle(f"{folder.name}, by {', '.join(keys)}")

for name, seeds in settings:
    flows = pd.concat(pd.read_csv(folder / run / "flows.csv", dtype={"workload": str}) for run in seeds["folder"])
    fcts = flows[flows["workload"].isin(seeds["workload"])]["fct_us"].dropna().sort_values()
    curves.step(fcts, fcts.rank(method="first", pct=True) * 100, where="post", label=name)
curves.set(xlabel="FCT (µs)", xscale="log", ylabel="Messages completed (%)", ylim=(0, 100))
curves.legend()
figure.savefig(folder / "comparison.pdf")
