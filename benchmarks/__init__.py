"""seedswarm's benchmarks. `scripts/bench` lists them, and runs one by name.

A benchmark is a module in one of the folders of `runner.GROUPS`, and has the name of its file. It imports no other
benchmark: what several need is in `shared`.

- The first line of its docstring says what it measures.
- A paragraph `Target: ...` says what it checks. It then calls `shared.targets.require`, which fails on a miss.
- A paragraph `Extra: NAME` names the extra of seedswarm that it needs.
- `PARTS` lists its functions, which run in that order.
- `OPTIONS`, if it has any, lists click's options. Each part is given those that it has a parameter for.
"""
