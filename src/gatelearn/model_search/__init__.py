"""Search the learners for the best circuit that fits a budget.

`driver` runs a search, as its `config` asks. `schedule` picks trials from the `families`, and `trials`
cross-validates them by one of the `objectives`. `synthesis` turns the best candidates into circuits and
measures them against the `budget`, and `pareto` finds the Pareto front of size against score and chooses a
point on it.
"""
