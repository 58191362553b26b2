"""Decision trees on cheap cuts, whose growing and pruning put a price on gates.

`growing` grows and prunes one tree. `forest` has the `tree` and `forest` families and distillation, and
`boosting` has the `boosting` family. `regression` has those families' learners for numbers.
"""
