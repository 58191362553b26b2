"""Prove the written C equal to the circuit's graph, for every value of every field, without running it.

`reading` preprocesses and parses the files, and `execution` runs their functions on symbolic values, with
`memory` as the model of objects and pointers. `loops` tells it how to run each loop.
`specification` gives the graph's values. Both sides are built
from the same hash-consed `terms`, whose normal form makes equal trees and sums the same object, part by part.
`solver` asks Z3 about whatever still differs, and about every operation that ranges alone do not show to be
defined. Where Z3 gives up, `boundary_search` looks for a counterexample.
`proof` puts the questions. Nothing here shares code with the writer of the C.
"""
