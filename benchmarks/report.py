"""Turn timings into ratios, tables, JSON and a chart."""

import json
import math
from statistics import median

from tinygrad_nn.support.text import table

WIDEST = 10  # longer bars are cut here


def compare(workload, records):
    """Ratios are taken within each round of turns; their range is the spread."""
    peers = [name for name in workload.peers if name in records and name != "floor"]
    by_speed = sorted(peers, key=lambda name: median(records[name]["seconds"]))

    def at_its_best(peer):
        return next((name for name in by_speed if peer in ("fastest", name.split(",")[0])), None)

    fastest = at_its_best("fastest")
    goals = {(ours, at_its_best(peer)): goal for (ours, peer), goal in workload.goals.items()}
    ratios = []
    for ours in (name for name in workload.ours if name in records):
        for peer in peers:
            pairs = zip(records[peer]["seconds"], records[ours]["seconds"], strict=True)
            rounds = [theirs / mine for theirs, mine in pairs]
            results = records[ours]["result"], records[peer]["result"]
            ratios.append(
                {
                    "ours": ours,
                    "peer": peer,
                    "ratio": median(rounds),
                    "range": [min(rounds), max(rounds)],
                    "goal": goals.get((ours, peer)),
                    "comparable": math.isclose(*results, rel_tol=0.25, abs_tol=0.03),
                    "is_headline": (ours, peer) in goals or (not goals and peer == fastest),
                }
            )
    return {"workload": workload.name, "contenders": records, "ratios": ratios}


def details(result):
    rows = []
    for name, record in result["contenders"].items():
        seconds = median(record["seconds"])
        rows.append(
            [
                name,
                f"{seconds:.4f}",
                f"{max(record['first_run'] - seconds, 0):.2f}",
                f"{record['cold_process']:.2f}",
                f"{record['peak_mb']:.0f}",
                "" if record["result"] is None else f"{record['result']:.4g}",
                ", ".join(
                    f"{r['ours']} {_ratio(r)}" for r in result["ratios"] if r["peer"] == name
                ),
            ]
        )
    header = ["", "seconds", "compile", "cold process", "peak MB", "result", "its time / ours"]
    return f"{result['workload']}\n{table(header, rows)}"


def summary(results):
    rows = [
        [name, r["ours"], r["peer"], _ratio(r), f"{r['goal']:g}x" if r["goal"] else "", _verdict(r)]
        for name, r in _headlines(results)
    ]
    return table(["workload", "engine", "peer", "its time / ours", "goal", ""], rows)


def save(results, folder):
    from matplotlib.figure import Figure

    folder.mkdir(parents=True, exist_ok=True)
    (folder / "benchmarks.json").write_text(json.dumps(results, indent=1))
    headlines = _headlines(results)
    figure = Figure(figsize=(10, 1.2 + 0.3 * len(headlines)), layout="constrained")
    ax = figure.subplots()
    for row, (_, r) in enumerate(headlines):
        colour = "#3b7dd8" if r["ratio"] >= (r["goal"] or 1) else "#d9822b"
        ax.barh(row, min(r["ratio"], WIDEST) - 1, left=1, height=0.6, color=colour)
        ax.plot([min(x, WIDEST) for x in r["range"]], [row, row], color="black", linewidth=1)
        ax.plot(r["goal"] or math.nan, row, "|", color="black", markersize=14)
        edge = min(max(*r["range"], r["goal"] or 1), WIDEST)
        ax.text(edge * 1.04, row, f"{r['ratio']:,.{2 if r['ratio'] < 10 else 0}f}x", va="center")
    ax.set_yticks(range(len(headlines)), [f"{n}: {r['ours']} / {r['peer']}" for n, r in headlines])
    ax.set(xscale="log", xlabel="the peer's time divided by ours (tick: goal, line: range)")
    ax.set_xticks([0.5, 1, 2, 4, 8], ["0.5x", "1x", "2x", "4x", "8x"])
    ax.minorticks_off()
    ax.set_xlim(0.4, WIDEST * 1.7)
    ax.margins(y=0.02)
    ax.invert_yaxis()
    figure.savefig(folder / "benchmarks.png", dpi=110)
    print(f"\nWrote benchmarks.json and benchmarks.png in {folder}")


def _headlines(results):
    return [(x["workload"], r) for x in results for r in x["ratios"] if r["is_headline"]]


def _ratio(r):
    warning = "" if r["comparable"] else " RESULTS DIFFER"
    return f"{r['ratio']:.2f}x ({r['range'][0]:.2f} to {r['range'][1]:.2f}){warning}"


def _verdict(r):
    if r["goal"] is None:
        return ""
    return "met" if r["ratio"] >= r["goal"] and r["comparable"] else "MISSED"
