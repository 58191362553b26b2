"""Prove the written C equal to the circuit's graph, for every value of every field, without running it.

`reading` preprocesses and parses the files, and `execution` runs their functions on symbolic values, with
`memory` as the model of objects and pointers, and `loops` to say how each loop is run. `specification` gives
the graph's values. Both sides are built from the same hash-consed `terms`, whose normal form makes equal
trees and sums the same object, part by part. `solver` decides whatever still differs, and every operation
that ranges alone do not show to be defined: by `simulation` if there are few cases, and else by Z3.
`boundary_search` finds faults that Z3 cannot. `proof` puts the questions. Nothing here shares code with the
writer of the C.
"""
