"""Fashion-MNIST by projected gradients and from losses alone. Name one example to run only that."""

from __future__ import annotations

import sys

from runs import example, summary, train


def main() -> None:
    for name in sys.argv[1:] or ["fashion", "fashion-losses"]:
        print(f"{name}: {summary(train(example(name)))}", flush=True)


if __name__ == "__main__":
    main()
