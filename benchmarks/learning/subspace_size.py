"""Accuracy against `dimensions` for examples/fashion-subspace.toml. Draws docs/images/subspace.png."""

from __future__ import annotations

from matplotlib.figure import Figure

from benchmarks.shared.example_runs import ROOT, changed, example, model_bytes, score, summary, train

DIMENSIONS = (100, 250, 750, 2000, 6000)


def draw(accuracies: list[float], sizes: list[int]) -> None:
    figure = Figure(figsize=(6.4, 3.8), layout="constrained")
    axes = figure.subplots()
    axes.semilogx(DIMENSIONS, accuracies, "o-")
    for k, accuracy, size in zip(DIMENSIONS, accuracies, sizes, strict=True):
        label = f"{accuracy:.1f}%\n{size / 1000:.1f} KB"
        axes.annotate(label, (k, accuracy), (0, 8), textcoords="offset points", ha="center", fontsize=9)
    axes.set_xticks(DIMENSIONS, [f"{k:,}" for k in DIMENSIONS])
    axes.minorticks_off()
    axes.margins(0.08, 0.2)
    axes.grid(alpha=0.3)
    axes.set_title("Fashion-MNIST, 199,210 weights: accuracy and size of the saved model", fontsize=11)
    axes.set(xlabel="subspace dimensions k", ylabel="test accuracy (%)")
    figure.savefig(ROOT / "docs" / "subspace.png", dpi=120)


def main() -> None:
    accuracies, sizes = [], []
    for k in DIMENSIONS:
        solo = train(changed(example("fashion-subspace"), "strategy", dimensions=k))
        print(f"k = {k:,}: {summary(solo)}", flush=True)
        accuracies.append(100 * score(solo))
        sizes.append(model_bytes(solo))
    draw(accuracies, sizes)


if __name__ == "__main__":
    main()
